package interop

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/grpcpeer"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestApachesGRPCClientsOnTheGateway(t *testing.T) {
	t.Parallel()
	runGRPCClients(t, testbed.StartBundled(t), grpcpeer.Go, grpcpeer.Java, grpcpeer.Python)
}

func TestLongApachesNodeClientOnTheGateway(t *testing.T) {
	testbed.Long(t)
	runGRPCClients(t, testbed.StartBundled(t), grpcpeer.Node)
}

// This proves the scenarios.
func TestLongApachesGRPCClientsOnApachesProxy(t *testing.T) {
	testbed.Long(t)
	runGRPCClients(t, grpcBed(t), grpcpeer.Go, grpcpeer.Java, grpcpeer.Python, grpcpeer.Node)
}

// runGRPCClients runs all of a language's scenarios at once, whatever -parallel says, since they mostly wait.
func runGRPCClients(t *testing.T, bed *testbed.Bed, languages ...grpcpeer.Language) {
	bed.Patience = time.Minute
	scenarios := map[string]func(grpcScene){
		"plain": grpcPlain, "filters": grpcFilters, "redelivery": grpcRedelivery, "invisible-time": grpcInvisibleTime,
		"fifo": grpcFIFO, "delay-and-recall": grpcDelay, "transactions": grpcTransactions, "4MiB": grpcLargeBody,
		"push-dead-letter": grpcPushDeadLetter, "fifo-dead-letter": grpcFIFODeadLetter, "compressed": grpcCompressed,
	}
	if !bed.IsApache() {
		scenarios["new-topic"], scenarios["forwarded-port"], scenarios["acl"] = grpcNewTopic, grpcForwardedPort, grpcACL
	}
	for _, language := range languages {
		t.Run(string(language), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
			defer cancel()
			peer, err := grpcpeer.Start(ctx, language, t.TempDir())
			require.NoError(t, err)
			defer peer.Close()
			var running sync.WaitGroup
			for name, scenario := range scenarios {
				running.Go(func() {
					t.Run(name, func(t *testing.T) {
						scenario(grpcScene{t, bed, peer, language, grpcpeer.Command{Endpoint: bed.GRPC, Filter: "*"}})
					})
				})
			}
			running.Wait()
		})
	}
}

type grpcMessage = grpcpeer.Message

// grpcScene is a value, and its methods return changed copies: with a topic, or standing for a client that has started.
type grpcScene struct {
	t        *testing.T
	bed      *testbed.Bed
	peer     *grpcpeer.Peer
	language grpcpeer.Language
	grpcpeer.Command
}

func (s grpcScene) on(queues int, messageType string, group admin.GroupConfig) grpcScene {
	s.Topic, s.Group = s.bed.Topic(s.t, queues, "message.type="+messageType), testbed.Name(s.t)
	require.NoError(s.t, s.admin().CreateGroup(s.bed.Context(s.t), s.Group, group))
	return s
}

func (s grpcScene) admin() *admin.Admin { return admin.New(s.bed.Client(s.t)) }
func (s grpcScene) remoting() ours      { return ours{Client: s.bed.Client(s.t), t: s.t, bed: s.bed} }

func (s grpcScene) try(op string) (grpcpeer.Report, error) {
	s.Op = op
	return s.peer.Call(s.bed.Context(s.t), s.Command)
}

func (s grpcScene) must(op string) grpcpeer.Report {
	s.t.Helper()
	report, err := s.try(op)
	require.NoError(s.t, err)
	return report
}

func (s grpcScene) start(kind string) grpcScene {
	s.t.Helper()
	s.Client = rand.Text()
	s.must(kind)
	return s
}

func (s grpcScene) send(m grpcMessage) grpcpeer.Report {
	s.t.Helper()
	s.Message = m
	return s.must("send")
}

func (s grpcScene) sendBodies(group string, bodies ...string) {
	for _, body := range bodies {
		s.send(grpcMessage{Body: body, Group: group})
	}
}

// receive returns n messages or more, hidden for so many seconds.
func (s grpcScene) receive(n, seconds int) (got []grpcMessage) {
	s.t.Helper()
	var err error
	s.Seconds = seconds
	arrived := s.bed.Await(func() bool {
		var report grpcpeer.Report
		if report, err = s.try("receive"); !s.bed.IsApache() { // Apache's proxy fails a receive that overtakes the Settings.
			require.NoError(s.t, err)
		}
		got = append(got, report.Messages...)
		return len(got) >= n
	})
	require.True(s.t, arrived, "got %.60q; the last error: %v", grpcBodies(got), err)
	return got
}

func (s grpcScene) settle(op string, m grpcMessage, seconds int) {
	s.t.Helper()
	s.Message, s.Seconds = grpcMessage{ID: m.ID}, seconds
	s.must(op)
}

func (s grpcScene) handled(n int) (got []grpcMessage) {
	s.t.Helper()
	arrived := s.bed.Await(func() bool {
		got = s.must("handled").Messages
		return len(got) >= n
	})
	require.True(s.t, arrived, "handled %.60q", grpcBodies(got))
	return got
}

func (s grpcScene) deadLetter() grpcMessage {
	s.t.Helper()
	s.Topic, s.Group = "%DLQ%"+s.Group, s.bed.Group(s.t)
	s.bed.Eventually(s.t, "a dead letter", func() bool { return s.bed.HasRoute(s.t, s.Topic) })
	return s.start("simple").receive(1, 600)[0]
}

func grpcBodies(messages []grpcMessage) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

func grpcPlain(s grpcScene) {
	s = s.on(4, "NORMAL", admin.GroupConfig{})
	sent := grpcMessage{Topic: s.Topic, Body: "héllo", Tag: "标签", Keys: []string{"k1", "k2"}, Properties: map[string]string{"region": "eu"}, Attempt: 1}
	sent.ID = s.start("producer").send(sent).MessageID
	c := s.start("simple")
	got := c.receive(1, 600)[0]
	slices.Sort(got.Keys)
	require.Equal(s.t, sent, got)
	c.settle("ack", got, 0)

	pop, err := consumer.NewPop(s.bed.Client(s.t), s.bed.Group(s.t), consumer.WithStart(consumer.FromFirst()))
	require.NoError(s.t, err)
	direct, err := pop.Receive(s.bed.Context(s.t), s.Topic, rocketmq.All(), 1)
	require.NoError(s.t, err)
	d := direct[0]
	slices.Sort(d.Keys)
	require.Equal(s.t, sent, grpcMessage{ID: d.ID, Topic: d.Topic, Body: string(d.Body), Tag: d.Tag, Keys: d.Keys, Properties: d.Properties, Attempt: d.Attempt})
	if s.bed.IsApache() { // Its proxy tells the brokers of no member.
		return
	}
	operator := s.admin()
	awaitMembers := func(n int) {
		s.bed.Eventually(s.t, fmt.Sprint(n, " members"), func() bool {
			members, _ := operator.Members(s.bed.Context(s.t), s.Group)
			return len(members.Connections) == n
		})
	}
	awaitMembers(1)
	c.must("close")
	awaitMembers(0)
}

func grpcFilters(s grpcScene) {
	s = s.on(1, "NORMAL", admin.GroupConfig{})
	p := s.start("producer")
	for i, tag := range []string{"BB", "Aa", "other", "last"} { // The first two have one hash.
		p.send(grpcMessage{Body: tag, Tag: tag, Properties: map[string]string{"n": fmt.Sprint(i)}})
	}
	s.Filter = "Aa||last"
	assert.Equal(s.t, []string{"Aa", "last"}, grpcBodies(s.start("simple").receive(2, 600)))
	s.Group, s.Filter, s.SQL = s.bed.Group(s.t), "n > 1", true
	assert.Equal(s.t, []string{"other", "last"}, grpcBodies(s.start("simple").receive(2, 600)))
}

// Go's Ack reports no failure, so only the absence of a redelivery proves it.
func grpcRedelivery(s grpcScene) {
	s = s.on(1, "NORMAL", admin.GroupConfig{})
	s.start("producer").sendBodies("", "acknowledged", "forgotten")
	c := s.start("simple")
	c.settle("ack", c.receive(2, 8)[0], 0)
	for attempt := 2; attempt <= 3; attempt++ {
		got := c.receive(1, 1)
		require.Equal(s.t, []any{[]string{"forgotten"}, s.Topic, attempt}, []any{grpcBodies(got), got[0].Topic, got[0].Attempt})
	}
}

func grpcInvisibleTime(s grpcScene) {
	s = s.on(1, "NORMAL", admin.GroupConfig{})
	p, c := s.start("producer"), s.start("simple")
	p.sendBodies("", "extended")
	c.settle("change", c.receive(1, 8)[0], 600)
	p.sendBodies("", "shortened")
	c.settle("change", c.receive(1, 600)[0], 10)
	require.Equal(s.t, []string{"shortened"}, grpcBodies(c.receive(1, 600)))
}

func grpcFIFO(s grpcScene) {
	s = s.on(4, "FIFO", admin.GroupConfig{Ordered: true})
	p, keys, bodies := s.start("producer"), []string{"a", "b", "c"}, strings.Fields("0 1 2 3 4 5 6 7")
	c := s.start("push")
	for _, key := range keys {
		p.sendBodies(key, bodies...)
	}
	byKey := map[string][]string{}
	for _, m := range c.handled(len(keys) * len(bodies)) {
		byKey[m.Group] = append(byKey[m.Group], m.Body)
	}
	require.Equal(s.t, map[string][]string{"a": bodies, "b": bodies, "c": bodies}, byKey)
}

func grpcDelay(s grpcScene) {
	s = s.on(1, "DELAY", admin.GroupConfig{})
	p, c := s.start("producer"), s.start("simple")
	p.DeliverAt = time.Now().Unix() + 9
	recalled := p.send(grpcMessage{Body: "recalled"})
	p.RecallHandle = recalled.RecallHandle
	require.Equal(s.t, recalled.MessageID, p.must("recall").MessageID)
	p.DeliverAt++
	p.sendBodies("", "delayed")
	require.Equal(s.t, []string{"delayed"}, grpcBodies(c.receive(1, 600)))
	require.WithinRange(s.t, time.Now(), time.Unix(p.DeliverAt, 0).Add(-100*time.Millisecond), time.Now()) // Apache's timers here have steps of 100 ms.
}

func grpcTransactions(s grpcScene) {
	s = s.on(1, "TRANSACTION", admin.GroupConfig{})
	p, c := s.start("producer"), s.start("simple")
	for _, p.Transaction = range []string{"rollback", "commit", "open"} {
		p.sendBodies("", p.Transaction)
	}
	got := map[string]bool{} // Apache can deliver a commit twice.
	for !got["commit"] || !got["open"] {
		for _, m := range c.receive(1, 600) {
			got[m.Body] = true
		}
	}
	require.NotContains(s.t, got, "rollback")
}

func grpcLargeBody(s grpcScene) {
	if s.bed.IsApache() && s.language == grpcpeer.Node {
		s.t.Skip("Node takes 4 MiB with the properties, and the proxy does not compress")
	}
	s = s.on(1, "NORMAL", admin.GroupConfig{})
	body := strings.Repeat("0123456789abcdef", 4<<20/16)
	s.start("producer").sendBodies("", body)
	require.True(s.t, body == s.start("simple").receive(1, 600)[0].Body)
}

func grpcCompressed(s grpcScene) {
	if s.bed.IsApache() && s.language == grpcpeer.Node {
		s.t.Skip("the proxy passes zlib on, and Node reads only gzip")
	}
	s = s.on(1, "NORMAL", admin.GroupConfig{})
	o, body, codecs := s.remoting(), strings.Repeat("compressible ", 10_000), []producer.Compression{producer.Zlib}
	if !s.bed.IsApache() {
		codecs = append(codecs, producer.LZ4, producer.Zstd)
	}
	for _, codec := range codecs {
		o.send(o.producer(producer.WithCompression(codec, 0)), rocketmq.Message{Topic: s.Topic, Body: []byte(body)})
	}
	for _, m := range s.start("push").handled(len(codecs)) {
		require.True(s.t, body == m.Body)
	}
}

func grpcPushDeadLetter(s grpcScene) {
	s = s.on(1, "NORMAL", admin.GroupConfig{MaxRetries: 1})
	s.start("producer").sendBodies("", "poison", "good")
	c := s.start("push")
	require.Equal(s.t, "poison", s.deadLetter().Body)
	require.ElementsMatch(s.t, []string{"poison", "poison", "good"}, grpcBodies(c.handled(3)))
}

func grpcFIFODeadLetter(s grpcScene) {
	s = s.on(1, "FIFO", admin.GroupConfig{MaxRetries: 1, Ordered: true})
	p := s.start("producer")
	p.sendBodies("key", "first", "poison")
	c := s.start("push")
	c.handled(2)
	p.sendBodies("key", "last") // Go's client would let it overtake the retry if they came in one pop.
	require.Equal(s.t, "poison", s.deadLetter().Body)
	want := []string{"first", "poison", "poison", "last"}
	if s.language == grpcpeer.Node { // It retries no FIFO message, on any server.
		want = slices.Compact(want)
	}
	require.Equal(s.t, want, grpcBodies(c.handled(len(want))))
}

func grpcNewTopic(s grpcScene) {
	s.Topic, s.Group = testbed.Name(s.t), testbed.Name(s.t)
	c, p := s.start("push"), s.start("producer")
	p.sendBodies("", "plain")
	p.sendBodies("key", "keyed")
	p.Transaction = "commit"
	p.sendBodies("", "committed")
	require.ElementsMatch(s.t, []string{"plain", "keyed", "committed"}, grpcBodies(c.handled(3)))
}

func grpcForwardedPort(s grpcScene) {
	forwarder, err := proxy.Start(s.Endpoint)
	require.NoError(s.t, err)
	stop := sync.OnceFunc(forwarder.Close)
	defer stop()
	s = s.on(1, "NORMAL", admin.GroupConfig{})
	s.Endpoint, s.Message = forwarder.Addr(), grpcMessage{Body: "forwarded"}
	p := s.start("producer")
	p.must("send")
	require.Equal(s.t, []string{"forwarded"}, grpcBodies(s.start("simple").receive(1, 600)))
	stop()
	_, err = p.try("send")
	require.Error(s.t, err, "the client has gone round the forwarded port")
}

func grpcACL(s grpcScene) {
	account := rmqtest.Account{AccessKey: "application", SecretKey: "app-secret", Publish: []string{"open"}, Subscribe: []string{"open", "closed"}, Groups: []string{"billing"}}
	s.Endpoint, s.AccessKey, s.SecretKey = rmqtest.Start(s.t, rmqtest.WithACL(account)).GRPC(), account.AccessKey, account.SecretKey
	s.Topic, s.Group, s.Message = "open", "billing", grpcMessage{Body: "signed"}
	s.start("producer").must("send")
	require.Equal(s.t, []string{"signed"}, grpcBodies(s.start("simple").receive(1, 600)))
	s.Topic = "closed"
	_, err := s.start("producer").try("send")
	require.ErrorContains(s.t, err, "it needs PUB")
}
