package interop

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestExchangeKeepsEveryField(t *testing.T) {
	eachPairing(t, func(t *testing.T, f foreign) {
		o := oursOn(t, f.bed)
		m := rocketmq.Message{
			Topic:      f.bed.Topic(t, 1),
			Tag:        "paid",
			Keys:       []string{"o-1", "客户-7"},
			Properties: map[string]string{"région": "北京 🚀"},
			Body:       []byte("\x00\xff binary \x01\x02"),
		}
		same := peer.Message{Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, Body: m.Body}
		ids := []string{o.send(o.producer(), m).ID, f.send(same)[0].ID}

		for _, d := range o.receive(m.Topic, 2) {
			assert.Equal(t, m, d.Message)
			assert.Equal(t, ids[d.Offset], d.ID)
		}
		for _, d := range f.await(f.consumer(peer.ConsumerConfig{Topic: m.Topic, Tags: m.Tag}), 2) {
			assert.Equal(t, m.Properties["région"], d.Properties["région"])
			d.Properties = m.Properties
			assert.Equal(t, same, d.Message)
			assert.Equal(t, ids[d.Offset], d.ID)
		}
	})
}

func TestExchangeOfBatches(t *testing.T) {
	eachPairing(t, func(t *testing.T, f foreign) {
		o, topic, bodies := oursOn(t, f.bed), f.bed.Topic(t, 1), numbered("m", 20)
		_, err := o.producer().SendBatch(f.bed.Context(t), mapped(bodies[:10], func(body string) *rocketmq.Message {
			return &rocketmq.Message{Topic: topic, Body: []byte(body)}
		}))
		require.NoError(t, err)
		f.sendWith(f.producer(peer.ProducerConfig{}), peer.Send{Mode: peer.Batch, Messages: messagesOf(topic, bodies[10:]...)})

		assert.ElementsMatch(t, bodies, bodiesOf(f.receive(topic, 20)))
		got := o.receive(topic, 20)
		assert.ElementsMatch(t, bodies, mapped(got, bodyOf))
		ids := slices.Sorted(slices.Values(mapped(got, func(d *rocketmq.Delivery) string { return d.ID })))
		assert.Len(t, slices.Compact(ids), 20, "each message has an id of its own")
	})
}

func TestExchangeOfCompressedBodies(t *testing.T) {
	codecs := map[string]producer.Compression{"ZLIB": producer.Zlib, "LZ4": producer.LZ4, "ZSTD": producer.Zstd}
	eachPairing(t, func(t *testing.T, f foreign) {
		o, topic := oursOn(t, f.bed), f.bed.Topic(t, 1)
		var want []string
		for _, codec := range f.codecs() {
			want = append(want, largeBody("ours-"+codec), largeBody("theirs-"+codec))
			o.send(o.producer(producer.WithCompression(codecs[codec], 4096)), rocketmq.Message{Topic: topic, Body: []byte(want[len(want)-2])})
			f.sendWith(f.producer(peer.ProducerConfig{Compression: codec}), peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, want[len(want)-1])})
		}
		for _, d := range o.receive(topic, len(want)) {
			assert.True(t, want[d.Offset] == bodyOf(d), "we misread %.12s", want[d.Offset])
		}
		for _, d := range f.receive(topic, len(want)) {
			assert.True(t, want[d.Offset] == string(d.Body), "%s misread %.12s", f.Name, want[d.Offset])
		}
	})
}

func TestExchangeKeepsAKeyOnOneQueue(t *testing.T) {
	// Java's hash of "polygenelubricants" is the lowest int32, and it hashes the emoji as two units.
	keys := append(numbered("order", 30), "polygenelubricants", "客户", "🚀", "a-long-key-whose-hash-wraps-around")
	eachPairing(t, func(t *testing.T, f foreign) {
		o, topic := oursOn(t, f.bed), f.bed.Topic(t, 7)
		p := o.producer()
		if !f.isJava() {
			p = o.producer(producer.WithKeyHash(producer.ClientGoHash))
		}
		receipts := f.sendWith(f.producer(peer.ProducerConfig{}), peer.Send{Mode: peer.ByKey, Messages: mapped(keys, func(key string) peer.Message {
			return peer.Message{Topic: topic, Keys: []string{key}, Body: []byte(key)}
		})})
		for i, key := range keys {
			result := o.send(p, rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte(key)})
			assert.Equal(t, receipts[i].Queue, peerQueue(result.Queue), key)
		}
	})
}

func TestExchangeInANamespace(t *testing.T) {
	eachPairing(t, func(t *testing.T, f foreign) {
		o, topic, group := oursOn(t, f.bed, rocketmq.WithNamespace("tenant")), testbed.Name(t), testbed.Name(t)
		f.conn.Namespace = "tenant"
		f.bed.CreateTopic(t, "tenant%"+topic, 1)
		f.bed.CreateGroup(t, "tenant%"+group)

		// The group's offset is shared too: our member goes on where theirs stopped.
		o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte("from us")})
		theirs := f.consumer(peer.ConsumerConfig{Topic: topic, Group: group})
		assert.Equal(t, []string{"from us"}, bodiesOf(f.await(theirs, 1)))
		f.awaitCommitted(peer.ConsumerConfig{Topic: "tenant%" + topic, Group: "tenant%" + group}, 1)
		require.NoError(t, theirs.Close(f.bed.Context(t)))

		f.send(messagesOf(topic, "from them")...)
		got := o.await(o.join(group, topic, nil), 1)
		assert.Equal(t, []string{"from them"}, mapped(got, bodyOf))
		assert.Equal(t, topic, got[0].Topic)
	})
}

func TestExchangeOfOurRequests(t *testing.T) {
	eachPairing(t, func(t *testing.T, f foreign) {
		topic := f.bed.Topic(t, 1)
		f.consumer(peer.ConsumerConfig{Topic: topic, Reply: true})
		reply, err := oursOn(t, f.bed).producer().Request(f.bed.Context(t), &rocketmq.Message{Topic: topic, Body: []byte("ping")})
		require.NoError(t, err)
		assert.Equal(t, "re: ping", string(reply.Body))
	})
}

func TestExchangeOfOurReplies(t *testing.T) {
	eachPairing(t, func(t *testing.T, f foreign) {
		o, topic := oursOn(t, f.bed), f.bed.Topic(t, 1)
		p := o.producer()
		o.join(f.bed.Group(t), topic, func(ctx context.Context, d *rocketmq.Delivery) error {
			return p.Reply(ctx, d, &rocketmq.Message{Body: append([]byte("re: "), d.Body...)})
		})
		assert.Equal(t, "re: ping", f.request(topic, "ping"))
	})
}

// A foreign producer leaves a transaction open and stops. Ours, idle in the same group, is asked.
func TestExchangeOfAnOpenTransaction(t *testing.T) {
	eachPairing(t, func(t *testing.T, f foreign) {
		o, topic, group := oursOn(t, f.bed), f.bed.Topic(t, 1), testbed.Name(t)
		o.committer(group, topic)
		theirs := f.producer(peer.ProducerConfig{Group: group, Check: peer.Unknown})
		f.sendWith(theirs, peer.Send{Mode: peer.InTransaction, Local: peer.Unknown, Messages: messagesOf(topic, "open")})
		require.NoError(t, theirs.Close(f.bed.Context(t)))
		assert.Equal(t, "open", bodyOf(o.receive(topic, 1)[0]))
	})
}
