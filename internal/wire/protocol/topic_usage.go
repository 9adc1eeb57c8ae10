package protocol

// ReqTopicUsage is the bundled broker's own request, which Apache's answer with NotSupported.
const ReqTopicUsage int32 = 9301

// TopicUsage is one entry of the list that answers ReqTopicUsage.
type TopicUsage struct {
	Topic    string `json:"topic"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
}
