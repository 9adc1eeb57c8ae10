package redisdedup_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/redisdedup"
)

const patience = 30 * time.Second

// startRedis runs redis-server on a free loopback port until stop or the end of the test.
func startRedis(t *testing.T) (client *redis.Client, stop func()) {
	t.Helper()
	program, err := exec.LookPath("redis-server")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("redis-server is not installed")
	}
	require.NoError(t, err)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)

	ctx, kill := context.WithCancel(t.Context())
	server := exec.CommandContext(ctx, program, "--bind", host, "--port", port, "--save", "", "--dir", t.TempDir())
	require.NoError(t, server.Start())
	stop = func() {
		kill()
		_ = server.Wait() // It reports the kill.
	}
	t.Cleanup(stop)

	client = redis.NewClient(&redis.Options{Addr: address, MaxRetries: -1})
	t.Cleanup(func() { _ = client.Close() })
	require.Eventually(t, func() bool { return client.Ping(ctx).Err() == nil }, patience, 10*time.Millisecond)
	return client, stop
}

func deduplicated(t *testing.T, client *redis.Client, handler consumer.Handler) consumer.Handler {
	t.Helper()
	store, err := redisdedup.New(client)
	require.NoError(t, err)
	return consumer.Deduplicate(store)(handler)
}

func order() *rocketmq.Delivery {
	return &rocketmq.Delivery{ID: "id-1", Message: rocketmq.Message{Topic: "orders", Body: []byte("paid")}}
}

func TestMembersShareSuccessesButNotFailures(t *testing.T) {
	t.Parallel()
	client, _ := startRedis(t)
	calls, outcome := 0, errors.New("not yet")
	handler := func(context.Context, *rocketmq.Delivery) error {
		calls++
		return outcome
	}
	first, second := deduplicated(t, client, handler), deduplicated(t, client, handler)

	require.ErrorIs(t, first(t.Context(), order()), outcome)
	outcome = nil
	require.NoError(t, second(t.Context(), order()))
	require.NoError(t, first(t.Context(), order()))
	assert.Equal(t, 2, calls)
}

func TestKeysCarryThePrefixAndExpire(t *testing.T) {
	t.Parallel()
	client, _ := startRedis(t)
	lasting, err := redisdedup.New(client, redisdedup.WithPrefix("app:"), redisdedup.WithTTL(time.Hour))
	require.NoError(t, err)
	require.NoError(t, lasting.Remember(t.Context(), "k"))
	assert.InDelta(t, time.Hour.Seconds(), client.TTL(t.Context(), "app:k").Val().Seconds(), 60)

	brief, err := redisdedup.New(client, redisdedup.WithTTL(20*time.Millisecond))
	require.NoError(t, err)
	require.NoError(t, brief.Remember(t.Context(), "k"))
	assert.Eventually(t, func() bool {
		seen, err := brief.Seen(t.Context(), "k")
		return err == nil && !seen
	}, patience, 10*time.Millisecond)
}

func TestOutageFailsTheDeliveryWithoutRunningTheHandler(t *testing.T) {
	t.Parallel()
	client, stop := startRedis(t)
	handler := deduplicated(t, client, func(context.Context, *rocketmq.Delivery) error {
		t.Error("the handler ran")
		return nil
	})
	stop()
	assert.ErrorContains(t, handler(t.Context(), order()), "redisdedup: look up")
}

func TestNewRefusesBadSettings(t *testing.T) {
	t.Parallel()
	_, err := redisdedup.New(nil)
	assert.ErrorContains(t, err, "nil")
	_, err = redisdedup.New(new(redis.Client), redisdedup.WithTTL(0))
	assert.ErrorContains(t, err, "WithTTL")
}
