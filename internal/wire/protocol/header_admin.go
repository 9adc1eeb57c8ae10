package protocol

// TopicRequest is the header of ReqDeleteTopic, ReqTopicConfig, ReqTopicOffsets, ReqGroupsOfTopic and ReqRegisterTopic.
type TopicRequest struct {
	Topic string
}

func (h *TopicRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
}

// CreateTopicRequest is the header of ReqCreateTopic, which also updates.
type CreateTopicRequest struct {
	Topic        string
	DefaultTopic string
	ReadQueues   int32
	WriteQueues  int32
	Perm         int32
	FilterType   string // Apache insists on it: SingleTag
	SysFlag      int32
	Order        bool
	Attributes   string // comma-separated "+key=value" and "-key"
}

func (h *CreateTopicRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	b.text("defaultTopic", &h.DefaultTopic, optional)
	number(b, "readQueueNums", &h.ReadQueues, required)
	number(b, "writeQueueNums", &h.WriteQueues, required)
	number(b, "perm", &h.Perm, required)
	b.text("topicFilterType", &h.FilterType, optional)
	number(b, "topicSysFlag", &h.SysFlag, optional)
	b.flag("order", &h.Order)
	b.text("attributes", &h.Attributes, optional)
}

// GroupNameRequest is the header of ReqGroupConfig and ReqTopicsOfGroup.
type GroupNameRequest struct {
	Group string
}

func (h *GroupNameRequest) bind(b *binder) {
	b.text("group", &h.Group, required)
}

// GroupProgressRequest is the header of ReqGroupProgress.
type GroupProgressRequest struct {
	Group  string
	Topic  string
	Topics string // separated by ";"
}

func (h *GroupProgressRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("topic", &h.Topic, optional)
	b.text("topicList", &h.Topics, optional)
}

// ProducerGroupRequest is the header of ReqProducerConnections.
type ProducerGroupRequest struct {
	Group string
}

func (h *ProducerGroupRequest) bind(b *binder) {
	b.text("producerGroup", &h.Group, required)
}

// TopicGroupRequest is the header of ReqTimeSpan, ReqClientOffsets and ReqReportOffsets.
type TopicGroupRequest struct {
	Topic    string
	Group    string
	ClientID string
}

func (h *TopicGroupRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	b.text("group", &h.Group, required)
	b.text("clientAddr", &h.ClientID, optional)
}

// ResetOffsetsRequest is the header of ReqResetOffsets and ReqResetClientOffsets.
type ResetOffsetsRequest struct {
	Topic   string
	Group   string
	Time    int64 // -1 for the end
	Force   bool  // allow moving forward
	QueueID int32 // or Absent; 5.x
	Offset  int64 // or Absent; 5.x
}

func (h *ResetOffsetsRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	b.text("group", &h.Group, required)
	number(b, "timestamp", &h.Time, required)
	b.flag("isForce", &h.Force)
	numberOr(b, "queueId", &h.QueueID, Absent)
	numberOr(b, "offset", &h.Offset, Absent)
}

// RunningInfoRequest is the header of ReqRunningInfo.
type RunningInfoRequest struct {
	Group    string
	ClientID string
	Stacks   bool
}

func (h *RunningInfoRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("clientId", &h.ClientID, optional)
	b.flag("jstackEnable", &h.Stacks)
}

// ConsumeDirectlyRequest is the header of ReqConsumeDirectly. The broker adds its name and the record.
type ConsumeDirectlyRequest struct {
	Group      string
	ClientID   string
	OffsetID   string
	Topic      string
	BrokerName string
}

func (h *ConsumeDirectlyRequest) bind(b *binder) {
	b.text("consumerGroup", &h.Group, required)
	b.text("clientId", &h.ClientID, optional)
	b.text("msgId", &h.OffsetID, optional)
	b.text("topic", &h.Topic, optional)
	b.text("brokerName", &h.BrokerName, optional)
}

// QueryByKeyResponse answers ReqQueryByKey.
type QueryByKeyResponse struct {
	IndexTime      int64
	IndexLogOffset int64
}

func (h *QueryByKeyResponse) bind(b *binder) {
	number(b, "indexLastUpdateTimestamp", &h.IndexTime, optional)
	number(b, "indexLastUpdatePhyoffset", &h.IndexLogOffset, optional)
}

// ViewMessageRequest is the header of ReqViewMessage.
type ViewMessageRequest struct {
	Topic     string
	LogOffset int64
}

func (h *ViewMessageRequest) bind(b *binder) {
	b.text("topic", &h.Topic, optional)
	number(b, "offset", &h.LogOffset, required)
}

// BrokerConfigResponse answers ReqBrokerConfig and ReqNameServerConfig.
type BrokerConfigResponse struct {
	Version string // a DataVersion as JSON
}

func (h *BrokerConfigResponse) bind(b *binder) {
	b.text("version", &h.Version, optional)
}

// StatisticsRequest is the header of ReqStatistics.
type StatisticsRequest struct {
	Name string
	Key  string
}

func (h *StatisticsRequest) bind(b *binder) {
	b.text("statsName", &h.Name, required)
	b.text("statsKey", &h.Key, required)
}

// DeleteGroupRequest is the header of ReqDeleteGroup.
type DeleteGroupRequest struct {
	Group         string
	DeleteOffsets bool
}

func (h *DeleteGroupRequest) bind(b *binder) {
	b.text("groupName", &h.Group, required)
	in49, in5 := h.DeleteOffsets, h.DeleteOffsets
	b.flag("removeOffset", &in49)
	b.flag("cleanOffset", &in5)
	h.DeleteOffsets = in49 || in5
}

// QueryByKeyRequest is the header of ReqQueryByKey.
type QueryByKeyRequest struct {
	Topic       string
	Key         string
	MaxMessages int32
	BeginTime   int64
	EndTime     int64
	// UniqueKey is read but never written, because 4.9 and 5.x disagree on whether it is signed.
	UniqueKey bool
	IndexType string // 5.x: "K" for keys, the default; "U" for unique keys; "T" for tags
}

func (h *QueryByKeyRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	b.text("key", &h.Key, required)
	number(b, "maxNum", &h.MaxMessages, required)
	number(b, "beginTimestamp", &h.BeginTime, required)
	number(b, "endTimestamp", &h.EndTime, required)
	b.text("indexType", &h.IndexType, optional)
	if b.out == nil {
		b.flag(FieldUniqueKeyQuery, &h.UniqueKey)
	}
}
