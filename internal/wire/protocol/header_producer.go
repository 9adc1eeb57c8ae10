package protocol

// EndTransactionRequest is the header of ReqEndTransaction.
type EndTransactionRequest struct {
	ProducerGroup string
	Topic         string
	QueueOffset   int64 // of the half message
	LogOffset     int64
	Outcome       int32 // SysFlagCommit, SysFlagRollback, or 0 for unknown
	FromCheck     bool
	MessageID     string
	TransactionID string
	BrokerName    string
}

func (h *EndTransactionRequest) bind(b *binder) {
	b.text("producerGroup", &h.ProducerGroup, required)
	b.text("topic", &h.Topic, optional)
	number(b, "tranStateTableOffset", &h.QueueOffset, required)
	number(b, "commitLogOffset", &h.LogOffset, required)
	number(b, "commitOrRollback", &h.Outcome, required)
	b.flag("fromTransactionCheck", &h.FromCheck)
	b.text("msgId", &h.MessageID, optional)
	b.text("transactionId", &h.TransactionID, optional)
	b.text("bname", &h.BrokerName, optional)
}

// CheckTransactionRequest is the header of ReqCheckTransaction, whose body is one record.
type CheckTransactionRequest struct {
	Topic         string // the half topic
	QueueOffset   int64
	LogOffset     int64
	MessageID     string
	TransactionID string
	OffsetID      string
	BrokerName    string
}

func (h *CheckTransactionRequest) bind(b *binder) {
	b.text("topic", &h.Topic, optional)
	number(b, "tranStateTableOffset", &h.QueueOffset, required)
	number(b, "commitLogOffset", &h.LogOffset, required)
	b.text("msgId", &h.MessageID, optional)
	b.text("transactionId", &h.TransactionID, optional)
	b.text("offsetMsgId", &h.OffsetID, optional)
	b.text("bname", &h.BrokerName, optional)
}

// RecallRequest is the header of ReqRecall.
type RecallRequest struct {
	ProducerGroup string
	Topic         string
	Handle        string
	BrokerName    string
}

func (h *RecallRequest) bind(b *binder) {
	b.text("producerGroup", &h.ProducerGroup, optional)
	b.text("topic", &h.Topic, required)
	b.text("recallHandle", &h.Handle, required)
	b.text("bname", &h.BrokerName, optional)
}

// RecallResponse answers ReqRecall.
type RecallResponse struct {
	MessageID string
}

func (h *RecallResponse) bind(b *binder) {
	b.text("msgId", &h.MessageID, optional)
}

// PushReplyRequest is the header of ReqPushReply, whose body is the reply's, possibly compressed.
type PushReplyRequest struct {
	ProducerGroup      string
	Topic              string
	DefaultTopic       string
	DefaultTopicQueues int32
	QueueID            int32
	SysFlag            int32
	BornTime           int64
	Flag               int32
	Properties         string
	ReconsumeTimes     int32
	UnitMode           bool
	BornHost           string
	StoreHost          string
	StoreTime          int64
}

func (h *PushReplyRequest) bind(b *binder) {
	b.text("producerGroup", &h.ProducerGroup, optional)
	b.text("topic", &h.Topic, required)
	b.text("defaultTopic", &h.DefaultTopic, optional)
	number(b, "defaultTopicQueueNums", &h.DefaultTopicQueues, optional)
	number(b, "queueId", &h.QueueID, optional)
	number(b, "sysFlag", &h.SysFlag, optional)
	number(b, "bornTimestamp", &h.BornTime, optional)
	number(b, "flag", &h.Flag, optional)
	b.text("properties", &h.Properties, optional)
	number(b, "reconsumeTimes", &h.ReconsumeTimes, optional)
	b.flag("unitMode", &h.UnitMode)
	b.text("bornHost", &h.BornHost, optional)
	b.text("storeHost", &h.StoreHost, optional)
	number(b, "storeTimestamp", &h.StoreTime, optional)
}

// UnregisterClientRequest is the header of ReqUnregisterClient.
type UnregisterClientRequest struct {
	ClientID      string
	ProducerGroup string
	ConsumerGroup string
}

func (h *UnregisterClientRequest) bind(b *binder) {
	b.text("clientID", &h.ClientID, required)
	b.text("producerGroup", &h.ProducerGroup, optional)
	b.text("consumerGroup", &h.ConsumerGroup, optional)
}
