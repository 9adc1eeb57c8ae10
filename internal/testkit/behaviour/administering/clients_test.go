package administering

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

func TestLookingIntoARunningConsumer(t *testing.T) {
	f := setUp(t)
	topic, group := f.topic(2), f.group()
	release := make(chan struct{})
	defer close(release)
	m := f.push(group, topic, rocketmq.Tags("u", "t"), func(_ context.Context, d *rocketmq.Delivery) error {
		switch string(d.Body) {
		case "blocks":
			<-release
		case "fails":
			return errors.New("no stock")
		}
		return nil
	})
	sent := f.send(topic, "works", "blocks", "fails")

	members, err := f.Members(f.ctx, group)
	require.NoError(t, err)
	require.Len(t, members.Connections, 1)
	assert.Equal(t, []string{m.id, "GO"}, []string{members.Connections[0].ClientID, members.Connections[0].Language})
	assert.Equal(t, admin.PushConsumer, members.Type)
	assert.Contains(t, members.Subscriptions, admin.Subscription{Topic: topic, Expression: "t||u"})
	f.bed.Eventually(t, "the producer to be listed", func() bool {
		producers, err := f.Producers(f.ctx)
		require.NoError(t, err)
		return slices.ContainsFunc(producers, func(c admin.Connection) bool { return c.Group == f.producerGroup })
	})

	var info admin.RunningInfo
	f.bed.Eventually(t, "the blocked worker to show", func() bool {
		info, err = f.RunningInfo(f.ctx, group, m.id)
		require.NoError(t, err)
		return len(info.Workers) > 0 && info.Workers[0].MessageID == sent[1].ID
	})
	assert.Contains(t, info.Stacks, "TestLookingIntoARunningConsumer")
	_, err = f.RunningInfo(f.ctx, group, "nobody")
	require.ErrorIs(t, err, admin.ErrNotFound)

	for i, ok := range map[int]bool{0: true, 2: false} {
		message, err := f.FindByOffset(f.ctx, sent[i].Queue, sent[i].Offset)
		require.NoError(t, err)
		result, err := f.ConsumeDirectly(f.ctx, group, m.id, message)
		require.NoError(t, err)
		assert.Equal(t, ok, result.OK)
		assert.Equal(t, !ok, strings.Contains(result.Remark, "no stock"))
	}
}

func TestDiagnosis(t *testing.T) {
	t.Parallel()
	first := consumer.WithAllocator(consumer.AllocatorFunc(func(a consumer.Allocation) ([]rocketmq.Queue, error) { return a.Queues[:1], nil }))
	for name, c := range map[string]struct {
		queues  int
		second  rocketmq.Filter
		options []consumer.PushOption
		want    []admin.FindingKind
	}{
		"healthy":            {queues: 2},
		"too many members":   {queues: 1, want: []admin.FindingKind{admin.MemberIdle}},
		"different tags":     {queues: 2, second: rocketmq.Tags("other"), want: []admin.FindingKind{admin.ConflictingSubscriptions}},
		"a faulty allocator": {queues: 2, options: []consumer.PushOption{first, consumer.WithDrainTimeout(time.Second)}, want: []admin.FindingKind{admin.QueueWithSeveralOwners, admin.QueueWithoutOwner}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			topic, group := f.topic(c.queues), f.group()
			f.push(group, topic, rocketmq.All(), nil, c.options...)
			f.push(group, topic, c.second, nil, c.options...)
			var got []admin.FindingKind
			f.bed.Await(func() bool {
				findings, err := f.DiagnoseGroup(f.ctx, group)
				require.NoError(t, err)
				got = nil
				for _, finding := range findings {
					got = append(got, finding.Kind)
				}
				slices.Sort(got)
				got = slices.Compact(got)
				return slices.Equal(got, c.want)
			})
			assert.Equal(t, c.want, got)
		})
	}
}
