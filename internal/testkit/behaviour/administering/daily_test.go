package administering

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestBacklogsSayHowLongAndWhetherAGroupEverRan(t *testing.T) {
	f := setUp(t, rocketmq.WithNamespace(rand.Text()))
	topic, groups := f.topic(2), map[admin.GroupState]string{}
	for _, state := range []admin.GroupState{admin.GroupRunning, admin.GroupStopped, admin.GroupNeverRan, admin.GroupBroadcasting} {
		groups[state] = f.group()
	}
	f.push(groups[admin.GroupRunning], topic, rocketmq.All(), nil)
	f.push(groups[admin.GroupBroadcasting], topic, rocketmq.All(), nil, consumer.WithBroadcast(), consumer.WithOffsetStore(consumer.NewMemoryOffsetStore()))
	stopped := f.push(groups[admin.GroupStopped], topic, rocketmq.All(), nil)
	f.send(topic, "a", "b")
	f.await(stopped, 2)
	stopped.stop()
	first := f.send(topic, "c")[0]
	f.send(topic, "d", "e")
	f.awaitLag(groups[admin.GroupRunning], 0)
	oldest, err := f.FindByOffset(f.ctx, first.Queue, first.Offset)
	require.NoError(t, err)

	backlogs, err := f.Backlogs(f.ctx)
	require.NoError(t, err)
	require.Len(t, backlogs, len(groups))
	for _, b := range backlogs {
		assert.Equal(t, groups[b.State], b.Group)
		if b.State == admin.GroupStopped {
			assert.EqualValues(t, 3, b.Total)
			assert.Equal(t, oldest.StoredAt, b.WaitingSince)
		} else {
			assert.Zero(t, b.Total)
			assert.Zero(t, b.WaitingSince)
			assert.Equal(t, b.State == admin.GroupRunning, len(b.Queues) > 0, b.State)
		}
	}
}

func TestACloneGoesOnWhereItsSourceIs(t *testing.T) {
	f := setUp(t)
	topic, source, clone := f.topic(2), f.group(), testbed.Name(t)
	_, err := f.PlanClone(f.ctx, source, clone)
	require.ErrorContains(t, err, "no offsets")
	m := f.push(source, topic, rocketmq.All(), nil)
	f.send(topic, "a", "b", "c")
	f.await(m, 3)
	m.stop()
	f.send(topic, "d", "e")

	plan, err := f.PlanClone(f.ctx, source, clone)
	require.NoError(t, err)
	require.Len(t, plan, 2)
	assert.EqualValues(t, -1, plan[0].From)
	require.NoError(t, f.EnsureGroup(f.ctx, clone, admin.GroupConfig{}))
	_, err = f.SetOffsets(f.ctx, clone, plan)
	require.NoError(t, err)
	m = f.push(clone, topic, rocketmq.All(), nil)
	f.await(m, 2)
	f.awaitLag(clone, 0)
	assert.ElementsMatch(t, []string{"d", "e"}, bodies(m.seen()))
	f.awaitLag(source, 2)
}

// byOrder returns the messages of each sharding key, and the others of each queue, without their topic.
func byOrder(deliveries []*rocketmq.Delivery) map[string][]rocketmq.Message {
	lines := make(map[string][]rocketmq.Message)
	for _, d := range deliveries {
		line := d.ShardingKey + d.Properties["queue"]
		d.Topic = ""
		lines[line] = append(lines[line], d.Message)
	}
	return lines
}

func (f *fixture) fillForCopy(topic string, n int) []*rocketmq.Delivery {
	queues, err := f.sender.Queues(f.ctx, topic)
	require.NoError(f.t, err)
	var keyed []*rocketmq.Message
	placed := make([][]*rocketmq.Message, len(queues))
	for i := range n {
		m := &rocketmq.Message{Topic: topic, Tag: "t", Keys: []string{"k", fmt.Sprint(i)}, Body: fmt.Append(nil, i)}
		if q := i / 2 % len(queues); i%2 == 0 {
			m.Properties, placed[q] = map[string]string{"queue": fmt.Sprint(q)}, append(placed[q], m)
		} else {
			m.ShardingKey, keyed = fmt.Sprint("顾客", i%7), append(keyed, m)
		}
	}
	_, err = f.sender.SendBatch(f.ctx, keyed)
	require.NoError(f.t, err)
	for q, messages := range placed {
		_, err = f.sender.SendBatch(f.ctx, messages, producer.ToQueue(queues[q]))
		require.NoError(f.t, err)
	}
	return f.awaitStored(topic, n)
}

func (f *fixture) awaitStored(topic string, n int) (stored []*rocketmq.Delivery) {
	f.t.Helper()
	f.bed.Eventually(f.t, "the messages to be readable", func() bool {
		stored = f.collect(f.FindByTime(f.ctx, topic, time.Time{}, time.Time{}))
		return len(stored) >= n
	})
	return stored
}

func TestACopyKeepsKeysAndOrderThroughAnotherCluster(t *testing.T) {
	const n = 2500
	f := setUp(t)
	topic, back := f.topic(3), f.topic(2)
	want := byOrder(f.fillForCopy(topic, n))

	other := rmqtest.Start(t, rmqtest.WithBrokers(2)).Client()
	var reported int
	copied, err := f.CopyMessages(f.ctx, admin.Copy{Topic: topic, Target: other}, admin.WithProgress(func(done int) { reported = done }))
	require.NoError(t, err)
	assert.Equal(t, admin.Copied{Messages: n}, copied)
	assert.Equal(t, n, reported)
	_, err = admin.New(other).CopyMessages(f.ctx, admin.Copy{Topic: topic, Target: f.bed.Client(t), TargetTopic: back})
	require.NoError(t, err)
	stored := f.awaitStored(back, n)
	assert.Equal(t, want, byOrder(stored))

	for key := range 7 {
		later, err := f.sender.Send(f.ctx, &rocketmq.Message{Topic: back, ShardingKey: fmt.Sprint("顾客", key), Body: []byte("later")})
		require.NoError(t, err)
		i := slices.IndexFunc(stored, func(d *rocketmq.Delivery) bool { return d.ShardingKey == fmt.Sprint("顾客", key) })
		assert.Equal(t, later.Queue, stored[i].Queue, "a producer goes on in the same queue")
	}
}

func TestACopyOfATimeRangeResumes(t *testing.T) {
	f := setUp(t)
	topic, target := f.topic(1), f.topic(1)
	var times []time.Time
	for _, body := range numbers(6) {
		sent := f.send(topic, body)[0]
		d, err := f.FindByOffset(f.ctx, sent.Queue, sent.Offset)
		require.NoError(t, err)
		times = append(times, d.StoredAt)
		f.bed.Eventually(t, "the next millisecond", func() bool { return time.Since(d.StoredAt) > time.Millisecond })
	}
	job := admin.Copy{Topic: topic, From: times[1], To: times[5], Target: f.bed.Client(t), TargetTopic: target}
	ctx, interrupt := context.WithCancel(f.ctx)
	defer interrupt()
	copied, err := f.CopyMessages(ctx, job, admin.WithRateLimit(10), admin.WithProgress(func(done int) {
		if done == 2 {
			interrupt()
		}
	}))
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, admin.Copied{Messages: 2, ResumeFrom: times[2]}, copied)
	job.From = copied.ResumeFrom
	_, err = f.CopyMessages(f.ctx, job)
	require.NoError(t, err)
	assert.Equal(t, []string{"1", "2", "2", "3", "4"}, bodies(f.awaitStored(target, 5)))
}
