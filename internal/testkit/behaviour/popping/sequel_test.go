package popping_test

import (
	"context"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// popTap notes the queue of each pop. A client writes whole frames.
type popTap struct {
	net.Conn
	queues *stage.Log[int32]
}

func (c popTap) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		size, err := remoting.FrameSize(rest)
		var request remoting.Command
		if err != nil || size == 0 || size > len(rest) || request.DecodeFrame(slices.Clone(rest[:size])) != nil {
			break
		}
		var pop protocol.PopRequest
		if rest = rest[size:]; request.Code == protocol.ReqPop && protocol.DecodeHeader(&request, &pop) == nil {
			c.queues.Add(pop.QueueID)
		}
	}
	return c.Conn.Write(data)
}

func TestAnOrderedQueueHasItsNextPopWaitingForTheAck(t *testing.T) {
	s := stage.New(t, 2, testbed.Pop)
	bodies := stage.Names("m", 100)
	s.SendTo(s.Queue(1), bodies...)
	var popped stage.Log[int32]
	s.ClientOptions = append(s.ClientOptions, rocketmq.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return popTap{conn, &popped}, err
	}))
	var got stage.Log[string]
	handler, release := holding(s, &got)
	listen(s, handler, consumer.WithOrdered())
	s.Until("a pop of the held queue", func() bool { return slices.Contains(popped.All(), 1) })
	require.NotContains(t, popped.All(), int32(0))
	release()
	for i, call := range awaitCount(s, &got, len(bodies)) {
		require.Equal(t, bodies[i]+"#1", call)
	}
}
