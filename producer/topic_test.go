package producer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memnet"
)

func TestIdleTopicsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := rocketmq.NewClient("127.0.0.1:1", rocketmq.WithDialer(new(memnet.Network).Dial))
		require.NoError(t, err)
		defer func() { require.NoError(t, client.Close(t.Context())) }()
		p, err := New(client)
		require.NoError(t, err)
		use := func(name string) *topic {
			kept, err := p.topic(name)
			require.NoError(t, err)
			return kept
		}
		names := func() (names []string) {
			for name := range p.topics.Range {
				names = append(names, name.(string))
			}
			return names
		}
		for range 2 { // The second round starts from an empty table.
			use("idle")
			busy := use("busy")
			busy.batchLimit.Store(500)
			for range 21 {
				time.Sleep(time.Minute)
				require.Same(t, busy, use("busy"))
			}
			require.Equal(t, []string{"busy"}, names())
			require.EqualValues(t, maxBatchSize, busy.batchLimit.Load(), "maxMessageSize may have been raised")
			time.Sleep(21 * time.Minute)
			require.Empty(t, names())
		}
	})
}
