package protocol

import "github.com/rocketmqgo/rocketmq-go/remoting"

// FieldIdempotencyToken is our own addition to a send's header. Apache's brokers ignore it.
const FieldIdempotencyToken = "idempotencyToken"

// Absent marks an optional number that is not on the wire.
const Absent = -1

// SendRequest is the header of every kind of send. It is coded by hand and its text is borrowed, so that neither
// direction allocates: after Decode the slices are valid only as long as the command's fields.
type SendRequest struct {
	ProducerGroup      []byte
	Topic              []byte
	DefaultTopic       []byte
	DefaultTopicQueues int32
	QueueID            int32 // negative: the broker picks
	SysFlag            int32
	BornTime           int64
	Flag               int32
	Properties         []byte
	ReconsumeTimes     int32
	MaxReconsumeTimes  int32 // or Absent; read only for a retry topic
	Batch              bool
	BrokerName         []byte
	IdempotencyToken   []byte
}

// Encode writes the one-letter spelling, which ReqSendV2, ReqSendBatch and ReqSendReplyV2 use.
func (h *SendRequest) Encode(f *remoting.Fields) {
	f.AddBytes("a", h.ProducerGroup)
	f.AddBytes("b", h.Topic)
	f.AddBytes("c", h.DefaultTopic)
	f.AddInt("d", int64(h.DefaultTopicQueues))
	f.AddInt("e", int64(h.QueueID))
	f.AddInt("f", int64(h.SysFlag))
	f.AddInt("g", h.BornTime)
	f.AddInt("h", int64(h.Flag))
	f.AddBytes("i", h.Properties)
	f.AddInt("j", int64(h.ReconsumeTimes))
	if h.MaxReconsumeTimes != Absent {
		f.AddInt("l", int64(h.MaxReconsumeTimes))
	}
	if h.Batch {
		f.AddBool("m", true)
	}
	f.AddBytes("n", h.BrokerName)
	f.AddBytes(FieldIdempotencyToken, h.IdempotencyToken)
}

// Decode reads either spelling, whatever the code. Access checks must use it too, so that both see the same topic.
func (h *SendRequest) Decode(f *remoting.Fields) (err error) {
	*h = SendRequest{MaxReconsumeTimes: Absent}
	for key, value := range f.Raw() {
		if len(value) == 0 {
			continue
		}
		switch string(key) {
		case "a", "producerGroup":
			h.ProducerGroup = value
		case "b", "topic":
			h.Topic = value
		case "c", "defaultTopic":
			h.DefaultTopic = value
		case "d", "defaultTopicQueueNums":
			h.DefaultTopicQueues = parseNumber[int32](key, value, &err)
		case "e", "queueId":
			h.QueueID = parseNumber[int32](key, value, &err)
		case "f", "sysFlag":
			h.SysFlag = parseNumber[int32](key, value, &err)
		case "g", "bornTimestamp":
			h.BornTime = parseNumber[int64](key, value, &err)
		case "h", "flag":
			h.Flag = parseNumber[int32](key, value, &err)
		case "i", "properties":
			h.Properties = value
		case "j", "reconsumeTimes":
			h.ReconsumeTimes = parseNumber[int32](key, value, &err)
		case "l", "maxReconsumeTimes":
			h.MaxReconsumeTimes = parseNumber[int32](key, value, &err)
		case "m", "batch":
			h.Batch = isTrue(value)
		case "n", "bname":
			h.BrokerName = value
		case FieldIdempotencyToken:
			h.IdempotencyToken = value
		}
	}
	if err == nil && len(h.Topic) == 0 {
		return missingField("topic")
	}
	return err
}

// SendResponse answers a send that was stored, so it comes with codes 10, 11 and 12 too. Its text is borrowed, as SendRequest's is.
type SendResponse struct {
	OffsetIDs     []byte // comma-separated for a batch
	QueueID       int32
	QueueOffset   int64 // of a batch's first message
	TransactionID []byte
	RecallHandle  []byte
	Region        []byte
	TraceOff      bool
}

func (h *SendResponse) Encode(f *remoting.Fields) {
	f.AddBytes("msgId", h.OffsetIDs)
	f.AddInt("queueId", int64(h.QueueID))
	f.AddInt("queueOffset", h.QueueOffset)
	f.AddBytes("transactionId", h.TransactionID)
	f.AddBytes("recallHandle", h.RecallHandle)
	f.AddBytes(PropRegion, h.Region)
	f.AddBool(PropTraceOn, !h.TraceOff)
}

func (h *SendResponse) Decode(f *remoting.Fields) (err error) {
	*h = SendResponse{}
	for key, value := range f.Raw() {
		switch string(key) {
		case "msgId":
			h.OffsetIDs = value
		case "queueId":
			h.QueueID = parseNumber[int32](key, value, &err)
		case "queueOffset":
			h.QueueOffset = parseNumber[int64](key, value, &err)
		case "transactionId":
			h.TransactionID = value
		case "recallHandle":
			h.RecallHandle = value
		case PropRegion:
			h.Region = value
		case PropTraceOn:
			h.TraceOff = string(value) == "false"
		}
	}
	if err == nil && len(h.OffsetIDs) == 0 {
		return missingField("msgId")
	}
	return err
}
