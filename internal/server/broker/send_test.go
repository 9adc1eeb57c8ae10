package broker

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func batchRequest(h *protocol.SendRequest, items ...protocol.BatchItem) *remoting.Command {
	var body []byte
	for _, item := range items {
		body = item.Append(body)
	}
	h.Batch = true
	request := sendWith(h, string(body))
	request.Code = protocol.ReqSendBatch
	return request
}

func logOffsetOf(t testing.TB, offsetID []byte) int64 {
	t.Helper()
	_, logOffset, err := protocol.ParseOffsetID(string(offsetID))
	require.NoError(t, err)
	return logOffset
}

func TestSendStoresWhatWasSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, "brokerClusterName=east")
	h := sendHeader("orders", 2, "UNIQ_KEY", "K1", "colour", "红", "CLUSTER", "west", "POP_CK", "stale")
	h.Flag, h.BornTime, h.SysFlag, h.ReconsumeTimes = 7, 1234, protocol.SysFlagCompressed|protocol.SysFlagZstd, 2
	sent := r.sent(sendWith(h, "body"))
	require.Equal(t, "K1", string(sent.TransactionID))
	require.Equal(t, protocol.DefaultRegion, string(sent.Region))

	// Long names in a JSON header, with no unique key and no final separator, as rocketmq-client-go and 4.9 may send.
	long := &remoting.Command{Code: protocol.ReqSend, Encoding: remoting.JSON, Body: []byte("second")}
	long.Fields.Add("topic", "orders")
	long.Fields.Add("queueId", "2")
	long.Fields.Add("properties", "TAGS\x01paid")
	second := r.sent(long)
	require.EqualValues(t, 2, second.QueueID)
	require.EqualValues(t, 1, second.QueueOffset)

	records := r.records("orders", 2)
	first := records[0]
	require.Equal(t, string(sent.OffsetIDs), first.OffsetID())
	require.Equal(t, r.broker.Addr(), first.StoreHost.String())
	require.Equal(t, r.conn.LocalAddr().String(), first.BornHost.String())
	require.Equal(t, []int64{7, 1234, int64(h.SysFlag), 2}, []int64{int64(first.Flag), first.BornTime, int64(first.SysFlag), int64(first.ReconsumeTimes)})
	require.Equal(t, encodeProperties("CLUSTER", "east", "MSG_REGION", "DefaultRegion", "TRACE_ON", "true", "UNIQ_KEY", "K1", "colour", "红"), first.Properties)
	require.Equal(t, "paid", propertyOf(records[1], protocol.PropTag))
	require.Len(t, second.TransactionID, 32)
	require.Equal(t, string(second.TransactionID), propertyOf(records[1], protocol.PropUniqueKey))
}

func TestBatchIsStoredMessageByMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "before")
	sent := r.sent(batchRequest(sendHeader("orders", 0, "UNIQ_KEY", "of the batch"),
		protocol.BatchItem{Flag: 1, Body: []byte("a"), Properties: encodeProperties("UNIQ_KEY", "A")},
		protocol.BatchItem{Flag: 2, Body: []byte("b"), Properties: encodeProperties("UNIQ_KEY", "B")}))
	records := r.records("orders", 0)[1:]
	require.EqualValues(t, 1, sent.QueueOffset)
	require.Equal(t, records[0].OffsetID()+","+records[1].OffsetID(), string(sent.OffsetIDs))
	require.Equal(t, "B", propertyOf(records[1], protocol.PropUniqueKey))
	require.EqualValues(t, 2, records[1].Flag)
	require.Equal(t, "b", string(records[1].Body))
}

func TestQueueChoice(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("jobs", 4)
	require.EqualValues(t, 2, r.send("jobs", 0, "x", protocol.PropPriority, "2").QueueID)
	require.EqualValues(t, 3, r.send("jobs", 0, "x", protocol.PropPriority, "9999999999").QueueID)
	require.EqualValues(t, 1, r.send("jobs", 1, "x", protocol.PropPriority, "-1").QueueID)
	require.EqualValues(t, 1, r.send("jobs", 1, "x", protocol.PropPriority, "3", protocol.PropShardingKey, "k").QueueID)
	require.EqualValues(t, 1, r.maxOffset("jobs", 3))

	var chosen []int32
	for range 4 {
		chosen = append(chosen, r.send("jobs", -1, "x").QueueID)
	}
	require.ElementsMatch(t, []int32{0, 1, 2, 3}, chosen)
}

func TestBadSendsStoreNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, "maxMessageSize=100000 maxTopics=2")
	r.createTopic("orders", 2)
	r.expect(protocol.Success, topicRequest("archive", 1, 1, protocol.PermRead))
	good, huge := protocol.BatchItem{Body: []byte("x")}, strings.Repeat("x", protocol.MaxPropertiesSize-10)
	truncated := batchRequest(sendHeader("orders", 0), good, good)
	truncated.Body = truncated.Body[:len(truncated.Body)-1]
	noTemplate := sendHeader("other", 0)
	noTemplate.DefaultTopic = []byte("orders")

	refusals := []struct {
		code    int32
		cause   string
		request *remoting.Command
	}{
		{protocol.MessageIllegal, "maxMessageSize", sendRequest("orders", 0, strings.Repeat("x", 100001))},
		{protocol.MessageIllegal, "properties", sendRequest("orders", 0, "x", "p", huge)},
		{protocol.InvalidParameter, "no queue 2", sendRequest("orders", 2, "x")},
		{protocol.InvalidParameter, "topic is missing", sendRequest("", 0, "x")},
		{protocol.InvalidParameter, "holds '.'", sendRequest("../etc", 0, "x")},
		{protocol.NoPermission, "not writable", sendRequest("archive", 0, "x")},
		{protocol.NoPermission, "only the broker", sendRequest(protocol.GivenUpHalfTopic, 0, "x")},
		{protocol.NoPermission, "maxTopics", sendRequest("third", 0, "x")},
		{protocol.TopicNotExist, "other", sendWith(noTemplate, "x")},
		{protocol.MessageIllegal, "empty", batchRequest(sendHeader("orders", 0))},
		{protocol.MessageIllegal, "delayed", batchRequest(sendHeader("orders", 0, protocol.PropTimerDelaySec, "5"), good)},
		{protocol.MessageIllegal, "message 2", truncated},
		{protocol.MessageIllegal, "message 2", batchRequest(sendHeader("orders", 0), good, protocol.BatchItem{Properties: encodeProperties("DELAY", "1")})},
		{protocol.MessageIllegal, "message 2", batchRequest(sendHeader("orders", 0), good, protocol.BatchItem{Properties: encodeProperties("p", huge)})},
	}
	for _, c := range refusals {
		r.refused(c.code, c.cause, c.request)
	}
	figures := r.broker.Snapshot()
	require.Zero(t, figures.Store.Messages)
	require.Zero(t, figures.In)
	require.EqualValues(t, len(refusals), figures.FailedSends)
}

func TestFailedWriteIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "kept")
	r.commit("g", "orders", 0, 0)
	r.disk.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpWrite {
			return errors.New("cable pulled")
		}
		return nil
	})
	r.refused(protocol.ServiceNotAvailable, "cable pulled", sendRequest("orders", 0, "lost"))
	r.refused(protocol.ServiceNotAvailable, "cable pulled", commitRequest("g", "orders", 0, 1))
	r.refused(protocol.ServiceNotAvailable, "cable pulled", topicRequest("other", 1, 1, readWrite))
	require.Equal(t, pulled{protocol.Success, 1, "kept"}, r.pull(pullHeader("orders", 0, 0)))
}

func TestReplyReachesTheRequester(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	const topic = "DefaultCluster_REPLY_TOPIC"
	reply := sendRequest(topic, 0, "pong", protocol.PropReplyToClient, "asker", protocol.PropCorrelationID, "c1")
	reply.Code = protocol.ReqSendReplyV2
	r.refused(protocol.SystemError, "asker", reply)

	asker := r.dial()
	asker.join("asker")
	asker.answers <- protocol.Refusal(protocol.SystemError, "cannot inflate")
	r.refused(protocol.SystemError, "cannot inflate", reply)
	require.Zero(t, r.maxOffset(topic, 0))

	asker.answers <- success()
	r.sent(reply)
	pushed := asker.nextAsked(protocol.ReqPushReply)
	var h protocol.PushReplyRequest
	require.NoError(t, protocol.DecodeHeader(pushed, &h))
	require.Equal(t, "pong", string(pushed.Body))
	require.Equal(t, "c1", protocol.Property(h.Properties, protocol.PropCorrelationID))
	require.NotEmpty(t, protocol.Property(h.Properties, protocol.PropPushReplyTime))
	require.Equal(t, r.broker.Addr(), h.StoreHost)
	require.EqualValues(t, 1, r.maxOffset(topic, 0))
}

func TestSendsOfOneReadAreCountedForTheirOwnTopics(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	topics := []string{"a", "a", "b", "a", "b", "b", "b"}
	var frames []byte
	for _, topic := range topics {
		r.createTopic(topic, 1)
		request := sendRequest(topic, 0, "body")
		request.Flag = remoting.FlagOneway
		frames, _ = request.AppendFrame(frames)
	}
	socket, err := net.Dial("tcp", r.broker.server.Addr().String())
	require.NoError(t, err)
	defer socket.Close()
	_, err = socket.Write(frames)
	require.NoError(t, err)

	figures := &r.broker.stats
	eventually(t, func() bool { return figures.Topic("b").Requests.Total() == 4 })
	assert.EqualValues(t, 4, figures.Topic("b").Messages.Total())
	assert.EqualValues(t, 3, figures.Topic("a").Messages.Total())
	assert.EqualValues(t, len(topics), figures.In.Requests.Total())
	assert.Equal(t, figures.In.Bytes.Total(), figures.Topic("a").Bytes.Total()+figures.Topic("b").Bytes.Total())
}
