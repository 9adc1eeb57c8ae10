package consumer

import (
	"context"
	"math"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/sql92"
)

// unconnectedClient is for calls that do no I/O.
func unconnectedClient(t *testing.T) *rocketmq.Client {
	c, err := rocketmq.NewClient("127.0.0.1:1", rocketmq.WithDialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }))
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
	require.ErrorContains(t, p.SubscribeBatch("t", rocketmq.All(), nil), "handler is nil")
	require.ErrorContains(t, p.Subscribe("t", rocketmq.All(), ByTag(map[string]Handler{"paid": nil})), "ByTag")
	require.ErrorContains(t, p.Subscribe("t", rocketmq.All(), JSON[int](nil)), "JSON")
	require.ErrorIs(t, p.Pause("t"), ErrNotSubscribed)
	require.ErrorIs(t, p.Unsubscribe(t.Context(), "t"), ErrNotSubscribed)
	require.NoError(t, p.Subscribe("t", rocketmq.All(), handler))
	require.ErrorIs(t, p.Subscribe("t", rocketmq.Tags("x"), handler), ErrAlreadySubscribed)
	require.NoError(t, p.Unsubscribe(t.Context(), "t"))
}
