package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sendService serves the requests that store a message: sends, send-backs and replies.
type sendService struct {
	catalog *catalog
	writer  *writer
	clients *clientRegistry
	readers *readers
}

// pendingSend is a send that waits for its batch to commit.
type pendingSend struct {
	to      listener.Responder
	topic   *protocol.TopicConfig
	queueID int32
	// Its messages are the batch's entries from first on.
	first, count, size int
	// keyStart and keyEnd place a single message's unique key in the batch's keys.
	keyStart, keyEnd int
	// handedBack counts a message that a consumer sent to its own retry topic.
	handedBack *stats.Counter
}

// send adds the messages of one request, or none of them, to the writes of the current read.
func (*sendService) send(s *session, req *listener.Request) error {
	w := s.batch()
	var h protocol.SendRequest
	err := h.Decode(&req.Fields)
	if err != nil {
		err = invalid(err)
	} else {
		err = w.addSend(s.caller, req, &h)
	}
	if err != nil {
		w.stats.FailedSends.Add(1)
	}
	return err
}

func (w *batch) addSend(sender acl.Caller, req *listener.Request, h *protocol.SendRequest) error {
	if limit := w.settings.MaxMessageSize; len(req.Body) > limit {
		return refuse(protocol.MessageIllegal, "the body takes %d bytes; maxMessageSize is %d", len(req.Body), limit)
	}
	topic, err := w.destination(h)
	if err != nil {
		return err
	}
	send := pendingSend{to: req.Responder, topic: topic, queueID: h.QueueID}
	if h.QueueID < 0 {
		send.queueID = w.anyQueue(topic)
	}
	if err := checkQueue(topic, send.queueID, queueCount(topic)); err != nil {
		return err
	}
	record := protocol.Record{
		Topic: h.Topic, Flag: h.Flag, SysFlag: h.SysFlag &^ brokerSysFlags, ReconsumeTimes: h.ReconsumeTimes,
		BornTime: h.BornTime, BornHost: req.Conn().RemoteAddr(), StoreHost: w.storeHost, Body: req.Body,
	}
	if topic.FilterType == multiTag {
		record.SysFlag |= protocol.SysFlagMultiTags
	}
	if w.hasAccounts {
		h.Properties = addressReplies(h.Properties, sender)
	}
	if h.Batch {
		err = w.addItems(&send, h, &record)
	} else {
		err = w.addSingle(&send, h, &record, req.Version)
	}
	if err == nil {
		w.sends = append(w.sends, send)
	}
	return err
}

const (
	multiTag = "MULTI_TAG"
	// brokerSysFlags would make consumers unpack a body that is no batch.
	brokerSysFlags = protocol.SysFlagNeedUnwrap | protocol.SysFlagInnerBatch
)

// destination returns the writable topic that a send names, which the batch creates if need be.
func (w *batch) destination(h *protocol.SendRequest) (topic *protocol.TopicConfig, err error) {
	if w.lastTopic != nil && w.lastTopic.Name == string(h.Topic) {
		return w.lastTopic, nil
	}
	if topic = w.catalog.metadata.TopicOf(h.Topic); topic == nil {
		if topic, err = w.unstoredDestination(string(h.Topic), h); err != nil {
			return nil, err
		}
	}
	if err := w.catalog.checkPerm(topic, protocol.PermWrite, "writable"); err != nil {
		return nil, err
	}
	w.lastTopic = topic
	return topic, nil
}

func (w *batch) unstoredDestination(name string, h *protocol.SendRequest) (*protocol.TopicConfig, error) {
	if protocol.RefusesSends(name) {
		return nil, refuse(protocol.NoPermission, "only the broker writes to the topic %q", name)
	}
	if topic := w.topic(name); topic != nil {
		return topic, nil
	}
	if err := protocol.CheckTopic(name); err != nil {
		return nil, invalid(err)
	}
	if groupName, isRetry := strings.CutPrefix(name, protocol.RetryPrefix); isRetry {
		group, err := w.ensureGroup(groupName)
		if err != nil {
			return nil, err
		}
		return w.ensureRetryTopic(group)
	}
	template := w.topic(string(h.DefaultTopic))
	if template == nil || template.Perm&protocol.PermInherit == 0 || name == protocol.TemplateTopic {
		return nil, w.catalog.noSuchTopic(name)
	}
	if err := w.catalog.checkPerm(template, protocol.PermWrite, "writable"); err != nil {
		return nil, err
	}
	queues := template.WriteQueues
	if h.DefaultTopicQueues > 0 {
		queues = min(queues, h.DefaultTopicQueues)
	}
	return w.ensureTopic(name, queues, template.Perm&^protocol.PermInherit)
}

func (w *writer) anyQueue(topic *protocol.TopicConfig) int32 {
	return int32(w.nextQueue.Inc() % uint32(max(topic.WriteQueues, 1)))
}

// traits is what a message's properties ask of the broker.
type traits struct {
	uniqueKey, priority []byte
	// delayed is set by a delay level or a timer, half by a transaction.
	delayed, half, sharded bool
	// stamped says that some property is one that the broker sets or removes.
	stamped bool
}

func traitsOf(properties []byte) (t traits) {
	for name, value := range protocol.Properties(properties) {
		switch string(name) {
		case protocol.PropUniqueKey:
			t.uniqueKey = value
		case protocol.PropPriority:
			t.priority = value
		case protocol.PropDelayLevel:
			t.delayed = t.delayed || string(value) != "0" && value[0] != '-'
		case protocol.PropTimerDelaySec, protocol.PropTimerDelayMs, protocol.PropTimerDeliverMs:
			t.delayed = true
		case protocol.PropHalfMessage:
			t.half = strings.EqualFold(string(value), "true")
		case protocol.PropShardingKey:
			t.sharded = true
		case protocol.PropCluster, protocol.PropRegion, protocol.PropTraceOn, protocol.PropPopReceipt:
			t.stamped = true
		}
	}
	return t
}

// stampProperties returns properties as they are stored. The result is valid until the next call.
func (w *batch) stampProperties(properties []byte, t *traits) []byte {
	w.properties = append(w.properties[:0], w.settings.stamp...)
	if t.stamped {
		w.properties = protocol.AppendPropertiesExcept(w.properties, properties,
			protocol.PropCluster, protocol.PropRegion, protocol.PropTraceOn, protocol.PropPopReceipt)
	} else {
		w.properties = append(w.properties, properties...)
	}
	return w.properties
}

func (w *batch) addSingle(send *pendingSend, h *protocol.SendRequest, record *protocol.Record, version int16) (err error) {
	t := traitsOf(h.Properties)
	record.Properties = w.stampProperties(h.Properties, &t)
	send.keyStart = len(w.keys)
	if w.keys = append(w.keys, t.uniqueKey...); len(t.uniqueKey) == 0 {
		w.keys = w.keyGenerator.Append(w.keys, w.opened)
		w.properties = protocol.AppendProperty(w.properties, protocol.PropUniqueKey, w.keys[send.keyStart:])
		record.Properties = w.properties
	}
	send.keyEnd = len(w.keys)

	special := t.delayed || t.half
	if len(t.priority) > 0 && !special && !t.sharded {
		if priority, err := strconv.ParseUint(string(t.priority), 10, 64); err == nil {
			send.queueID = max(min(int32(min(priority, math.MaxInt32)), send.topic.WriteQueues-1), 0)
		}
	}
	if protocol.IsRetryTopic(send.topic.Name) {
		dead, err := w.handBack(send, h, record, version)
		if err != nil {
			return err
		}
		special = special && !dead
	}
	record.QueueID = send.queueID
	w.put = put{record: *record, token: h.IdempotencyToken}
	send.count = 1
	send.first, send.size, err = w.add(special || len(h.IdempotencyToken) > 0)
	return err
}

// addItems adds the messages of a batch send, once all of them are known to be good.
func (w *batch) addItems(send *pendingSend, h *protocol.SendRequest, record *protocol.Record) error {
	if err := w.checkItems(send.topic, h.Properties, record.Body); err != nil {
		return err
	}
	record.QueueID = send.queueID
	record.SysFlag &^= protocol.SysFlagCompressed | protocol.SysFlagCodecMask | protocol.SysFlagTransactionMask
	send.first = w.entries.Len()
	var item protocol.BatchItem
	for rest := record.Body; len(rest) > 0; send.count++ {
		rest, _ = item.Decode(rest) // checkItems has read it
		t := traitsOf(item.Properties)
		w.put = put{record: *record, token: h.IdempotencyToken, item: send.count, batch: true}
		w.put.record.Flag, w.put.record.Body = item.Flag, item.Body
		w.put.record.Properties = w.stampProperties(item.Properties, &t)
		_, size, err := w.add(len(h.IdempotencyToken) > 0)
		if err != nil {
			return cmp.Or(partlyStored(send.count, err), err)
		}
		send.size += size
	}
	return nil
}

// maxBatchItems keeps the ids in a reply well inside a frame.
const maxBatchItems = 100_000

func (w *batch) checkItems(topic *protocol.TopicConfig, shared, items []byte) error {
	if t := traitsOf(shared); t.delayed || t.half || protocol.IsRetryTopic(topic.Name) || len(items) == 0 {
		return refuse(protocol.MessageIllegal, "a batch cannot be empty, delayed, transactional or for a retry topic")
	}
	var item protocol.BatchItem
	for n := 1; len(items) > 0; n++ {
		var err error
		switch items, err = item.Decode(items); {
		case err != nil:
		case n > maxBatchItems:
			err = fmt.Errorf("the limit is %d messages", maxBatchItems)
		case traitsOf(item.Properties).delayed:
			err = errors.New("a message in a batch cannot be delayed")
		default:
			// Rewriting the properties may add a final separator.
			err = checkPropertiesSize(len(item.Properties) + len(w.settings.stamp) + 1)
		}
		if err != nil {
			return refuse(protocol.MessageIllegal, "message %d of the batch: %v", n, err)
		}
	}
	return nil
}

// partlyStored returns nil if nothing was stored. Otherwise it gives cause a code that does not mean "not stored".
func partlyStored(stored int, cause error) error {
	if stored == 0 {
		return nil
	}
	return refuse(protocol.SystemError, "only %d messages of the batch were stored: %v", stored, cause)
}

// written returns how many of a send's messages were stored.
func (w *batch) written(send *pendingSend) (n int) {
	for i := range send.count {
		if w.entries.Result(send.first+i).Err == nil {
			n++
		}
	}
	return n
}

// countSends adds each run of sends to one topic to the figures in one step.
func (w *batch) countSends() {
	var run stats.Amount
	for i := range w.sends {
		send := &w.sends[i]
		if written := w.written(send); written > 0 {
			run.Requests, run.Messages, run.Bytes = run.Requests+1, run.Messages+written, run.Bytes+send.size
			if send.handedBack != nil {
				send.handedBack.Add(1)
			}
		}
		if ends := i+1 == len(w.sends) || w.sends[i+1].topic != send.topic; ends && run.Requests > 0 {
			w.stats.Stored(send.topic.Name, run)
			run = stats.Amount{}
		}
	}
}

func (w *batch) answerSend(send *pendingSend) {
	var (
		first   stored
		failure error
	)
	ids := w.ids[:0]
	for i := range send.count {
		outcome := w.outcome(send.first+i, send.queueID)
		if i == 0 {
			first = outcome
		} else {
			ids = append(ids, ',')
		}
		if failure == nil {
			failure = outcome.Err
		}
		ids = protocol.AppendOffsetID(ids, w.storeHost, outcome.Offset)
	}
	w.ids = ids
	if failure != nil {
		w.stats.FailedSends.Add(1)
		fail(send.to, cmp.Or(partlyStored(w.written(send), failure), failure))
		return
	}
	response := protocol.SendResponse{
		OffsetIDs: ids, QueueID: first.queueID, QueueOffset: max(first.QueueOffset, 0), RecallHandle: []byte(first.recallHandle),
		TransactionID: w.keys[send.keyStart:send.keyEnd], Region: w.settings.region, TraceOff: !w.settings.TraceOn,
	}
	w.response.Fields.Reset()
	response.Encode(&w.response.Fields)
	send.to.Reply(&w.response)
}
