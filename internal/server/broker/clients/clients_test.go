package clients

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestSubscriptionsTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	var r Registry[int]
	large := []protocol.Subscription{{Expression: strings.Repeat("x", 1<<20)}}
	for len(large) < 20 {
		large = append(large, large[0])
	}
	join := func(conn int, group string) error {
		_, err := r.Heartbeat(Member[int]{Conn: conn}, nil, []protocol.ConsumerData{{Group: group, Subscriptions: large}})
		return err
	}
	for conn := range 25 {
		require.NoError(t, join(conn, "g"))
	}
	require.ErrorContains(t, join(0, "second"), "of one connection")
	require.ErrorContains(t, join(25, "g"), "of all connections")
	require.NoError(t, join(0, "g"), "a renewal")
	r.Disconnect(0)
	require.NoError(t, join(25, "g"))
}
