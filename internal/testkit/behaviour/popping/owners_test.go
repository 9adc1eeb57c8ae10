package popping_test

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// heldBody is the body of a message whose way to a client holdReply blocks.
const heldBody = "held up on its way"

type holdingConn struct {
	net.Conn
	hold func()
}

func (c holdingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if bytes.Contains(p[:n], []byte(heldBody)) {
		c.hold()
	}
	return n, err
}

// slowConn takes most of a lease to send an ordered pop.
type slowConn struct{ net.Conn }

func (c slowConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("attemptId")) {
		time.Sleep(lease * 6 / 10)
	}
	return c.Conn.Write(p)
}

// listenThrough starts a listener whose connections are wrapped, and whose requests never time out.
func listenThrough(s *stage.Stage, wrap func(net.Conn) net.Conn, handler consumer.Handler, options ...consumer.PopOption) running {
	s.ClientOptions = []rocketmq.Option{
		rocketmq.WithRequestTimeout(time.Hour),
		rocketmq.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return wrap(conn), nil
		}),
	}
	defer func() { s.ClientOptions = nil }()
	return listen(s, handler, options...)
}

// listenBehindHeldReply returns once a reply with heldBody is on its way to a new listener, which gets it on release.
func listenBehindHeldReply(s *stage.Stage, handler consumer.Handler, options ...consumer.PopOption) (release func()) {
	released, release := context.WithCancel(s.T.Context())
	held, noteHeld := context.WithCancel(context.Background())
	defer noteHeld()
	hold := func() { noteHeld(); <-released.Done() }
	listenThrough(s, func(conn net.Conn) net.Conn { return holdingConn{conn, hold} }, handler, options...)
	s.Until("the reply is on its way", func() bool { return held.Err() != nil })
	return release
}

func TestOrderedReplyThatOutlastsItsLeaseIsNotHandled(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), heldBody)
	var got stage.Log[string]
	release := listenBehindHeldReply(s, collect(&got), consumer.WithOrdered(), consumer.WithInvisibleTime(lease))
	successor := newPop(s, consumer.WithOrdered())
	taken := receive(s, successor, 1)
	release()
	assert.ErrorContains(t, s.AwaitEvent(consumer.EventPullFailed).Err, "over half of the invisible time")

	require.NoError(t, successor.Ack(s.Context(t), taken...))
	require.NoError(t, successor.Close(s.Context(t)))
	s.SendTo(s.Queue(0), "next")
	assert.Equal(t, []string{"next"}, awaitCount(s, &got, 1))
}

func TestMemberWhoseOrderedPopsAreAlwaysLateLeavesTheQueueToOthers(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "a")
	var got stage.Log[string]
	slow := listenThrough(s, func(conn net.Conn) net.Conn { return slowConn{conn} }, collect(&got), consumer.WithOrdered(), consumer.WithInvisibleTime(lease))
	assert.ErrorIs(t, s.AwaitEvent(consumer.EventPullFailed).Err, remoting.ErrTimeout)
	assert.Equal(t, consumer.StateBrokerUnreachable, slow.Status().Queues[0].State)

	successor := newPop(s, consumer.WithOrdered(), consumer.WithInvisibleTime(lease))
	assert.Equal(t, []string{"a"}, stage.Bodies(receive(s, successor, 1)))
	assert.Empty(t, got.All())
}

func TestOrderedQueueThatReturnsWaitsForTheCallThatLostItAndHoldsUpNoOther(t *testing.T) {
	s := stage.Faulty(t, 2)
	s.SendTo(s.Queue(0), "stuck")
	refusal := s.Cluster.On(rmqtest.Extend).Refuse(rmqtest.CodeBusy)
	released, release := context.WithCancel(t.Context())
	defer release()
	var calls stage.Log[string]
	var first sync.Mutex
	pop := listen(s, func(_ context.Context, d *rocketmq.Delivery) error {
		calls.Add("+" + string(d.Body))
		if first.TryLock() {
			<-released.Done() // heeds no context
		}
		calls.Add("-" + string(d.Body))
		return nil
	}, consumer.WithOrdered(), consumer.WithInvisibleTime(lease), consumer.WithWorkers(2))
	s.AwaitEvent(consumer.EventLeaseLost)
	s.Until("the message has come again", func() bool { return pop.Status().Queues[0].Buffered == 2 || calls.Len() > 1 })
	refusal.Clear()
	renewals := s.Cluster.On(rmqtest.Extend).Count()
	s.Until("it has waited for a while", func() bool { return renewals.Hits() > 0 || calls.Len() > 1 })
	s.SendTo(s.Queue(1), "other")
	awaitCount(s, &calls, 3)
	release()
	assert.Equal(t, []string{"+stuck", "+other", "-other", "-stuck", "+stuck", "-stuck"}, awaitCount(s, &calls, 6)[:6])
}

func TestResetMovesAnOrderedListenerOffAMessageThatItRetries(t *testing.T) {
	s := stage.New(t, 1, testbed.Pop)
	s.SendTo(s.Queue(0), "poison", "next")
	var failed, got stage.Log[string]
	pop := listen(s, func(ctx context.Context, d *rocketmq.Delivery) error {
		if string(d.Body) == "poison" {
			failed.Add("poison")
			return consumer.RetryAfter(time.Hour, nil)
		}
		return collect(&got)(ctx, d)
	}, consumer.WithOrdered())
	awaitCount(s, &failed, 1)
	_, err := admin.New(s.NewClient()).SetOffsets(s.Context(t), s.Group, []admin.OffsetChange{{Queue: s.Queue(0), To: 1}})
	require.NoError(t, err)
	awaitCount(s, &got, 1)
	assert.ErrorContains(t, s.AwaitEvent(consumer.EventLeaseLost).Err, "given out its queue again")
	s.Until("the listener holds nothing", func() bool { return pop.Status().Queues[0].Buffered == 0 })

	s.SendTo(s.Queue(0), "last")
	assert.Equal(t, []string{"next", "last"}, awaitCount(s, &got, 2))
}
