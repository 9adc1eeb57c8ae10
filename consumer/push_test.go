package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/sql92"
)

// unconnectedClient is for calls that do no I/O.
func unconnectedClient(t *testing.T) *rocketmq.Client {
	c, err := rocketmq.NewClient("127.0.0.1:1")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close(context.Background())) })
	return c
}

func TestNewPushNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := unconnectedClient(t)
	for want, option := range map[string]PushOption{
		"0 to 0 workers":            WithWorkers(0),
		"5 to 2 workers":            WithWorkerRange(5, 2),
		"WithHandlerTimeout(0s)":    WithHandlerTimeout(0),
		"WithDrainTimeout(-1s)":     WithDrainTimeout(-time.Second),
		"WithRateLimit(NaN)":        WithRateLimit(math.NaN()),
		"WithMaxRetries(-1)":        WithMaxRetries(-1),
		"WithPullBatchSize(5000)":   WithPullBatchSize(5000),
		"WithBufferBytes(0)":        WithBufferBytes(0),
		"WithLockLifetime(60ns)":    WithLockLifetime(60),
		"WithCommitInterval(0s)":    WithCommitInterval(0),
		"WithRebalanceInterval(0s)": WithRebalanceInterval(0),
		"WithMiddleware":            WithMiddleware(nil),
		"FromTime":                  WithStart(FromTime(time.Time{})),
		"an option is nil":          nil,
	} {
		_, err := NewPush(c, "g", option)
		require.ErrorContains(t, err, want)
	}
	_, err := NewPush(c, "my group")
	require.ErrorContains(t, err, `"my group"`)
	_, err = NewPush(nil, "g")
	require.ErrorContains(t, err, "client is nil")
}

func TestPushRefusesBadSubscriptionsBeforeAnyPull(t *testing.T) {
	t.Parallel()
	p, err := NewPush(unconnectedClient(t), "g", WithMiddleware(func(next Handler) Handler { return next }))
	require.NoError(t, err)
	handler := func(context.Context, *rocketmq.Delivery) error { return nil }

	var syntax *sql92.SyntaxError
	require.ErrorAs(t, p.Subscribe("t", rocketmq.SQL("a > 1 AND"), handler), &syntax)
	require.Positive(t, syntax.Position)
	require.ErrorContains(t, p.Subscribe("", rocketmq.All(), handler), "topic name is empty")
	require.ErrorContains(t, p.Subscribe("t", rocketmq.All(), nil), "handler is nil")
	require.ErrorContains(t, p.SubscribeBatch("t", rocketmq.All(), func(context.Context, []*rocketmq.Delivery) error { return nil }), "WithMiddleware")
	require.ErrorIs(t, p.Pause("t"), ErrNotSubscribed)
	require.ErrorIs(t, p.Unsubscribe(t.Context(), "t"), ErrNotSubscribed)
	require.NoError(t, p.Subscribe("t", rocketmq.All(), handler))
	require.ErrorIs(t, p.Subscribe("t", rocketmq.Tags("x"), handler), ErrAlreadySubscribed)
	require.NoError(t, p.Unsubscribe(t.Context(), "t"))
}

func TestVerdictOnAFailure(t *testing.T) {
	t.Parallel()
	s, cause := &core{settings: defaultSettings()}, errors.New("cause")
	s.maxRetries = 16
	judge := func(err error, attempt int) verdict {
		return s.judge(t.Context(), err, &rocketmq.Delivery{Attempt: attempt})
	}
	require.Equal(t, verdict{delay: defaultDelay, cause: cause}, judge(cause, 16))
	require.True(t, judge(cause, 17).dead, "16 retries make 17 deliveries")
	require.True(t, judge(RetryAfter(time.Second, nil), 17).dead)
	require.True(t, judge(fmt.Errorf("wrapped: %w", DeadLetter(nil)), 1).dead)
	require.ErrorIs(t, RetryAfter(time.Second, cause), cause)

	s.maxRetries, s.ordered, s.retryDelay = retriesNotSet, true, func(attempt int) time.Duration { return time.Duration(attempt) }
	require.Equal(t, verdict{delay: 1000, cause: cause}, judge(cause, 1000))
	require.Equal(t, time.Hour, judge(RetryAfter(time.Hour, nil), 1).delay)

	for delay, level := range map[time.Duration]int32{0: 1, time.Second: 1, time.Second + 1: 2, time.Minute: 5, 2 * time.Hour: 18, 99 * time.Hour: 18} {
		require.Equal(t, level, delayLevel(delay), delay)
	}
}
