package protocol

// Only Apache's own tools send or read these.

// TopicConfigList is the body of ReqCreateTopics. The keys of its attributes begin with + or -.
type TopicConfigList struct {
	Topics []TopicConfig `json:"topicConfigList"`
}

// AllProgressRequest is the header of ReqAllProgress.
type AllProgressRequest struct {
	OrderedOnly bool
}

func (h *AllProgressRequest) bind(b *binder) { b.flag("isOrder", &h.OrderedOnly) }

// AllProgress answers ReqAllProgress.
type AllProgress struct {
	// Groups has a map for each group, from its name to its progress in each topic.
	Groups     []map[string][]GroupProgress `json:"consumeStatsList"`
	BrokerAddr string                       `json:"brokerAddr"`
	Lag        int64                        `json:"totalDiff"`
	InFlight   int64                        `json:"totalInflightDiff"`
}

// QueueIndexRequest is the header of ReqQueueIndex.
type QueueIndexRequest struct {
	Topic, Group   string
	QueueID, Count int32
	Offset         int64
}

func (h *QueueIndexRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	b.text("consumerGroup", &h.Group, optional)
	number(b, "queueId", &h.QueueID, required)
	number(b, "count", &h.Count, required)
	number(b, "index", &h.Offset, required)
}

// QueueIndex answers ReqQueueIndex.
type QueueIndex struct {
	Subscription *Subscription     `json:"subscriptionData,omitempty"`
	Entries      []QueueIndexEntry `json:"queueData"`
	MinOffset    int64             `json:"minQueueIndex"`
	MaxOffset    int64             `json:"maxQueueIndex"`
}

type QueueIndexEntry struct {
	LogOffset int64 `json:"physicOffset"`
	Size      int   `json:"physicSize"`
	TagHash   int32 `json:"tagsCode"`
}

// ReplicationStatus answers ReqReplicationStatus. A master fills in Replicas, and any other broker Following.
type ReplicationStatus struct {
	Master    bool            `json:"master"`
	LogEnd    int64           `json:"masterCommitLogMaxOffset"`
	InSync    int             `json:"inSyncSlaveNums"`
	Replicas  []ReplicaStatus `json:"haConnectionInfo"`
	Following struct {
		Master string `json:"masterAddr"`
		LogEnd int64  `json:"maxOffset"`
	} `json:"haClientRuntimeInfo"`
}

type ReplicaStatus struct {
	Name   string `json:"addr"`
	LogEnd int64  `json:"slaveAckOffset"`
	Lag    int64  `json:"diff"`
	InSync bool   `json:"inSync"`
}
