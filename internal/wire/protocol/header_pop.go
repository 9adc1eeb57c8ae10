package protocol

// AllQueues is the queue id that pops from, or resets, every queue of a broker.
const AllQueues int32 = -1

// MaxPopMessages bounds one pop.
const MaxPopMessages = 32

// Values of PopRequest.InitMode, which applies when the group has no offset.
const (
	PopFromMin int32 = 0
	PopFromMax int32 = 1
)

// PopRequest is the header of ReqPop.
type PopRequest struct {
	Group           string
	Topic           string
	QueueID         int32 // or AllQueues
	MaxMessages     int32
	InvisibleMillis int64
	PollMillis      int64
	BornTime        int64 // 0 makes the broker use its own clock
	InitMode        int32
	ExpressionType  string
	Expression      string
	Ordered         bool
	AttemptID       string
	BrokerName      string
}

func (h *PopRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	number(b, "maxMsgNums", &h.MaxMessages, required)
	number(b, "invisibleTime", &h.InvisibleMillis, required)
	number(b, "pollTime", &h.PollMillis, optional)
	number(b, "bornTime", &h.BornTime, optional)
	number(b, "initMode", &h.InitMode, optional)
	b.text("expType", &h.ExpressionType, optional)
	b.text("exp", &h.Expression, optional)
	b.flag("order", &h.Ordered)
	b.text("attemptId", &h.AttemptID, optional)
	b.text("bname", &h.BrokerName, optional)
}

// PopResponse answers ReqPop. See PopBatches for the three lists.
type PopResponse struct {
	PopTime         int64
	InvisibleMillis int64
	ReviveQueue     int32
	Remaining       int64
	StartOffsets    string
	MessageOffsets  string
	OrderCounts     string
}

func (h *PopResponse) bind(b *binder) {
	number(b, "popTime", &h.PopTime, optional)
	number(b, "invisibleTime", &h.InvisibleMillis, optional)
	number(b, "reviveQid", &h.ReviveQueue, optional)
	number(b, "restNum", &h.Remaining, optional)
	b.text("startOffsetInfo", &h.StartOffsets, optional)
	b.text("msgOffsetInfo", &h.MessageOffsets, optional)
	b.text("orderCountInfo", &h.OrderCounts, optional)
}

// AckRequest is the header of ReqAck.
type AckRequest struct {
	Group      string
	Topic      string // the retry topic, for a retried message
	QueueID    int32
	Offset     int64
	Receipt    string
	BrokerName string
}

func (h *AckRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	number(b, "offset", &h.Offset, required)
	b.text("extraInfo", &h.Receipt, required)
	b.text("bname", &h.BrokerName, optional)
}

// ChangeInvisibleRequest is the header of ReqChangeInvisible.
type ChangeInvisibleRequest struct {
	Group           string
	Topic           string // the retry topic, for a retried message
	QueueID         int32
	Offset          int64
	Receipt         string
	InvisibleMillis int64
	Suspend         bool // the return does not count as a retry
	BrokerName      string
}

func (h *ChangeInvisibleRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	number(b, "offset", &h.Offset, required)
	b.text("extraInfo", &h.Receipt, required)
	number(b, "invisibleTime", &h.InvisibleMillis, required)
	b.flag("suspend", &h.Suspend)
	b.text("bname", &h.BrokerName, optional)
}

// ChangeInvisibleResponse answers ReqChangeInvisible.
type ChangeInvisibleResponse struct {
	PopTime         int64
	InvisibleMillis int64
	ReviveQueue     int32
}

func (h *ChangeInvisibleResponse) bind(b *binder) {
	number(b, "popTime", &h.PopTime, required)
	number(b, "invisibleTime", &h.InvisibleMillis, required)
	number(b, "reviveQid", &h.ReviveQueue, required)
}
