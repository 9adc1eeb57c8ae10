package interop

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

// foreign is another project's client on one cluster. Its methods fail the test on any error.
type foreign struct {
	*peer.Peer
	t       *testing.T
	bed     *testbed.Bed
	version apache.Version // of the Java client; empty for rocketmq-client-go
	conn    peer.Connection
}

// foreignOn returns the Java client of release v, or rocketmq-client-go if v is empty.
func foreignOn(t *testing.T, bed *testbed.Bed, v apache.Version) foreign {
	f := foreign{t: t, bed: bed, version: v, conn: connection(bed)}
	if f.isJava() {
		f.Peer = java(t, v)
	} else {
		f.Peer = clientGo(t, f.conn.TLS)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last warnings of %s, from any test:\n%s", f.Name, f.LogTail())
		}
	})
	return f
}

// eachClient runs test in parallel for each foreign client, on the cluster that bed gives it.
func eachClient(t *testing.T, bed func(*testing.T, apache.Version) *testbed.Bed, test func(*testing.T, foreign)) {
	t.Parallel()
	for name, v := range map[string]apache.Version{"java-5.5.0": apache.V5, "java-4.9.7": apache.V4, "client-go": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, foreignOn(t, bed(t, v), v))
		})
	}
}

// onApache pairs a Java client with the servers of its release, and rocketmq-client-go with the newest.
func onApache(t *testing.T, v apache.Version) *testbed.Bed {
	if v == "" {
		v = apache.V5
	}
	return apacheBed(t, v)
}

func (f foreign) isJava() bool { return f.version != "" }

// forTracing gives rocketmq-client-go a process for this test alone, because it panics if one traces to two clusters.
func (f foreign) forTracing() foreign {
	if !f.isJava() {
		f.Peer = once(f.t, "client-go for "+f.t.Name(), peer.StartClientGo)
	}
	return f
}

// only skips the test unless the client has the feature.
func (f foreign) only(has bool, feature string) {
	f.t.Helper()
	if !has {
		f.t.Skipf("%s has no %s", f.Name, feature)
	}
}

// producer starts a producer for the rest of the test, in a new group unless config names one.
func (f foreign) producer(config peer.ProducerConfig) peer.Producer {
	f.t.Helper()
	config.Connection = f.conn
	if config.Group == "" {
		config.Group = testbed.Name(f.t)
	}
	p, err := f.NewProducer(f.bed.Context(f.t), config)
	require.NoError(f.t, err)
	f.closeAtEnd(p.Close)
	return p
}

// consumer starts a consumer for the rest of the test, in a new group unless config names one.
func (f foreign) consumer(config peer.ConsumerConfig) peer.Consumer {
	f.t.Helper()
	config.Connection = f.conn
	if config.Group == "" {
		config.Group = f.bed.Group(f.t)
	}
	c, err := f.NewConsumer(f.bed.Context(f.t), config)
	require.NoError(f.t, err)
	f.closeAtEnd(c.Close)
	return c
}

func (f foreign) closeAtEnd(closeClient func(context.Context) error) {
	f.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), f.bed.Patience)
		defer cancel()
		assert.NoError(f.t, closeClient(ctx))
	})
}

func (f foreign) sendWith(p peer.Producer, s peer.Send) []peer.Receipt {
	f.t.Helper()
	receipts, err := p.Send(f.bed.Context(f.t), s)
	require.NoError(f.t, err)
	return receipts
}

// send sends messages one by one, from a new producer.
func (f foreign) send(messages ...peer.Message) []peer.Receipt {
	f.t.Helper()
	return f.sendWith(f.producer(peer.ProducerConfig{}), peer.Send{Mode: peer.Sync, Messages: messages})
}

// await returns c's deliveries once there are n or more.
func (f foreign) await(c peer.Consumer, n int) []peer.Delivery {
	f.t.Helper()
	if !f.bed.Await(func() bool { return len(c.Deliveries()) >= n }) {
		f.t.Fatalf("%s on %s got %d of %d messages: %.40q", f.Name, f.bed.Kind, len(c.Deliveries()), n, bodiesOf(c.Deliveries()))
	}
	return c.Deliveries()
}

// receive reads n messages from the start of topic, in a new group.
func (f foreign) receive(topic string, n int) []peer.Delivery {
	f.t.Helper()
	return f.await(f.consumer(peer.ConsumerConfig{Topic: topic}), n)
}

// numbered returns n bodies that sort in their order.
func numbered(prefix string, n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%s-%04d", prefix, i)
	}
	return bodies
}

func messagesOf(topic string, bodies ...string) []peer.Message {
	return mapped(bodies, func(body string) peer.Message { return peer.Message{Topic: topic, Body: []byte(body)} })
}

func bodiesOf(deliveries []peer.Delivery) []string {
	return mapped(deliveries, func(d peer.Delivery) string { return string(d.Body) })
}

func mapped[From, To any](from []From, convert func(From) To) []To {
	to := slices.Grow([]To(nil), len(from))
	for _, each := range from {
		to = append(to, convert(each))
	}
	return to
}
