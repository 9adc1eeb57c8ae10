package interop

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

func producerScenarios() scenarios {
	return scenarios{
		"round-trip":    roundTrip,
		"send-modes":    sendModes,
		"chosen-queues": chosenQueues,
		"compression":   compression,
		"new-topic":     newTopic,
		"delay-level":   delayLevel,
		"timer":         timer,
		"recall":        recall,
		"transactions":  transactions,
		"request-reply": requestReply,
		"namespace":     namespace,
		"trace":         trace,
	}
}

func roundTrip(t *testing.T, f foreign) {
	sent := peer.Message{
		Topic:      f.bed.Topic(t, 4),
		Tag:        "paid",
		Keys:       []string{"o-1", "客户-7"},
		Properties: map[string]string{"région": "北京 🚀"},
		Body:       []byte("\x00\xff binary \x01\x02"),
	}
	c := f.consumer(peer.ConsumerConfig{Topic: sent.Topic})
	receipt := f.send(sent)[0]
	got := f.await(c, 1)[0]

	assert.Equal(t, sent.Properties["région"], got.Properties["région"])
	got.Properties = sent.Properties
	assert.Equal(t, peer.Delivery{Message: sent, ID: receipt.ID, Queue: receipt.Queue, Offset: receipt.Offset}, got)
}

func sendModes(t *testing.T, f foreign) {
	topic, p := f.bed.Topic(t, 4), f.producer(peer.ProducerConfig{})
	var want []string
	for _, mode := range []peer.Mode{peer.Sync, peer.Async, peer.Oneway, peer.Batch} {
		bodies := numbered(string(mode), 20)
		f.sendWith(p, peer.Send{Mode: mode, Messages: messagesOf(topic, bodies...)})
		want = append(want, bodies...)
	}
	assert.ElementsMatch(t, want, bodiesOf(f.receive(topic, len(want))))
}

func chosenQueues(t *testing.T, f foreign) {
	topic, p := f.bed.Topic(t, 4), f.producer(peer.ProducerConfig{})
	keyed := f.sendWith(p, peer.Send{Mode: peer.ByKey, Messages: withKey("k", messagesOf(topic, numbered("keyed", 5)...))})
	queue := keyed[0].Queue
	named := f.sendWith(p, peer.Send{Mode: peer.ToQueue, Queue: &queue, Messages: messagesOf(topic, numbered("named", 5)...)})
	for i, receipt := range slices.Concat(keyed, named) {
		assert.Equal(t, queue, receipt.Queue)
		assert.EqualValues(t, i, receipt.Offset)
	}
}

func withKey(key string, messages []peer.Message) []peer.Message {
	for i := range messages {
		messages[i].Keys = []string{key}
	}
	return messages
}

// codecs returns the compressions that the client can write and read.
func (f foreign) codecs() []string {
	if f.isJava() {
		return []string{"ZLIB", "LZ4", "ZSTD"}
	}
	return []string{"ZLIB"}
}

// largeBody is past every client's threshold for compression, and spans several LZ4 blocks.
func largeBody(label string) string { return strings.Join(numbered(label, 20_000), " ") }

func compression(t *testing.T, f foreign) {
	topic := f.bed.Topic(t, 1)
	for _, codec := range f.codecs() {
		p := f.producer(peer.ProducerConfig{Compression: codec})
		f.sendWith(p, peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, largeBody(codec))})
	}
	for _, d := range f.receive(topic, len(f.codecs())) {
		assert.True(t, largeBody(f.codecs()[d.Offset]) == string(d.Body), "the body at offset %d differs", d.Offset)
	}
}

func newTopic(t *testing.T, f foreign) {
	topic := testbed.Name(t)
	f.send(messagesOf(topic, "first")...)
	f.bed.Eventually(t, "the route of the new topic", func() bool { return f.bed.HasRoute(t, topic) })
	assert.Equal(t, []string{"first"}, bodiesOf(f.receive(topic, 1)))
}

// assertHeld sends the message that held makes to a running consumer, and checks that it takes at least delay.
func assertHeld(t *testing.T, f foreign, delay time.Duration, held func(due time.Time) peer.Message) {
	topic, p := f.bed.Topic(t, 1), f.producer(peer.ProducerConfig{})
	c := f.consumer(peer.ConsumerConfig{Topic: topic})
	f.sendWith(p, peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, "now")})
	f.await(c, 1)

	due := time.Now().Add(delay).Truncate(time.Millisecond)
	m := held(due)
	m.Topic, m.Body = topic, []byte("later")
	receipt := f.sendWith(p, peer.Send{Mode: peer.Sync, Messages: []peer.Message{m}})[0]
	got := f.await(c, 2)[1]
	assert.GreaterOrEqual(t, time.Since(due), time.Duration(0), "it came early")
	assert.Equal(t, receipt.ID, got.ID)
	assert.Equal(t, topic, got.Topic)
}

func delayLevel(t *testing.T, f foreign) {
	assertHeld(t, f, time.Second, func(time.Time) peer.Message { return peer.Message{DelayLevel: 1} })
}

func timer(t *testing.T, f foreign) {
	f.only(f.version != apache.V4, "timers")
	assertHeld(t, f, 2*time.Second, func(due time.Time) peer.Message { return peer.Message{DeliverAt: due.UnixMilli()} })
}

func recall(t *testing.T, f foreign) {
	f.only(f.version == apache.V5, "recall")
	topic, p := f.bed.Topic(t, 1), f.producer(peer.ProducerConfig{})
	f.sendWith(p, peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, "connected")})
	messages := messagesOf(topic, "recalled", "kept")
	messages[0].DeliverAt = time.Now().Add(6 * time.Second).UnixMilli()
	messages[1].DeliverAt = messages[0].DeliverAt + 500
	receipts := f.sendWith(p, peer.Send{Mode: peer.Sync, Messages: messages})
	require.NoError(t, p.Recall(f.bed.Context(t), topic, receipts[0].RecallHandle))
	assert.ElementsMatch(t, []string{"connected", "kept"}, bodiesOf(f.receive(topic, 2)))
}

func transactions(t *testing.T, f foreign) {
	topic := f.bed.Topic(t, 1)
	transact := func(local, check peer.Outcome) peer.Producer {
		p := f.producer(peer.ProducerConfig{Check: check})
		f.sendWith(p, peer.Send{Mode: peer.InTransaction, Local: local, Messages: messagesOf(topic, string(local+" then "+check))})
		return p
	}
	transact(peer.Commit, peer.Commit)
	transact(peer.Rollback, peer.Rollback)
	asked := transact(peer.Unknown, peer.Rollback)
	f.bed.Eventually(t, "a check-back", func() bool { return len(asked.Checks()) > 0 })
	assert.Equal(t, topic, asked.Checks()[0].Topic)
	assert.Equal(t, "unknown then rollback", string(asked.Checks()[0].Body))

	// This one is stored last, so anything that should not be there is read before it.
	transact(peer.Unknown, peer.Commit)
	got := f.await(f.consumer(peer.ConsumerConfig{Topic: topic, Kind: peer.Manual}), 2)
	assert.Equal(t, []string{"commit then commit", "unknown then commit"}, bodiesOf(got[:2]))
}

func requestReply(t *testing.T, f foreign) {
	topic := f.bed.Topic(t, 1)
	f.consumer(peer.ConsumerConfig{Topic: topic, Reply: true})
	assert.Equal(t, "re: ping", f.request(topic, "ping"))
}

// request returns the reply to body. A reply is dropped if it overtakes the requester's first
// heartbeat, which rocketmq-client-go sends only once it has a route, so that client may ask again.
func (f foreign) request(topic, body string) string {
	f.t.Helper()
	p := f.producer(peer.ProducerConfig{})
	reply, err := p.Request(f.bed.Context(f.t), messagesOf(topic, body)[0])
	if err != nil && !f.isJava() {
		reply, err = p.Request(f.bed.Context(f.t), messagesOf(topic, body)[0])
	}
	require.NoError(f.t, err)
	return reply
}

func namespace(t *testing.T, f foreign) {
	topic, group := testbed.Name(t), testbed.Name(t)
	f.bed.CreateTopic(t, "tenant%"+topic, 1)
	f.bed.CreateGroup(t, "tenant%"+group)
	inside := f
	inside.conn.Namespace = "tenant"
	inside.send(messagesOf(topic, "inside")...)

	got := inside.await(inside.consumer(peer.ConsumerConfig{Topic: topic, Group: group, Failures: 1}), 2)
	assert.Equal(t, []string{"inside", "inside"}, bodiesOf(got))
	assert.Equal(t, []string{"inside"}, bodiesOf(f.receive("tenant%"+topic, 1)))
}

func trace(t *testing.T, f foreign) {
	f = f.forTracing()
	topic := f.bed.Topic(t, 1)
	f.consumer(peer.ConsumerConfig{Topic: topic, Trace: true})
	receipt := f.sendWith(f.producer(peer.ProducerConfig{Trace: true}), peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, "traced")})[0]

	traces := f.consumer(peer.ConsumerConfig{Topic: protocol.TraceTopic})
	for _, stage := range []string{"Pub", "SubBefore", "SubAfter"} {
		f.bed.Eventually(t, "the trace of stage "+stage, func() bool {
			lines := strings.Split(strings.Join(bodiesOf(traces.Deliveries()), ""), "\x02")
			return slices.ContainsFunc(lines, func(line string) bool {
				return strings.HasPrefix(line, stage+"\x01") && strings.Contains(line, receipt.ID)
			})
		})
	}
}
