package interop

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

func consumerScenarios() scenarios {
	return scenarios{
		"filters":      filters,
		"bad-sql":      badSQL,
		"dead-letter":  deadLetter,
		"ordered":      ordered,
		"broadcast":    broadcast,
		"rebalance":    rebalance,
		"resume":       resume,
		"poll":         poll,
		"pull-by-hand": pullByHand,
		"pop":          pop,
		"priority":     priority,
	}
}

func filters(t *testing.T, f foreign) {
	topic := f.bed.Topic(t, 1)
	// "Aa" and "BB" have one hash. The last message passes both filters, so nothing can follow it.
	messages := messagesOf(topic, "Aa", "BB", "other", "last")
	for i := range messages {
		messages[i].Tag = string(messages[i].Body)
		messages[i].Properties = map[string]string{"n": strconv.Itoa(i)}
	}
	f.send(messages...)

	byTag := f.consumer(peer.ConsumerConfig{Topic: topic, Ordered: true, Tags: "Aa || last"})
	bySQL := f.consumer(peer.ConsumerConfig{Topic: topic, Ordered: true, SQL: "n > 0 AND TAGS <> 'other'"})
	assert.Equal(t, []string{"Aa", "last"}, bodiesOf(f.await(byTag, 2)))
	assert.Equal(t, []string{"BB", "last"}, bodiesOf(f.await(bySQL, 2)))
}

func badSQL(t *testing.T, f foreign) {
	f.only(f.isJava(), "failure for a bad filter")
	config := peer.ConsumerConfig{Connection: f.conn, Topic: f.bed.Topic(t, 1), Group: f.bed.Group(t), SQL: "n >"}
	_, err := f.NewConsumer(f.bed.Context(t), config)
	assert.ErrorContains(t, err, "CODE: 23")
}

func retriesOf(deliveries []peer.Delivery) []int {
	return mapped(deliveries, func(d peer.Delivery) int { return d.Retries })
}

func deadLetter(t *testing.T, f foreign) {
	topic, group := f.bed.Topic(t, 1), f.bed.Group(t)
	f.bed.CreateTopic(t, protocol.DeadLetterTopic(group), 1)
	receipt := f.send(withKey("k", messagesOf(topic, "poison"))...)[0]
	c := f.consumer(peer.ConsumerConfig{Topic: topic, Group: group, Failures: 100, MaxRetries: 2})

	dead := f.receive(protocol.DeadLetterTopic(group), 1)[0]
	assert.Equal(t, "poison", string(dead.Body))
	assert.Equal(t, []string{"k"}, dead.Keys)
	assert.Equal(t, []int{0, 1, 2}, retriesOf(f.await(c, 3)))
	for _, d := range c.Deliveries() {
		assert.Equal(t, topic, d.Topic)
		assert.Equal(t, receipt.ID, d.ID)
	}
}

func ordered(t *testing.T, f foreign) {
	topic, bodies := f.bed.Topic(t, 4), numbered("m", 10)
	f.sendWith(f.producer(peer.ProducerConfig{}), peer.Send{Mode: peer.ByKey, Messages: withKey("k", messagesOf(topic, bodies...))})
	got := f.await(f.consumer(peer.ConsumerConfig{Topic: topic, Ordered: true, Failures: 1}), 2*len(bodies))
	assert.Equal(t, slices.Sorted(slices.Values(slices.Repeat(bodies, 2))), bodiesOf(got), "each fails once, in place")
}

func broadcast(t *testing.T, f foreign) {
	config := peer.ConsumerConfig{Topic: f.bed.Topic(t, 4), Group: f.bed.Group(t), Broadcast: true}
	members, bodies := []peer.Consumer{f.consumer(config), f.consumer(config)}, numbered("m", 20)
	f.send(messagesOf(config.Topic, bodies...)...)
	for _, c := range members {
		assert.ElementsMatch(t, bodies, bodiesOf(f.await(c, len(bodies))))
	}
}

func rebalance(t *testing.T, f foreign) {
	config := peer.ConsumerConfig{Topic: f.bed.Topic(t, 4), Group: f.bed.Group(t)}
	first := f.consumer(config)
	f.bed.Eventually(t, "one member to hold every queue", func() bool { return len(first.Queues()) == 4 })
	second := f.consumer(config)
	f.bed.Eventually(t, "an even split", func() bool { return len(first.Queues()) == 2 && len(second.Queues()) == 2 })
	assert.NotContains(t, first.Queues(), second.Queues()[0])

	require.NoError(t, first.Close(f.bed.Context(t)))
	bodies := numbered("m", 8)
	f.send(messagesOf(config.Topic, bodies...)...)
	assert.ElementsMatch(t, bodies, bodiesOf(f.await(second, len(bodies))))
}

// awaitCommitted waits until the broker holds offsets that add up to n for the consumer's group.
func (f foreign) awaitCommitted(config peer.ConsumerConfig, n int) {
	f.t.Helper()
	f.bed.Eventually(f.t, "offsets that add up to "+strconv.Itoa(n), func() bool {
		return f.bed.Committed(f.t, config.Group, config.Topic) == int64(n)
	})
}

func resume(t *testing.T, f foreign) {
	config := peer.ConsumerConfig{Topic: f.bed.Topic(t, 1), Group: f.bed.Group(t)}
	f.send(messagesOf(config.Topic, numbered("old", 5)...)...)
	first := f.consumer(config)
	f.awaitCommitted(config, 5)
	require.NoError(t, first.Close(f.bed.Context(t)))

	f.send(messagesOf(config.Topic, "new")...)
	config.FromLast = true // the stored offset wins
	assert.Equal(t, []string{"new"}, bodiesOf(f.await(f.consumer(config), 1)))
}

func poll(t *testing.T, f foreign) {
	config := peer.ConsumerConfig{Kind: peer.Poll, Topic: f.bed.Topic(t, 1), Group: f.bed.Group(t)}
	bodies := numbered("m", 30)
	queue := f.send(messagesOf(config.Topic, bodies...)...)[0].Queue
	c := f.consumer(config)
	assert.Equal(t, bodies, bodiesOf(f.await(c, 30)))
	f.awaitCommitted(config, 30)
	if f.isJava() {
		require.NoError(t, c.SeekTo(f.bed.Context(t), queue, 25))
		assert.Equal(t, bodies[25:], bodiesOf(f.await(c, 35)[30:]))
	}
}

func pullByHand(t *testing.T, f foreign) {
	config := peer.ConsumerConfig{Kind: peer.Manual, Topic: f.bed.Topic(t, 1), Group: f.bed.Group(t)}
	bodies := numbered("m", 50)
	f.send(messagesOf(config.Topic, bodies...)...)
	assert.Equal(t, bodies, bodiesOf(f.await(f.consumer(config), 50)))
	if f.isJava() { // rocketmq-client-go commits only the queues that it pulls by itself
		f.awaitCommitted(config, 50)
	}
}

// popConfig returns the settings of a new group that the broker tells to pop from topic.
func (f foreign) popConfig(topic string) peer.ConsumerConfig {
	f.t.Helper()
	f.only(f.version == apache.V5, "pop consumer")
	config := peer.ConsumerConfig{Kind: peer.Pop, Topic: topic, Group: f.bed.Group(f.t)}
	out := mqadmin(f.t, f.version, f.bed, "setConsumeMode", "-b", f.bed.Masters(f.t)[0], "-t", topic, "-g", config.Group, "-m", "POP", "-q", "0")
	require.Contains(f.t, out, "success")
	return config
}

func pop(t *testing.T, f foreign) {
	config, bodies := f.popConfig(f.bed.Topic(t, 2)), numbered("m", 10)
	config.Failures = 1 // Java then hides the message for 10 s
	f.send(messagesOf(config.Topic, bodies...)...)

	got := f.await(f.consumer(config), 20)
	assert.ElementsMatch(t, slices.Repeat(bodies, 2), bodiesOf(got))
	assert.Equal(t, slices.Concat(slices.Repeat([]int{0}, 10), slices.Repeat([]int{1}, 10)), retriesOf(got))
	for _, d := range got {
		assert.Equal(t, config.Topic, d.Topic)
		assert.NotEmpty(t, d.Properties["POP_CK"], "it was pulled, not popped")
	}
}

func priority(t *testing.T, f foreign) {
	f.only(f.version == apache.V5, "priorities")
	config := f.popConfig(f.bed.Topic(t, 4, "message.type=PRIORITY"))
	messages := messagesOf(config.Topic, "1", "3", "0", "2")
	for i := range messages {
		messages[i].Properties = map[string]string{"_SYS_MSG_PRIORITY_": string(messages[i].Body)}
	}
	for i, receipt := range f.send(messages...) {
		assert.Equal(t, string(messages[i].Body), strconv.Itoa(receipt.Queue.ID), "the priority picks the queue")
	}
	assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, bodiesOf(f.await(f.consumer(config), 4)))
}
