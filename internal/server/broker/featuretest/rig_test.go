package featuretest

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	patience = 30 * time.Second
	topic    = "orders"
	group    = "billing"
)

// rig is a broker whose clock the test advances, with one connection to it. The topic "orders" has four queues.
type rig struct {
	t      testing.TB
	config broker.Config
	clock  *clock.Adjustable
	disk   vfs.FS // nil for real files
	broker *broker.Broker
	conn   *remoting.Conn
	// checks receives the transaction checks that reach conn.
	checks chan *remoting.Command
}

func newRig(t testing.TB, options ...func(*broker.Config)) *rig { return newRigOn(t, nil, options...) }

func newRigOn(t testing.TB, disk vfs.FS, options ...func(*broker.Config)) *rig {
	r := newBareRig(t, disk, options...)
	r.createTopic(topic, 4, "")
	return r
}

// newBareRig creates no topic.
func newBareRig(t testing.TB, disk vfs.FS, options ...func(*broker.Config)) *rig {
	r := &rig{t: t, disk: disk, config: broker.DefaultConfig(), clock: new(clock.Adjustable), checks: make(chan *remoting.Command, 1024)}
	r.config.ListenPort, r.config.StoreDirs, r.config.MinFreeDiskBytes = 0, []string{t.TempDir()}, 1
	for _, option := range options {
		option(&r.config)
	}
	r.start()
	t.Cleanup(func() { r.broker.Crash() })
	return r
}

func syncFlush(c *broker.Config) { c.Flush = broker.SyncFlush }

func smallLog(c *broker.Config) { c.CommitLogFileSize, c.RetentionBytes = 64<<10, 256<<10 }

func (r *rig) start() {
	r.t.Helper()
	var err error
	r.broker, err = broker.Start(r.t.Context(), r.config, broker.Environment{Clock: r.clock, FS: r.disk})
	require.NoError(r.t, err)
	r.conn = r.dial()
}

func (r *rig) dial() *remoting.Conn {
	r.t.Helper()
	conn, err := remoting.Dial(r.t.Context(), r.broker.Addr(), remoting.Config{
		Handle: func(_ context.Context, _ *remoting.Conn, request *remoting.Command) *remoting.Command {
			if request.Code == protocol.ReqCheckTransaction {
				r.checks <- request.Clone()
			}
			return nil
		},
	})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// crash restarts the broker as after kill -9, so that it replays its log.
func (r *rig) crash() {
	r.t.Helper()
	r.broker.Crash()
	r.start()
}

// expireLog fills a small log until retention has deleted everything written so far, then crashes the broker, which
// must recover from its snapshots and the messages that were carried forward.
func (r *rig) expireLog() {
	r.t.Helper()
	segments := func() []string {
		files, err := filepath.Glob(filepath.Join(r.config.StoreDirs[0], "commitlog", "*.log"))
		require.NoError(r.t, err)
		return files
	}
	before := segments()
	newest := before[len(before)-1]
	r.createTopic("filler", 1, "")
	for range 16 {
		r.send(message{topic: "filler", body: strings.Repeat("x", 32<<10)})
	}
	r.await("the old segments to go", func() bool { return segments()[0] > newest })
	r.crash()
}

// interruptions runs a test once for each thing that a feature's state must survive.
func interruptions(t *testing.T, test func(t *testing.T, r *rig, interrupt func())) {
	t.Parallel()
	for name, interrupt := range map[string]func(*rig){
		"nothing":   func(*rig) {},
		"crash":     (*rig).crash,
		"retention": (*rig).expireLog,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, smallLog)
			test(t, r, func() { interrupt(r) })
		})
	}
}

func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// begin sends a request and returns the function that waits for its response.
func (r *rig) begin(request *remoting.Command) func() *remoting.Command {
	r.t.Helper()
	var response *remoting.Command
	done := make(chan error, 1)
	require.NoError(r.t, r.conn.Go(r.t.Context(), request, patience, func(got *remoting.Command, err error) {
		if err == nil {
			response = got.Clone()
		}
		done <- err
	}))
	return func() *remoting.Command {
		r.t.Helper()
		require.NoError(r.t, <-done)
		return response
	}
}

func (r *rig) expect(code int32, request *remoting.Command) *remoting.Command {
	r.t.Helper()
	response := r.begin(request)()
	require.Equal(r.t, code, response.Code, response.Remark)
	return response
}

func (r *rig) ok(code int32, header protocol.Header, body []byte) *remoting.Command {
	r.t.Helper()
	return r.expect(protocol.Success, protocol.NewRequest(code, header, body))
}

func (r *rig) createTopic(name string, queues int32, attributes string) {
	r.t.Helper()
	r.ok(protocol.ReqCreateTopic, &protocol.CreateTopicRequest{
		Topic: name, DefaultTopic: protocol.TemplateTopic, ReadQueues: queues, WriteQueues: queues, Perm: 6,
		FilterType: "SINGLE_TAG", Attributes: attributes,
	}, nil)
}

func (r *rig) recreateTopic() {
	r.t.Helper()
	r.ok(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: topic}, nil)
	r.createTopic(topic, 4, "")
}

// message is a send. It goes to "orders" unless it names another topic.
type message struct {
	topic, body, token string
	queue              int32
	properties         []string // names and values
	batch              []string // bodies
}

func (m message) request() *remoting.Command {
	header := protocol.SendRequest{
		ProducerGroup: []byte(group), Topic: []byte(topic), QueueID: m.queue, BornTime: time.Now().UnixMilli(),
		MaxReconsumeTimes: protocol.Absent, IdempotencyToken: []byte(m.token), Batch: m.batch != nil,
		Properties: protocol.AppendProperty(nil, protocol.PropUniqueKey, "id-"+m.body[:min(len(m.body), 20)]),
	}
	if m.topic != "" {
		header.Topic = []byte(m.topic)
	}
	for i := 0; i < len(m.properties); i += 2 {
		header.Properties = protocol.AppendProperty(header.Properties, m.properties[i], m.properties[i+1])
	}
	request := &remoting.Command{Code: protocol.ReqSendV2, Body: []byte(m.body)}
	for _, body := range m.batch {
		request.Body = (&protocol.BatchItem{Body: []byte(body)}).Append(request.Body)
	}
	header.Encode(&request.Fields)
	return request
}

func (r *rig) send(m message) protocol.SendResponse {
	r.t.Helper()
	return r.sent(r.begin(m.request())())
}

func (r *rig) sent(response *remoting.Command) (header protocol.SendResponse) {
	r.t.Helper()
	require.Equal(r.t, protocol.Success, response.Code, response.Remark)
	require.NoError(r.t, header.Decode(&response.Fields))
	return header
}

func (r *rig) logOffset(sent protocol.SendResponse) int64 {
	r.t.Helper()
	_, offset, err := protocol.ParseOffsetID(string(sent.OffsetIDs))
	require.NoError(r.t, err)
	return offset
}

// read returns all that a queue holds.
func (r *rig) read(topic string, queue int32) (records []protocol.Record) {
	r.t.Helper()
	for offset := r.offset(protocol.ReqMinOffset, &protocol.QueueRequest{Topic: topic, QueueID: queue}); ; {
		response := r.begin(protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{
			Group: "reader", Topic: topic, QueueID: queue, Offset: offset, MaxMessages: 1024,
			SysFlag: protocol.PullFlagExpression, Expression: "*", ExpressionType: "TAG",
		}, nil))()
		if response.Code == protocol.PullNotFound {
			return records
		}
		require.Equal(r.t, protocol.Success, response.Code, response.Remark)
		records = append(records, r.decode(response.Body)...)
		offset = records[len(records)-1].QueueOffset + 1
	}
}

func (r *rig) offset(code int32, header protocol.Header) int64 {
	r.t.Helper()
	var response protocol.OffsetResponse
	require.NoError(r.t, protocol.DecodeHeader(r.ok(code, header, nil), &response))
	return response.Offset
}

func (r *rig) decode(data []byte) (records []protocol.Record) {
	r.t.Helper()
	for len(data) > 0 {
		var record protocol.Record
		var err error
		data, err = record.Decode(data)
		require.NoError(r.t, err)
		records = append(records, record)
	}
	return records
}

// holds waits until a queue has as many messages as there are bodies, and checks them.
func (r *rig) holds(topic string, queue int32, bodies ...string) (records []protocol.Record) {
	r.t.Helper()
	r.await("messages in "+topic, func() bool {
		records = r.read(topic, queue)
		return len(records) >= len(bodies)
	})
	var got []string
	for _, record := range records {
		got = append(got, string(record.Body))
	}
	require.Equal(r.t, bodies, got)
	return records
}

func property(record protocol.Record, name string) string {
	return string(protocol.Property(record.Properties, name))
}
