package popping_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAcksThatArriveDuringARequestShareTheNext(t *testing.T) {
	s := stage.Faulty(t, 4)
	s.Cluster.Seed(s.Topic, stage.Names("m", 200)...)
	first := s.Cluster.On(rmqtest.Ack).Times(1).Hang()
	later := s.Cluster.On(rmqtest.Ack).Count()
	var got stage.Log[string]
	s.ClientOptions = []rocketmq.Option{rocketmq.WithRequestTimeout(time.Hour)}
	pop := listen(s, collect(&got))
	awaitCount(s, &got, 200)
	s.Until("the handlers have returned", func() bool { return pop.Status().Queues[0].Buffered == 0 })
	first.Clear()
	require.NoError(t, pop.stop())
	assert.LessOrEqual(t, later.Hits(), 2)

	s.Cluster.Advance(time.Hour)
	receiveNothing(s, newPop(s), brief)
}

func TestAckIsRepeatedThroughAnOutageButNotAfterARefusal(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.SendTo(s.Queue(0), "a", "b")
	pop := newPop(s)
	got := receive(s, pop, 2)
	s.Cluster.On(rmqtest.Ack).Times(1).Disconnect()
	s.Cluster.On(rmqtest.Ack).Times(1).Refuse(rmqtest.CodeBusy)
	require.NoError(t, pop.Ack(s.Context(t), got[0]))
	s.Cluster.On(rmqtest.Ack).Times(1).Refuse(rmqtest.CodeNoPermission)
	err := pop.Ack(s.Context(t), got[1])
	assert.ErrorIs(t, err, rocketmq.ErrPermissionDenied)
	assert.ErrorContains(t, err, got[1].ID)

	s.Cluster.Advance(time.Hour)
	assert.Equal(t, []string{"b"}, stage.Bodies(receive(s, pop, 1)))
	receiveNothing(s, pop, brief)
}

func TestAckThatRacesAnExtensionWaitsForItsReceipt(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Send("a")
	pop := newPop(s)
	d := receive(s, pop, 1)[0]
	slow := s.Cluster.On(rmqtest.Extend).Delay(brief)
	extended := make(chan error)
	go func() { extended <- pop.Extend(s.Context(t), d, time.Minute) }()
	slow.Wait(1)
	require.NoError(t, errors.Join(pop.Ack(s.Context(t), d), <-extended))
	s.Cluster.Advance(time.Hour)
	receiveNothing(s, pop, brief)
}

func TestStoppingOrderedListenerDoesNotPopWhatItHandsBack(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Send("held")
	pops, handBacks := s.Cluster.On(rmqtest.Pop).Count(), s.Cluster.On(rmqtest.Extend).Count()
	pop := listen(s, func(context.Context, *rocketmq.Delivery) error { return consumer.RetryAfter(time.Hour, nil) }, consumer.WithOrdered())
	pops.Wait(2)
	require.NoError(t, pop.stop())
	assert.Equal(t, 1, handBacks.Hits())
}

func TestMessageIsKeptWhenItsDeadLetterIsRefused(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Send("poison")
	s.Cluster.On(rmqtest.Send).Refuse(rmqtest.CodeNoPermission)
	s.Cluster.On(rmqtest.SendBack).Refuse(rmqtest.CodeNoPermission)
	pop := listen(s, func(context.Context, *rocketmq.Delivery) error { return consumer.DeadLetter(nil) })
	s.AwaitEvent(consumer.EventHandBackFailed)
	require.NoError(t, pop.stop())
	s.Cluster.Advance(time.Hour)
	assert.Equal(t, []string{"poison"}, stage.Bodies(receive(s, newPop(s), 1)))
}

func TestSixteenRetriesBackOffAndEndInTheDeadLetterQueue(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Send("poison")
	var attempts stage.Log[int]
	nacks := s.Cluster.On(rmqtest.Extend).Count()
	listen(s, func(_ context.Context, d *rocketmq.Delivery) error {
		attempts.Add(d.Attempt)
		return errors.New("failed")
	}, consumer.WithInvisibleTime(48*time.Hour))
	nacks.Wait(1)
	s.Cluster.AdvanceUntil(30*time.Minute, func() bool { return attempts.Len() == 17 })
	assert.Equal(t, []string{"poison"}, stage.Bodies(s.Cluster.WaitForDeadLetters(s.Group, 1)))
	assert.Equal(t, 17, slices.Max(attempts.All()))
}

func TestHandlerIsCancelledWhenItsLeaseCannotBeRenewed(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Send("a")
	s.Cluster.On(rmqtest.Extend).Refuse(rmqtest.CodeBusy)
	var causes stage.Log[error]
	pop := listen(s, func(ctx context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			<-ctx.Done()
		}
		causes.Add(context.Cause(ctx))
		return ctx.Err()
	}, consumer.WithInvisibleTime(lease))
	assert.Equal(t, []error{consumer.ErrLeaseExpired, nil}, awaitCount(s, &causes, 2))
	assert.ErrorContains(t, s.AwaitEvent(consumer.EventLeaseLost).Err, "code 2")
	require.NoError(t, pop.stop())
}

func TestHungBrokerDelaysNoOther(t *testing.T) {
	s := stage.Faulty(t, 1, rmqtest.WithBrokers(2))
	s.ClientOptions = []rocketmq.Option{rocketmq.WithRequestTimeout(time.Hour)}
	other := rocketmq.Queue{Topic: s.Topic, Broker: "broker-b"}
	s.SendTo(s.Queue(0), stage.Names("a", 50)...)
	s.SendTo(other, stage.Names("b", 50)...)
	s.Cluster.Broker(0).On(rmqtest.Pop).After(1).Hang()
	pop, fromOther := newPop(s), 0
	for fromOther < 50 {
		if receive(s, pop, 1)[0].Queue == other {
			fromOther++
		}
	}
}

func TestListenerExplainsAnOutageAndResumesAfterEveryRestart(t *testing.T) {
	s := stage.Faulty(t, 1)
	var got stage.Log[string]
	pop := listen(s, collect(&got))
	require.NoError(t, pop.WaitReady(s.Context(t)))
	for _, body := range stage.Names("m", 3) {
		s.Cluster.Broker(0).Crash()
		s.AwaitState(pop.Status, consumer.StateBrokerUnreachable)
		s.Cluster.Broker(0).Restart()
		s.Cluster.Seed(s.Topic, body)
		s.Until(body, func() bool { return slices.Contains(got.All(), body) })
	}
	s.AwaitEvent(consumer.EventPullFailed)
}

func TestReceiveFailsWhenEveryBrokerRefuses(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Cluster.On(rmqtest.Pop).Refuse(rmqtest.CodeNoPermission)
	ctx := s.Context(t)
	_, err := newPop(s).Receive(ctx, s.Topic, rocketmq.All(), 1)
	assert.ErrorIs(t, err, rocketmq.ErrPermissionDenied)
	assert.NoError(t, ctx.Err())
}

func TestMessagesThatExpiredWhileTheGroupWasAwayAreCounted(t *testing.T) {
	s := stage.Expired(t)
	s.Send("kept")
	assert.Equal(t, []string{"kept"}, stage.Bodies(receive(s, newPop(s), 1)))
	assert.EqualValues(t, 4, s.AwaitEvent(consumer.EventExpired).Count)
}

func TestLongOrderedPopWhoseReplyIsLostIsAskedForAgain(t *testing.T) {
	testbed.Long(t)
	s := stage.Faulty(t, 1)
	s.SendTo(s.Queue(0), "a")
	s.ClientOptions = []rocketmq.Option{rocketmq.WithRequestTimeout(time.Second)}
	s.Cluster.On(rmqtest.Pop).Times(1).DropReply()
	got := receive(s, newPop(s, consumer.WithOrdered(), consumer.WithInvisibleTime(time.Hour)), 1)
	assert.Equal(t, "a#1", attemptOf(got[0]))
}

func TestPopFollowsTheRouteAwayFromAFrozenMaster(t *testing.T) {
	r := stage.NewReplicas(t)
	r.ClientOptions = append(r.ClientOptions, rocketmq.WithRequestTimeout(time.Hour), rocketmq.WithSilenceTimeout(time.Hour))
	frozen := r.First.Cluster.On(rmqtest.Pop).Hang()
	var got stage.Log[string]
	listen(r.Stage, collect(&got))
	frozen.Wait(1)
	r.Second.Send("on the new master")
	r.Route(r.Second, nil)
	assert.Equal(t, []string{"on the new master"}, awaitCount(r.Stage, &got, 1))
}

func TestADeadLetterNamesItsTopicWithoutTheRightToViewMessages(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.Cluster.On(rmqtest.Request(protocol.ReqViewMessage)).Refuse(protocol.NoPermission)
	s.Send("m")
	listen(s, func(context.Context, *rocketmq.Delivery) error { return errors.New("failed") }, noDelay(), consumer.WithMaxRetries(1))
	letter := s.DeadLetters(1).Messages[0]
	assert.Equal(t, "m#3", attemptOf(letter))
	assert.Equal(t, s.Topic, letter.SystemProperty(protocol.PropRetryTopic))
}

func TestARetriedRequestCanBeAnswered(t *testing.T) {
	s := stage.Faulty(t, 1, rmqtest.WithSetting("enableRetryTopicV2", "true"))
	responder := s.Producer()
	listen(s, func(ctx context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return errors.New("not yet")
		}
		return responder.Reply(ctx, d, &rocketmq.Message{Body: []byte("pong")})
	}, noDelay())
	reply, err := s.Producer().Request(s.Context(t), &rocketmq.Message{Topic: s.Topic, Body: []byte("ping")})
	require.NoError(t, err)
	assert.Equal(t, "pong", string(reply.Body))
}

func TestALostLeaseEndsOnlyItsOwnCall(t *testing.T) {
	s := stage.Faulty(t, 1)
	s.SendTo(s.Queue(0), "a", "b", "c", "d")
	s.Cluster.On(rmqtest.Extend).Times(1).Refuse(protocol.NoPermission)
	released, release := context.WithCancel(t.Context())
	defer release()
	var causes stage.Log[error]
	var done stage.Log[string]
	listen(s, func(ctx context.Context, d *rocketmq.Delivery) error {
		select {
		case <-ctx.Done():
		case <-released.Done():
		}
		if ctx.Err() != nil {
			causes.Add(context.Cause(ctx))
			return ctx.Err()
		}
		return collect(&done)(ctx, d)
	}, consumer.WithInvisibleTime(2*time.Second))
	awaitCount(s, &causes, 1)
	release()
	assert.ElementsMatch(t, []string{"a", "b", "c", "d"}, awaitCount(s, &done, 4))
	assert.Equal(t, []error{consumer.ErrLeaseExpired}, causes.All())
}
