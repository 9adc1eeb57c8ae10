package broker

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// patience is how long a test waits for what should take milliseconds.
const patience = 30 * time.Second

// rig is a broker on a memory file system, and a first client of it.
type rig struct {
	*peer
	broker *Broker
	cfg    Config
	env    Environment
	disk   *memfs.Mem
}

// newRig applies each of settings, written as "key=value", and then each of edits.
func newRig(t testing.TB, settings string, edits ...func(*rig)) *rig {
	t.Helper()
	r := &rig{peer: &peer{t: t}, cfg: DefaultConfig(), disk: memfs.NewMem()}
	r.cfg.ListenPort, r.cfg.StoreDirs, r.env.FS = 0, []string{"/data"}, r.disk
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		require.NoError(t, r.cfg.Set(key, value), key)
	}
	for _, edit := range edits {
		edit(r)
	}
	r.start()
	return r
}

// start also serves to start a stopped broker again, on the same data and a new port.
func (r *rig) start() {
	r.t.Helper()
	b, err := Start(r.t.Context(), r.cfg, r.env)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = b.Close() }) // tests that break the disk make it fail
	r.broker = b
	r.peer = r.dial()
}

func (r *rig) dial() *peer { return dial(r.t, r.broker.server.Addr().String()) }

func (r *rig) awaitParked(n int) {
	r.t.Helper()
	eventually(r.t, func() bool { return r.broker.parked.Len() == n })
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func startNameServer(t testing.TB, addr string) *namesrv.NameServer {
	t.Helper()
	ln, err := listener.Listen(addr)
	require.NoError(t, err)
	ns, err := namesrv.Start(ln, namesrv.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { ns.Close() })
	return ns
}

// peer is one connection that speaks the wire protocol.
type peer struct {
	t    testing.TB
	conn *remoting.Conn
	// asked receives the server's requests. Each that is not oneway takes its response from answers.
	asked, answers chan *remoting.Command
}

func dial(t testing.TB, addr string) *peer {
	t.Helper()
	p := &peer{t: t, asked: make(chan *remoting.Command, 100), answers: make(chan *remoting.Command, 100)}
	var err error
	p.conn, err = remoting.Dial(t.Context(), addr, remoting.Config{
		Handle: func(ctx context.Context, _ *remoting.Conn, request *remoting.Command) *remoting.Command {
			p.asked <- request.Clone()
			if request.IsOneway() {
				return nil
			}
			select {
			case answer := <-p.answers:
				return answer
			case <-ctx.Done():
				return nil
			}
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { p.conn.Close() })
	return p
}

// begin sends a request without waiting. A failure of the connection arrives as a response with code -1.
func (p *peer) begin(request *remoting.Command) <-chan *remoting.Command {
	p.t.Helper()
	response := make(chan *remoting.Command, 1)
	require.NoError(p.t, p.conn.Go(p.t.Context(), request, patience, func(cmd *remoting.Command, err error) {
		if err != nil {
			cmd = protocol.Refusal(-1, "%v", err)
		}
		response <- cmd.Clone()
	}))
	return response
}

func (p *peer) expect(code int32, request *remoting.Command) *remoting.Command {
	p.t.Helper()
	response := receive(p.t, p.begin(request))
	require.Equal(p.t, code, response.Code, "request %d: %s", request.Code, response.Remark)
	return response
}

func (p *peer) ok(code int32, header protocol.Header) *remoting.Command {
	p.t.Helper()
	return p.expect(protocol.Success, protocol.NewRequest(code, header, nil))
}

// refused checks the code, and that the remark names the cause.
func (p *peer) refused(code int32, cause string, request *remoting.Command) {
	p.t.Helper()
	require.Contains(p.t, p.expect(code, request).Remark, cause)
}

// nextAsked skips the server's requests of other codes.
func (p *peer) nextAsked(code int32) *remoting.Command {
	p.t.Helper()
	for {
		if request := receive(p.t, p.asked); request.Code == code {
			return request
		}
	}
}

func bodyRequest[T any](code int32, body T) *remoting.Command {
	return protocol.NewRequest(code, nil, protocol.EncodeBody(body))
}

func bodyOf[T any](t testing.TB, cmd *remoting.Command) (body T) {
	t.Helper()
	require.NoError(t, protocol.DecodeBody(cmd.Body, &body))
	return body
}

func topicRequest(name string, read, write, perm int32) *remoting.Command {
	return protocol.NewRequest(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{Topic: name, ReadQueues: read, WriteQueues: write, Perm: perm}, nil)
}

func (p *peer) createTopic(name string, queues int32) {
	p.t.Helper()
	p.expect(protocol.Success, topicRequest(name, queues, queues, readWrite))
}

func encodeProperties(pairs ...string) (properties []byte) {
	for i := 0; i < len(pairs); i += 2 {
		properties = protocol.AppendProperty(properties, pairs[i], pairs[i+1])
	}
	return properties
}

func sendHeader(topic string, queue int32, properties ...string) *protocol.SendRequest {
	return &protocol.SendRequest{
		ProducerGroup: []byte("producers"), Topic: []byte(topic), QueueID: queue, DefaultTopic: []byte(protocol.TemplateTopic),
		DefaultTopicQueues: 4, Properties: encodeProperties(properties...), MaxReconsumeTimes: protocol.Absent,
	}
}

func sendWith(h *protocol.SendRequest, body string) *remoting.Command {
	request := protocol.NewRequest(protocol.ReqSendV2, nil, []byte(body))
	h.Encode(&request.Fields)
	return request
}

func sendRequest(topic string, queue int32, body string, properties ...string) *remoting.Command {
	return sendWith(sendHeader(topic, queue, properties...), body)
}

func (p *peer) sent(request *remoting.Command) (result protocol.SendResponse) {
	p.t.Helper()
	require.NoError(p.t, result.Decode(&p.expect(protocol.Success, request).Fields))
	return result
}

func (p *peer) send(topic string, queue int32, body string, properties ...string) protocol.SendResponse {
	p.t.Helper()
	return p.sent(sendRequest(topic, queue, body, properties...))
}

// pullHeader asks for everything from an offset on, for the group "g", without waiting.
func pullHeader(topic string, queue int32, offset int64) *protocol.PullRequest {
	return &protocol.PullRequest{
		Group: "g", Topic: topic, QueueID: queue, Offset: offset, MaxMessages: 1000,
		SysFlag: protocol.PullFlagExpression, Expression: protocol.AllTags,
	}
}

func held(h *protocol.PullRequest, hold time.Duration) *protocol.PullRequest {
	h.SysFlag, h.HoldMillis = h.SysFlag|protocol.PullFlagHold, hold.Milliseconds()
	return h
}

func pullRequest(h *protocol.PullRequest) *remoting.Command {
	return protocol.NewRequest(protocol.ReqPull, h, nil)
}

// pulled is a pull's outcome, in a form to compare.
type pulled struct {
	code   int32
	next   int64
	bodies string // joined by spaces
}

func pulledFrom(t testing.TB, response *remoting.Command) pulled {
	t.Helper()
	var h protocol.PullResponse
	require.NoError(t, protocol.DecodeHeader(response, &h), "code %d: %s", response.Code, response.Remark)
	return pulled{response.Code, h.NextOffset, bodiesOf(t, response)}
}

func (p *peer) pull(h *protocol.PullRequest) pulled {
	p.t.Helper()
	return pulledFrom(p.t, receive(p.t, p.begin(pullRequest(h))))
}

func (p *peer) records(topic string, queue int32) []protocol.Record {
	p.t.Helper()
	return recordsOf(p.t, p.ok(protocol.ReqPull, held(pullHeader(topic, queue, 0), patience)))
}

func recordsOf(t testing.TB, cmd *remoting.Command) (records []protocol.Record) {
	t.Helper()
	for rest := cmd.Body; len(rest) > 0; {
		var record protocol.Record
		var err error
		rest, err = record.Decode(rest)
		require.NoError(t, err)
		records = append(records, record)
	}
	return records
}

func bodiesOf(t testing.TB, cmd *remoting.Command) string {
	t.Helper()
	var bodies []string
	for _, record := range recordsOf(t, cmd) {
		bodies = append(bodies, string(record.Body))
	}
	return strings.Join(bodies, " ")
}

func propertyOf(record protocol.Record, name string) string {
	return string(protocol.Property(record.Properties, name))
}

func commitRequest(group, topic string, queue int32, offset int64) *remoting.Command {
	return protocol.NewRequest(protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: group, Topic: topic, QueueID: queue, Offset: offset}, nil)
}

func (p *peer) commit(group, topic string, queue int32, offset int64) {
	p.t.Helper()
	p.expect(protocol.Success, commitRequest(group, topic, queue, offset))
}

func (p *peer) offset(code int32, header protocol.Header) int64 {
	p.t.Helper()
	var h protocol.OffsetResponse
	require.NoError(p.t, protocol.DecodeHeader(p.ok(code, header), &h))
	return h.Offset
}

// committed returns -1 if the group has no offset.
func (p *peer) committed(group, topic string, queue int32) int64 {
	p.t.Helper()
	h := &protocol.QueryOffsetRequest{Group: group, Topic: topic, QueueID: queue, OnlyStored: true}
	if receive(p.t, p.begin(protocol.NewRequest(protocol.ReqQueryOffset, h, nil))).Code == protocol.QueryNotFound {
		return -1
	}
	return p.offset(protocol.ReqQueryOffset, h)
}

func (p *peer) maxOffset(topic string, queue int32) int64 {
	p.t.Helper()
	return p.offset(protocol.ReqMaxOffset, &protocol.QueueRequest{Topic: topic, QueueID: queue})
}

func consumerData(group string, subscriptions ...protocol.Subscription) protocol.ConsumerData {
	return protocol.ConsumerData{
		Group: group, ConsumeType: protocol.ConsumeTypePush, Model: protocol.ModelClustering, From: protocol.FromFirstOffset,
		Subscriptions: subscriptions,
	}
}

func tagged(topic, tags string, version int64) protocol.Subscription {
	return protocol.NewSubscription(topic, protocol.ExpressionTag, tags, version)
}

// join sends a heartbeat, which also makes the client a producer of the group "producers".
func (p *peer) join(clientID string, consumers ...protocol.ConsumerData) {
	p.t.Helper()
	p.expect(protocol.Success, bodyRequest(protocol.ReqHeartbeat, protocol.Heartbeat{
		ClientID: clientID, Producers: []protocol.ProducerData{{Group: "producers"}}, Consumers: consumers,
	}))
}

func configRequest(text string) *remoting.Command {
	return protocol.NewRequest(protocol.ReqUpdateBrokerConfig, nil, []byte(text))
}
