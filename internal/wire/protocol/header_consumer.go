package protocol

// Bits of PullRequest.SysFlag.
const (
	PullFlagCommit      int32 = 1
	PullFlagHold        int32 = 2
	PullFlagExpression  int32 = 4
	PullFlagClassFilter int32 = 8
	PullFlagLite        int32 = 16
)

// PullRequest is the header of ReqPull and ReqLitePull.
type PullRequest struct {
	Group          string
	Topic          string
	QueueID        int32
	Offset         int64
	MaxMessages    int32
	MaxBytes       int32 // 0 leaves it to the broker
	SysFlag        int32
	CommitOffset   int64
	HoldMillis     int64
	Expression     string
	ExpressionType string
	SubVersion     int64
	BrokerName     string
}

func (h *PullRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	number(b, "queueOffset", &h.Offset, required)
	number(b, "maxMsgNums", &h.MaxMessages, required)
	numberOr(b, "maxMsgBytes", &h.MaxBytes, 0)
	number(b, "sysFlag", &h.SysFlag, required)
	number(b, "commitOffset", &h.CommitOffset, optional)
	number(b, "suspendTimeoutMillis", &h.HoldMillis, optional)
	b.text("subscription", &h.Expression, optional)
	b.text("expressionType", &h.ExpressionType, optional)
	number(b, "subVersion", &h.SubVersion, optional)
	b.text("bname", &h.BrokerName, optional)
}

// PullResponse answers a pull with Success, PullNotFound, PullRetryImmediately or PullOffsetMoved.
type PullResponse struct {
	NextOffset        int64
	MinOffset         int64
	MaxOffset         int64
	SuggestedBrokerID int64
	OffsetDelta       int64 // to add to each record's queue offset
}

func (h *PullResponse) bind(b *binder) {
	number(b, "nextBeginOffset", &h.NextOffset, required)
	number(b, "minOffset", &h.MinOffset, required)
	number(b, "maxOffset", &h.MaxOffset, required)
	number(b, "suggestWhichBrokerId", &h.SuggestedBrokerID, optional)
	numberOr(b, "offsetDelta", &h.OffsetDelta, 0)
}

// GroupRequest is the header of ReqGroupMembers, ReqMembersChanged and ReqConsumerConnections.
type GroupRequest struct {
	Group string
}

func (h *GroupRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
}

// QueryOffsetRequest is the header of ReqQueryOffset.
type QueryOffsetRequest struct {
	Group      string
	Topic      string
	QueueID    int32
	OnlyStored bool // 5.x: answer QueryNotFound, not 0, for a young queue
	BrokerName string
}

func (h *QueryOffsetRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	b.negatedFlag("setZeroIfNotFound", &h.OnlyStored)
	b.text("bname", &h.BrokerName, optional)
}

// CommitOffsetRequest is the header of ReqCommitOffset.
type CommitOffsetRequest struct {
	Group      string
	Topic      string
	QueueID    int32
	Offset     int64
	BrokerName string
}

func (h *CommitOffsetRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	number(b, "commitOffset", &h.Offset, required)
	b.text("bname", &h.BrokerName, optional)
}

// QueueRequest is the header of ReqMinOffset, ReqMaxOffset and ReqEarliestStoreTime.
type QueueRequest struct {
	Topic      string
	QueueID    int32
	BrokerName string
}

func (h *QueueRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	b.text("bname", &h.BrokerName, optional)
}

// OffsetAtTimeRequest is the header of ReqOffsetAtTime.
type OffsetAtTimeRequest struct {
	Topic      string
	QueueID    int32
	Time       int64
	Boundary   string // "LOWER", the default, or "UPPER"
	BrokerName string
}

func (h *OffsetAtTimeRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	number(b, "queueId", &h.QueueID, required)
	number(b, "timestamp", &h.Time, required)
	b.text("boundaryType", &h.Boundary, optional)
	b.text("bname", &h.BrokerName, optional)
}

// OffsetResponse answers ReqQueryOffset, ReqMinOffset, ReqMaxOffset and ReqOffsetAtTime.
type OffsetResponse struct {
	Offset int64
}

func (h *OffsetResponse) bind(b *binder) {
	number(b, "offset", &h.Offset, required)
}

// TimeResponse answers ReqEarliestStoreTime.
type TimeResponse struct {
	Time int64 // -1 for an empty queue
}

func (h *TimeResponse) bind(b *binder) {
	number(b, "timestamp", &h.Time, required)
}

// FirstRetryLevel is the delay level of a first retry whose consumer names none. Each further retry goes one level up.
const FirstRetryLevel = 3

// SendBackRequest is the header of ReqSendBack.
type SendBackRequest struct {
	Group             string
	LogOffset         int64
	DelayLevel        int32  // 0: the broker picks; negative: dead-letter
	OriginTopic       string // 5.x cannot dead-letter without it
	OriginMessageID   string
	MaxReconsumeTimes int32 // or Absent
	UnitMode          bool
	BrokerName        string
}

func (h *SendBackRequest) bind(b *binder) {
	b.text("group", &h.Group, required)
	number(b, "offset", &h.LogOffset, required)
	number(b, "delayLevel", &h.DelayLevel, required)
	b.text("originTopic", &h.OriginTopic, optional)
	b.text("originMsgId", &h.OriginMessageID, optional)
	numberOr(b, "maxReconsumeTimes", &h.MaxReconsumeTimes, Absent)
	b.flag("unitMode", &h.UnitMode)
	b.text("bname", &h.BrokerName, optional)
}
