package gateway_test

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const patience = 30 * time.Second

func gzipped(body []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(body)
	_ = w.Close()
	return out.Bytes()
}

func TestAGzippedMessageReachesBothProtocolsWhole(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t)
	c, m := newCaller(t, cluster), message("")
	m.Body, m.UserProperties = gzipped([]byte("inflated")), map[string]string{"region": "eu"}
	sent := m.SystemProperties
	sent.BodyEncoding, sent.Tag, sent.Keys, sent.BornHost, sent.TraceContext = rmqpb.Encoding_GZIP, proto.String("paid"), []string{"a", "b"}, "web-1", proto.String("00-trace")
	require.Equal(t, rmqpb.Code_OK, c.send(m).Status.Code)

	stored := cluster.WaitForMessages("orders", 1)[0]
	require.Equal(t, sent.MessageId, stored.ID)
	require.Equal(t, rocketmq.Message{Topic: "orders", Tag: "paid", Keys: sent.Keys, Properties: m.UserProperties, Body: []byte("inflated")}, stored.Message)
	got := c.receiveOne(receiveRequest(patience))
	system := got.SystemProperties
	require.Equal(t, []any{"inflated", rmqpb.Encoding_IDENTITY, "web-1", "00-trace", m.UserProperties, fmt.Sprintf("%X", md5.Sum(got.Body))},
		[]any{string(got.Body), system.BodyEncoding, system.BornHost, system.GetTraceContext(), got.UserProperties, system.BodyDigest.Checksum})
}

func TestABodyThatInflatesPastTheLimitArrivesGzipped(t *testing.T) {
	t.Parallel()
	cluster, body := rmqtest.Start(t), bytes.Repeat([]byte("large "), 1<<20)
	p, err := producer.New(cluster.Client(), producer.WithCompression(producer.Zstd, 0), producer.WithMaxBodySize(len(body)))
	require.NoError(t, err)
	_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: body})
	require.NoError(t, err)
	got := newCaller(t, cluster).receiveOne(receiveRequest(patience))
	require.Equal(t, rmqpb.Encoding_GZIP, got.SystemProperties.BodyEncoding)
	r, err := gzip.NewReader(bytes.NewReader(got.Body))
	require.NoError(t, err)
	inflated, err := io.ReadAll(r)
	require.NoError(t, err)
	require.True(t, bytes.Equal(body, inflated))
}

func TestAPropertyThatIsNotUTF8DoesNotHoldUpAReceive(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	request := protocol.NewRequest(protocol.ReqSendV2, nil, []byte("x"))
	(&protocol.SendRequest{ProducerGroup: []byte("p"), Topic: []byte("orders"), Properties: protocol.AppendProperty(nil, "city", "K\xf6ln")}).Encode(&request.Fields)
	_, err := testbed.At(cluster.NameServer(), testbed.Bundled).Call(t, cluster.Broker(0).Addr(), request)
	require.NoError(t, err)
	require.Equal(t, "K\uFFFDln", newCaller(t, cluster).receiveOne(receiveRequest(patience)).UserProperties["city"])
}

func TestAKeyGetsTheSameQueueOverBothProtocols(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 3))
	for _, client := range []*rocketmq.Client{cluster.Client(), cluster.GRPCClient()} {
		p, err := producer.New(client)
		require.NoError(t, err)
		for i := range 20 {
			_, err := p.Send(t.Context(), &rocketmq.Message{Topic: "orders", ShardingKey: fmt.Sprint("customer-", i*7919), Body: []byte("x")})
			require.NoError(t, err)
		}
	}
	queues, used := map[string]rocketmq.Queue{}, map[rocketmq.Queue]bool{}
	for _, d := range cluster.WaitForMessages("orders", 40) {
		if other, seen := queues[d.ShardingKey]; seen {
			require.Equal(t, other, d.Queue, d.ShardingKey)
		}
		queues[d.ShardingKey], used[d.Queue] = d.Queue, true
	}
	require.Len(t, used, 6)
}

func TestBadSendsGetTheirCodesAndStoreNothing(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	require.NoError(t, admin.New(cluster.Client()).CreateTopic(t.Context(), "fifo", admin.TopicConfig{Attributes: map[string]string{"message.type": "FIFO"}}))
	c := newCaller(t, cluster)
	type fields = *rmqpb.SystemProperties
	for code, spoil := range map[rmqpb.Code]func(*rmqpb.Message, fields){
		rmqpb.Code_ILLEGAL_TOPIC:                       func(m *rmqpb.Message, _ fields) { m.Topic = nil },
		rmqpb.Code_ILLEGAL_MESSAGE_ID:                  func(m *rmqpb.Message, _ fields) { m.SystemProperties = nil },
		rmqpb.Code_ILLEGAL_MESSAGE_TAG:                 func(_ *rmqpb.Message, s fields) { s.Tag = proto.String("a||b") },
		rmqpb.Code_ILLEGAL_MESSAGE_KEY:                 func(_ *rmqpb.Message, s fields) { s.Keys = []string{"a\x02TAGS\x01b"} },
		rmqpb.Code_ILLEGAL_MESSAGE_GROUP:               func(_ *rmqpb.Message, s fields) { s.MessageGroup = proto.String("\x01") },
		rmqpb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY:        func(m *rmqpb.Message, _ fields) { m.UserProperties = map[string]string{"REAL_TOPIC": "other"} },
		rmqpb.Code_ILLEGAL_DELIVERY_TIME:               func(_ *rmqpb.Message, s fields) { s.DeliveryTimestamp = timestamppb.New(time.Now().AddDate(1, 0, 0)) },
		rmqpb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE: func(m *rmqpb.Message, _ fields) { m.Topic = &rmqpb.Resource{Name: "fifo"} },
		rmqpb.Code_MESSAGE_CORRUPTED:                   func(_ *rmqpb.Message, s fields) { s.BodyEncoding = rmqpb.Encoding_GZIP },
		rmqpb.Code_MESSAGE_BODY_EMPTY:                  func(m *rmqpb.Message, _ fields) { m.Body = nil },
		rmqpb.Code_MESSAGE_BODY_TOO_LARGE: func(m *rmqpb.Message, s fields) {
			m.Body, s.BodyEncoding = gzipped(make([]byte, 4<<20+1)), rmqpb.Encoding_GZIP
		},
		rmqpb.Code_MESSAGE_PROPERTIES_TOO_LARGE: func(m *rmqpb.Message, _ fields) {
			m.UserProperties = map[string]string{"a": strings.Repeat("x", 32<<10)}
		},
		rmqpb.Code_UNSUPPORTED: func(_ *rmqpb.Message, s fields) { s.LiteTopic = proto.String("lite") },
	} {
		m := message("x")
		spoil(m, m.SystemProperties)
		status := c.send(m).Status
		assert.Equal(t, code, status.Code, status.Message)
	}
	elsewhere := message("x")
	elsewhere.Topic = &rmqpb.Resource{Name: "fifo"}
	assert.Equal(t, rmqpb.Code_MESSAGE_CORRUPTED, c.send(message("x"), elsewhere).Status.Code)
	assert.Equal(t, rmqpb.Code_MESSAGE_CORRUPTED, c.send().Status.Code)
	assert.Equal(t, rmqpb.Code_CLIENT_ID_REQUIRED, c.as("").send(message("x")).Status.Code)
	assert.Empty(t, append(cluster.Messages("orders"), cluster.Messages("fifo")...))
}

func TestTheMessagesOfOneRequestAreStoredInOrder(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t)
	entries := newCaller(t, cluster).send(message("0"), message("1"), message("2")).Entries
	for i, d := range cluster.WaitForMessages("orders", 3) {
		require.Equal(t, []any{fmt.Sprint(i), entries[i].MessageId, entries[i].Offset}, []any{string(d.Body), d.ID, d.Offset})
	}
}

func TestBadReceivesAndHandlesGetTheirCodes(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithSetting("autoCreateTopicEnable", "false"))
	c := newCaller(t, cluster)
	type request = *rmqpb.ReceiveMessageRequest
	for want, spoil := range map[rmqpb.Code]func(request){
		rmqpb.Code_MESSAGE_NOT_FOUND:      func(request) {},
		rmqpb.Code_BAD_REQUEST:            func(r request) { r.BatchSize = -1 },
		rmqpb.Code_ILLEGAL_CONSUMER_GROUP: func(r request) { r.Group = nil },
		rmqpb.Code_ILLEGAL_TOPIC:          func(r request) { r.MessageQueue = nil },
		rmqpb.Code_TOPIC_NOT_FOUND:        func(r request) { r.MessageQueue.Topic = &rmqpb.Resource{Name: "missing"} },
		rmqpb.Code_ILLEGAL_INVISIBLE_TIME: func(r request) { r.InvisibleDuration = durationpb.New(13 * time.Hour) },
		rmqpb.Code_ILLEGAL_FILTER_EXPRESSION: func(r request) {
			r.FilterExpression = &rmqpb.FilterExpression{Type: rmqpb.FilterType_SQL, Expression: "a >"}
		},
	} {
		r := receiveRequest(0)
		spoil(r)
		_, code := c.receive(r)
		assert.Equal(t, want, code)
	}
	cluster.Seed("orders", "late")
	handle := c.receiveOne(receiveRequest(patience)).SystemProperties.GetReceiptHandle()
	cluster.Advance(2 * time.Minute)
	for _, handle := range []string{"", "nonsense", "0 1 1 0 0 gone 0 0 0", handle} {
		assert.Equal(t, rmqpb.Code_INVALID_RECEIPT_HANDLE, c.ack(handle), handle)
	}
}

func TestARepeatedSendGoesToAnotherBroker(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 4))
		c := newCaller(t, cluster)
		full := cluster.Broker(0).On(rmqtest.Send).Refuse(protocol.ServiceNotAvailable)
		for range 8 {
			if c.send(message("x")).Status.Code != rmqpb.Code_OK {
				require.Equal(t, rmqpb.Code_OK, c.send(message("again")).Status.Code)
			}
		}
		full.Clear()
		time.Sleep(time.Minute)
		sends := cluster.Broker(0).On(rmqtest.Send).Count()
		for range 8 {
			c.send(message("x"))
		}
		require.Equal(t, 4, sends.Hits())
	})
}
