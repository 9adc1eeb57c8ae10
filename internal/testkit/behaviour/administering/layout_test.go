package administering

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

func given[T any](value T) *T { return &value }

// apply returns the plan in words, once it has been carried out.
func (f *fixture) apply(layout admin.Layout, options ...admin.Option) (words []string) {
	f.t.Helper()
	plan, err := f.PlanLayout(f.ctx, layout, options...)
	require.NoError(f.t, err)
	_, err = f.ApplyChanges(f.ctx, plan)
	require.NoError(f.t, err)
	for _, c := range plan {
		words = append(words, fmt.Sprint(map[bool]string{true: "no "}[c.Skipped], c.Action, " ", c.Topic, c.Group, ": ", c.Detail))
	}
	return words
}

func (f *fixture) export() admin.Layout {
	layout, err := f.ExportLayout(f.ctx)
	require.NoError(f.t, err)
	return layout
}

func TestALayoutIsAppliedOnceAndExportedAsItWas(t *testing.T) {
	f := setUpAlone(t, rocketmq.WithNamespace(rand.Text()))
	layout := admin.Layout{
		Topics: []admin.TopicLayout{{Name: "audit", Queues: given(1), Ordered: given(true)}, {Name: "orders", Queues: given(2)}},
		Groups: []admin.GroupLayout{{Name: "billing", MaxRetries: given(0)}, {Name: "shipping"}},
	}
	assert.Equal(t, []string{"create audit: ordered true, queues 1", "create orders: queues 2", "create billing: maxRetries 0", "create shipping: "}, f.apply(layout))
	assert.Empty(t, f.apply(layout))
	exported := f.export()
	assert.Equal(t, admin.TopicLayout{Name: "orders", Queues: given(2), Ordered: given(false), DenyWrites: given(false), DenyReads: given(false)}, exported.Topics[1])
	assert.Empty(t, f.apply(exported, admin.Shrink(), admin.Prune()))

	other := admin.Layout{
		Topics: []admin.TopicLayout{{Name: "orders", Queues: given(4), DenyWrites: given(true)}},
		Groups: []admin.GroupLayout{{Name: "billing", DenyConsuming: given(true)}},
	}
	assert.Equal(t, []string{
		"update orders: denyWrites false -> true, queues 2 -> 4", "update billing: denyConsuming false -> true", "no delete shipping: ", "no delete audit: ",
	}, f.apply(other))
	assert.Equal(t, []string{"no shrink orders: queues 4 -> 2"}, f.apply(layout), "what it leaves out stays")
	assert.Len(t, f.apply(exported, admin.Shrink()), 3)
	assert.Equal(t, exported, f.export())

	f.apply(other, admin.Prune())
	assert.Empty(t, f.apply(other, admin.Prune()))
	assert.Len(t, f.export().Topics, 1)
}

func TestAttributesInALayout(t *testing.T) {
	f := setUpAlone(t, rocketmq.WithNamespace(rand.Text()))
	f.bed.Require(t, testbed.Pop)
	layout := admin.Layout{Topics: []admin.TopicLayout{{Name: "events", Ordered: given(false), Attributes: map[string]string{"message.type": "FIFO"}}}}
	assert.Equal(t, []string{"create events: message.type FIFO, ordered true, queues 8"}, f.apply(layout))
	assert.Empty(t, f.apply(layout))
	assert.Empty(t, f.apply(f.export()))
}

func TestEnsureOnlyAdds(t *testing.T) {
	f, topic, group := setUpAlone(t), testbed.Name(t), testbed.Name(t)
	ensure := func(queues, retries int) (admin.TopicConfig, admin.GroupConfig) {
		require.NoError(t, f.EnsureTopic(f.ctx, topic, admin.TopicConfig{WriteQueues: queues}))
		require.NoError(t, f.EnsureGroup(f.ctx, group, admin.GroupConfig{MaxRetries: retries}))
		described, err := f.DescribeTopic(f.ctx, topic)
		require.NoError(t, err)
		settings, err := f.DescribeGroup(f.ctx, group)
		require.NoError(t, err)
		return described.Brokers["broker-a"], settings.Brokers["broker-a"]
	}
	ofTopic, ofGroup := ensure(2, -1)
	assert.Equal(t, []int{2, 2, -1}, []int{ofTopic.WriteQueues, ofTopic.ReadQueues, ofGroup.MaxRetries})
	require.NoError(t, f.UpdateTopic(f.ctx, topic, func(c *admin.TopicConfig) { c.DenyWrites = true }))
	require.NoError(t, f.UpdateGroup(f.ctx, group, func(c *admin.GroupConfig) { c.DenyConsuming = true }))
	for _, want := range [][2]int{{3, 5}, {1, 0}, {0, 5}} {
		ofTopic, ofGroup = ensure(want[0], want[1])
		assert.Equal(t, []int{3, 3, 5}, []int{ofTopic.WriteQueues, ofTopic.ReadQueues, ofGroup.MaxRetries})
		assert.True(t, ofTopic.DenyWrites && ofGroup.DenyConsuming, "an operator's settings stay")
	}
}
