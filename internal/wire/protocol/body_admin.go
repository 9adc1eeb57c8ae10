package protocol

// GroupConfig is the body of ReqCreateGroup and answers ReqGroupConfig. Decode it into a NewGroupConfig to get the defaults.
type GroupConfig struct {
	Name             string            `json:"groupName"`
	ConsumeEnabled   bool              `json:"consumeEnable"`
	FromMinEnabled   bool              `json:"consumeFromMinEnable"`
	BroadcastEnabled bool              `json:"consumeBroadcastEnable"`
	Ordered          bool              `json:"consumeMessageOrderly"`
	RetryQueues      int32             `json:"retryQueueNums"`
	MaxRetries       int32             `json:"retryMaxTimes"`
	RetryPolicy      *RetryPolicy      `json:"groupRetryPolicy,omitempty"`
	BrokerID         int64             `json:"brokerId"`
	SlowBrokerID     int64             `json:"whichBrokerWhenConsumeSlowly"`
	NotifyMembers    bool              `json:"notifyConsumerIdsChangedEnable"`
	SysFlag          int32             `json:"groupSysFlag"`
	TimeoutMinutes   int32             `json:"consumeTimeoutMinute"`
	Attributes       map[string]string `json:"attributes"` // in a request, "+key" sets and "-key" removes
}

// NewGroupConfig returns Apache's defaults.
func NewGroupConfig(name string) GroupConfig {
	return GroupConfig{
		Name: name, ConsumeEnabled: true, FromMinEnabled: true, BroadcastEnabled: true,
		RetryQueues: 1, MaxRetries: 16, SlowBrokerID: 1, NotifyMembers: true, TimeoutMinutes: 15,
	}
}

// RetryPolicy is read only by Apache's gRPC proxy. It is kept so that an update does not erase it.
type RetryPolicy struct {
	Type       string `json:"type"`
	Customized *struct {
		Millis []int64 `json:"next"`
	} `json:"customizedRetryPolicy,omitempty"`
	Exponential *struct {
		Initial    int64 `json:"initial"`
		Max        int64 `json:"max"`
		Multiplier int64 `json:"multiplier"`
	} `json:"exponentialRetryPolicy,omitempty"`
}

// GroupTable answers ReqAllGroupConfigs.
type GroupTable struct {
	Version DataVersion            `json:"dataVersion"`
	Groups  map[string]GroupConfig `json:"subscriptionGroupTable"`
}

// GroupList answers ReqGroupsOfTopic.
type GroupList struct {
	Groups []string `json:"groupList"`
}

// TopicOffsets answers ReqTopicOffsets.
type TopicOffsets struct {
	Queues QueueMap[QueueRange] `json:"offsetTable"`
	PutTPS float64              `json:"topicPutTps"`
}

type QueueRange struct {
	MinOffset int64 `json:"minOffset"`
	MaxOffset int64 `json:"maxOffset"`
	LastTime  int64 `json:"lastUpdateTimestamp"`
}

// GroupProgress answers ReqGroupProgress.
type GroupProgress struct {
	Queues     QueueMap[QueueProgress] `json:"offsetTable"`
	ConsumeTPS float64                 `json:"consumeTps"`
}

type QueueProgress struct {
	MaxOffset  int64 `json:"brokerOffset"`
	Committed  int64 `json:"consumerOffset"`
	PullOffset int64 `json:"pullOffset"`
	LastTime   int64 `json:"lastTimestamp"` // store time of the last message consumed
	// Held is the bundled broker's addition: unacknowledged pops before Committed, and retries that wait for their delay.
	Held int64 `json:"held,omitempty"`
}

// ResumeAt returns where a group goes on in a queue: at its offset, or at the oldest message if the queue has no such offset.
func ResumeAt(offset, oldest, end int64) int64 {
	if offset < oldest || offset > end {
		return oldest
	}
	return offset
}

// Connections answers ReqConsumerConnections and, with only its first field, ReqProducerConnections.
type Connections struct {
	Connections   []Connection            `json:"connectionSet"`
	Subscriptions map[string]Subscription `json:"subscriptionTable,omitempty"` // by topic
	ConsumeType   string                  `json:"consumeType,omitempty"`
	Model         string                  `json:"messageModel,omitempty"`
	From          string                  `json:"consumeFromWhere,omitempty"`
}

type Connection struct {
	ClientID string `json:"clientId"`
	Addr     string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
}

// AllProducers answers ReqAllProducers.
type AllProducers struct {
	Groups map[string][]ProducerInfo `json:"data"`
}

type ProducerInfo struct {
	ClientID string `json:"clientId"`
	Addr     string `json:"remoteIP"`
	Language string `json:"language"`
	Version  int32  `json:"version"`
	LastTime int64  `json:"lastUpdateTimestamp"`
}

// ClientOffsets answers ReqClientOffsets.
type ClientOffsets struct {
	Clients map[string]QueueMap[int64] `json:"consumerTable"`
}

// TimeSpans answers ReqTimeSpan.
type TimeSpans struct {
	Spans []TimeSpan `json:"consumeTimeSpanSet"`
}

type TimeSpan struct {
	Queue       Queue `json:"messageQueue"`
	MinTime     int64 `json:"minTimeStamp"`
	MaxTime     int64 `json:"maxTimeStamp"`
	ConsumeTime int64 `json:"consumeTimeStamp"`
	DelayMillis int64 `json:"delayTime"`
}

// Statistics answers ReqStatistics.
type Statistics struct {
	Minute StatisticsWindow `json:"statsMinute"`
	Hour   StatisticsWindow `json:"statsHour"`
	Day    StatisticsWindow `json:"statsDay"`
}

type StatisticsWindow struct {
	Sum     int64   `json:"sum"`
	TPS     float64 `json:"tps"`
	Average float64 `json:"avgpt"`
}
