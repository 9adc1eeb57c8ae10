package administering

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// call makes a request that admin does not offer, of the only master.
func (f *fixture) call(code int32, header protocol.Header, body []byte) {
	f.t.Helper()
	_, err := f.bed.Call(f.t, f.bed.Masters(f.t)[0], protocol.NewRequest(code, header, body))
	require.NoError(f.t, err)
}

func (f *fixture) commit(group, topic string, offset int64) {
	f.t.Helper()
	f.call(protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: group, Topic: topic, Offset: offset}, nil)
}

// fill creates a retry topic that holds one message.
func (f *fixture) fill(retryTopic string) {
	f.t.Helper()
	f.bed.CreateTopic(f.t, retryTopic, 1)
	header := (&protocol.Record{}).ResendHeader(retryTopic, "unknown", "id")
	require.NoError(f.t, convert.Instance(f.bed.Client(f.t)).SendRaw(f.ctx, f.bed.Masters(f.t)[0], &header, []byte("retry")))
	f.bed.Eventually(f.t, "the retry to be readable", func() bool { return f.held(retryTopic) == 1 })
}

func (f *fixture) held(topic string) int64 {
	detail, err := f.DescribeTopic(f.ctx, topic)
	require.NoError(f.t, err)
	return detail.Queues[0].MaxOffset - detail.Queues[0].MinOffset
}

// deleteTopic repeats itself, since a registration that Apache's broker sent just before can bring the route back.
func (f *fixture) deleteTopic(topic string) {
	f.t.Helper()
	require.NoError(f.t, f.DeleteTopic(f.ctx, topic))
	f.bed.Eventually(f.t, "the route to go", func() bool { return errors.Is(f.DeleteTopic(f.ctx, topic), rocketmq.ErrTopicNotFound) })
}

func (f *fixture) requireGone(topic string) {
	f.t.Helper()
	topics, err := f.Topics(f.ctx)
	require.NoError(f.t, err)
	for _, listed := range topics {
		require.NotEqual(f.t, topic, listed.Name)
	}
	require.False(f.t, f.bed.HasRoute(f.t, topic))
}

func TestDeletingATopicTakesItsPopRetryTopics(t *testing.T) {
	f := setUpAlone(t)
	topic, group := f.topic(1), f.group()
	retryTopic := protocol.PopRetryV1.Topic(group, topic)
	f.bed.CreateTopic(t, retryTopic, 1)
	f.deleteTopic(topic)
	f.requireGone(retryTopic)
}

func TestDeletingAGroupTakesTheRetriesOfATopicThatIsGone(t *testing.T) {
	f := setUpAlone(t)
	group := f.group()
	retryTopic := protocol.PopRetryV1.Topic(group, "gone")
	f.bed.CreateTopic(t, retryTopic, 1)
	require.NoError(t, f.DeleteGroup(f.ctx, group))
	f.requireGone(retryTopic)
}

func TestDeletingATopicSparesAnotherGroupsRetries(t *testing.T) {
	f := setUpAlone(t)
	topic, group := f.topic(1), f.group()
	other := group + "_" + topic
	require.NoError(t, f.CreateGroup(f.ctx, other, admin.GroupConfig{}))
	f.commit(group, topic, 0)
	f.fill(protocol.RetryTopic(other))
	if err := f.DeleteTopic(f.ctx, topic); f.bed.Kind == testbed.Apache5 {
		require.ErrorContains(t, err, "would also delete")
	} else {
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, f.held(protocol.RetryTopic(other)))
}

func TestANamesakeInheritsNoOffset(t *testing.T) {
	for _, deleter := range []string{"admin", "another tool"} {
		t.Run(deleter, func(t *testing.T) {
			f := setUpAlone(t)
			topic, group := f.topic(1), f.group()
			f.send(topic, "old", "old")
			f.commit(group, topic, 2)
			if deleter == "admin" {
				f.deleteTopic(topic)
				f.bed.CreateTopic(t, topic, 1)
			} else {
				f.call(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: topic}, nil)
				require.NoError(t, f.CreateTopic(f.ctx, topic, admin.TopicConfig{WriteQueues: 1}))
			}
			f.send(topic, "a", "b", "c")
			plan, err := f.PlanReset(f.ctx, group, topic, admin.AtEnd())
			require.NoError(t, err)
			assert.LessOrEqual(t, plan[0].From, int64(0))
		})
	}
}

func TestLagCountsAnOffsetBeyondTheEndAndEveryRetryTopic(t *testing.T) {
	f := setUpAlone(t)
	topic, group := f.topic(1), f.group()
	f.send(topic, "a", "b")
	f.commit(group, topic, 10)
	f.awaitLag(group, 2)
	f.fill(protocol.RetryTopic(group))
	f.awaitLag(group, 3)
	f.fill(protocol.PopRetryV1.Topic(group, topic))
	f.awaitLag(group, 4)
}

func TestAnOrderedTopicIsPinned(t *testing.T) {
	f, topic := setUpAlone(t), testbed.Name(t)
	pinned := func() string {
		values, err := f.KV(f.ctx, protocol.OrderTopicKVNamespace)
		require.NoError(t, err)
		return values[topic]
	}
	require.NoError(t, f.CreateTopic(f.ctx, topic, admin.TopicConfig{WriteQueues: 2, Ordered: true}))
	assert.Equal(t, "broker-a:2", pinned())
	_, err := f.ResizeTopic(f.ctx, topic, 3)
	require.NoError(t, err)
	assert.Equal(t, "broker-a:3", pinned())
	require.NoError(t, f.UpdateTopic(f.ctx, topic, func(c *admin.TopicConfig) { c.Ordered = false }))
	assert.Empty(t, pinned())
	require.NoError(t, f.UpdateTopic(f.ctx, topic, func(c *admin.TopicConfig) { c.Ordered = true }))
	assert.Equal(t, "broker-a:3", pinned())
	f.deleteTopic(topic)
	assert.Empty(t, pinned())
}

// deadLetter makes one for the group, as a consumer would.
func (f *fixture) deadLetter(group, topic string) *rocketmq.Delivery {
	f.t.Helper()
	m := f.push(group, topic, rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return errors.New("broken") }, consumer.WithMaxRetries(0))
	f.send(topic, "letter")
	var letters []*rocketmq.Delivery
	f.bed.Eventually(f.t, "a dead letter", func() bool {
		letters = f.collect(f.DeadLetters(f.ctx, group, time.Time{}, time.Time{}))
		return len(letters) > 0
	})
	m.stop()
	return letters[0]
}

func TestRedriveFailsWhereNobodyWouldRead(t *testing.T) {
	t.Parallel()
	for cause, arrange := range map[string]func(f *fixture, group, topic string){
		"retryQueueNums=0": func(f *fixture, group, _ string) {
			config := protocol.NewGroupConfig(group)
			config.RetryQueues = 0
			f.call(protocol.ReqCreateGroup, nil, protocol.EncodeBody(config))
		},
		"broadcast": func(f *fixture, group, topic string) {
			f.push(group, topic, rocketmq.All(), nil, consumer.WithBroadcast(), consumer.WithOffsetStore(consumer.NewMemoryOffsetStore()))
		},
		"do not subscribe": func(f *fixture, group, _ string) { f.push(group, f.topic(1), rocketmq.All(), nil) },
	} {
		t.Run(cause, func(t *testing.T) {
			f := setUp(t)
			topic, group := f.topic(1), f.group()
			letter := f.deadLetter(group, topic)
			arrange(f, group, topic)
			sent, err := f.Redrive(f.ctx, group, letter)
			require.ErrorContains(t, err, cause)
			assert.Zero(t, sent)
		})
	}
}

// The group's only trace is what a proxy's client leaves: an offset in the pop retry topic.
func TestRedriveToAStoppedGroupThatOnlyPops(t *testing.T) {
	f := setUpAlone(t)
	f.bed.Require(t, testbed.Pop)
	topic, group := f.topic(1), f.group()
	letter, retryTopic := f.deadLetter(group, topic), protocol.PopRetryV1.Topic(group, topic)
	f.call(protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: group, DeleteOffsets: true}, nil)
	config := protocol.NewGroupConfig(group)
	config.Ordered = true
	f.call(protocol.ReqCreateGroup, nil, protocol.EncodeBody(config))
	f.bed.CreateTopic(t, retryTopic, 1)
	f.commit(group, retryTopic, 0)
	_, err := f.Redrive(f.ctx, group, letter)
	require.ErrorContains(t, err, "consumeMessageOrderly")

	f.call(protocol.ReqCreateGroup, nil, protocol.EncodeBody(protocol.NewGroupConfig(group)))
	_, err = f.Redrive(f.ctx, group, letter)
	require.NoError(t, err)
	f.bed.Eventually(t, "the letter", func() bool { return f.held(retryTopic) == 1 })
	copied := f.collect(f.FindByTime(f.ctx, retryTopic, time.Time{}, time.Time{}))[0]
	assert.Equal(t, group, copied.SystemProperty(protocol.PropOriginGroup))
	_, err = f.DescribeGroup(f.ctx, group+"_"+topic)
	require.ErrorIs(t, err, admin.ErrNotFound, "the group that the send needed is gone again")
}

// Another client made the letter, and left no offset that would tell whether it pops.
func TestRedriveToAGroupOfUnknownKindLeavesACopyForEach(t *testing.T) {
	f := setUpAlone(t)
	f.bed.Require(t, testbed.Pop)
	topic, group := f.topic(1), f.group()
	f.send(topic, "letter")
	stored := f.collect(f.FindByTime(f.ctx, topic, time.Time{}, time.Time{}))[0]
	f.call(protocol.ReqCreateGroup, nil, protocol.EncodeBody(protocol.NewGroupConfig(group)))
	f.call(protocol.ReqSendBack, &protocol.SendBackRequest{Group: group, LogOffset: origin.Of(stored).CommitLogOffset, DelayLevel: -1, OriginTopic: topic}, nil)
	f.bed.Eventually(t, "the redrive", func() bool {
		sent, err := f.RedriveLetters(f.ctx, group, admin.LetterFilter{})
		require.NoError(t, err)
		return sent == 1
	})
	f.bed.Eventually(t, "both copies", func() bool {
		return f.held(protocol.RetryTopic(group)) == 1 && f.held(protocol.PopRetryV1.Topic(group, topic)) == 1
	})
}

func TestRedriveToARunningPoller(t *testing.T) {
	f := setUp(t)
	topic, group := f.topic(1), f.group()
	letter := f.deadLetter(group, topic)
	poller, err := consumer.NewPoller(f.bed.Client(t), group, consumer.WithRebalanceInterval(500*time.Millisecond))
	require.NoError(t, err)
	require.NoError(t, poller.Subscribe(topic, rocketmq.All()))
	require.NoError(t, poller.WaitReady(f.bed.Context(t)))
	_, err = f.Redrive(f.ctx, group, letter)
	require.NoError(t, err)
	got, err := poller.Poll(f.bed.Context(t), 1)
	require.NoError(t, err)
	assert.Equal(t, []string{"letter"}, bodies(got))
}
