package popping_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Brokers before 5.1.1 take a pop without a born time for one that has timed out, and those before 5.1.3 know no batch ack.
func TestPopOnRelease500(t *testing.T) {
	actual := stage.Faulty(t, 1)
	actual.SendTo(actual.Queue(0), "a", "b", "c")
	master := actual.Masters(t)[0]
	old := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		var pop protocol.PopRequest
		var response *remoting.Command
		switch {
		case request.Code == protocol.ReqBatchAck:
			response = protocol.Refusal(protocol.NotSupported, "no batch ack")
		case request.Code == protocol.ReqPop && protocol.DecodeHeader(request, &pop) == nil && pop.BornTime == 0:
			response = protocol.Refusal(protocol.PollingTimeout, "born too long ago")
		default:
			if response, _ = actual.Call(t, master, request.Clone()); response == nil {
				return nil
			}
		}
		response.Version = protocol.Version500
		return response
	})
	nameServer := scripted.NameServer(t, scripted.Route(1, old.Addr))
	s := &stage.Stage{Bed: testbed.At(nameServer.Addr, testbed.Bundled), T: t, Topic: actual.Topic, Group: actual.Group}

	_, err := newPop(s, consumer.WithOrdered()).Receive(s.Context(t), s.Topic, rocketmq.All(), 3)
	require.ErrorIs(t, err, rocketmq.ErrUnsupported)
	require.ErrorContains(t, err, "ordered pop needs RocketMQ 5.1.0")

	pop := newPop(s)
	got, err := pop.Receive(s.Context(t), s.Topic, rocketmq.All(), 3)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c"}, stage.Bodies(got))
	require.NoError(t, pop.Ack(s.Context(t), got[0], got[2]))
	assert.Equal(t, 2, old.Count(protocol.ReqAck))

	current := newPop(actual)
	require.NoError(t, pop.Nack(s.Context(t), got[1], 0))
	again := receive(actual, current, 1)
	assert.Equal(t, []string{"b"}, stage.Bodies(again))
	require.NoError(t, current.Ack(s.Context(t), again...))
	actual.Cluster.Advance(time.Minute + time.Second)
	nothingReturnsWithin(actual, current, 0)
}
