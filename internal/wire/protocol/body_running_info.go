package protocol

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
)

// The keys of RunningInfo.Properties that mqadmin reads. Its analysis fails without the first two.
const (
	InfoConsumeType   = "PROP_CONSUME_TYPE"
	InfoStartTime     = "PROP_CONSUMER_START_TIMESTAMP"
	InfoOrdered       = "PROP_CONSUMEORDERLY"
	InfoNameServers   = "PROP_NAMESERVER_ADDR"
	InfoWorkers       = "PROP_THREADPOOL_CORE_SIZE"
	InfoClientVersion = "PROP_CLIENT_VERSION"
)

// InfoOverGRPC is the key of RunningInfo.Properties that marks a client of the bundled gateway.
const InfoOverGRPC = "overGRPC"

// RunningInfo answers ReqRunningInfo.
type RunningInfo struct {
	Properties    map[string]Scalar       `json:"properties"`
	Subscriptions []Subscription          `json:"subscriptionSet"`
	Queues        QueueMap[QueueInfo]     `json:"mqTable"`
	PopQueues     QueueMap[PopQueueInfo]  `json:"mqPopTable,omitempty"` // leave nil when empty
	Status        map[string]ConsumeRates `json:"statusTable"`          // by topic
	// Workers is our own addition, which Java's tools ignore.
	Workers []WorkerInfo `json:"busyWorkers,omitempty"`
	Stacks  string       `json:"jstack,omitempty"`
}

// DecodeRunningInfo also reads rocketmq-client-go's form, which ends with stacks that are not escaped.
func DecodeRunningInfo(body []byte) (RunningInfo, error) {
	var info RunningInfo
	const opener, closer = `, "jstack":"`, `" }`
	if head, stacks, ok := bytes.Cut(body, []byte(opener)); ok && bytes.HasSuffix(stacks, []byte(closer)) {
		info.Stacks = string(bytes.TrimSuffix(stacks, []byte(closer)))
		body = append(slices.Clip(head), '}')
	}
	err := DecodeBody(body, &info)
	return info, err
}

// Scalar is text that Java may write as a number or a boolean.
type Scalar string

func (s *Scalar) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] == '"' {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = Scalar(data)
	return nil
}

// QueueInfo is the state of a queue that a consumer pulls.
type QueueInfo struct {
	CommitOffset    int64 `json:"commitOffset"`
	BufferedMin     int64 `json:"cachedMsgMinOffset"`
	BufferedMax     int64 `json:"cachedMsgMaxOffset"`
	Buffered        int32 `json:"cachedMsgCount"`
	BufferedMiB     int32 `json:"cachedMsgSizeInMiB"`
	Locked          bool  `json:"locked"`
	LastLockTime    int64 `json:"lastLockTimestamp"`
	Dropped         bool  `json:"droped"`
	LastPullTime    int64 `json:"lastPullTimestamp"`
	LastConsumeTime int64 `json:"lastConsumeTimestamp"`
	// Stalled is our own addition: why the queue is not moving, if it is not.
	Stalled string `json:"stalledBecause,omitempty"`
}

// PopQueueInfo is the state of a queue that a consumer pops.
type PopQueueInfo struct {
	Unacknowledged int32 `json:"waitAckCount"`
	Dropped        bool  `json:"droped"`
	LastPopTime    int64 `json:"lastPopTimestamp"`
}

// WorkerInfo is a worker in the middle of a handler call.
type WorkerInfo struct {
	Name       string `json:"name"`
	Queue      Queue  `json:"messageQueue"`
	Offset     int64  `json:"queueOffset"`
	MessageID  string `json:"msgId"`
	BusyMillis int64  `json:"busyMillis"`
}

// ConsumeRates covers the last minute, but for Failed, which covers the last hour. Times are means in milliseconds.
type ConsumeRates struct {
	PullRT    float64 `json:"pullRT"`
	PullTPS   float64 `json:"pullTPS"`
	ConsumeRT float64 `json:"consumeRT"`
	OKTPS     float64 `json:"consumeOKTPS"`
	FailedTPS float64 `json:"consumeFailedTPS"`
	Failed    int64   `json:"consumeFailedMsgs"`
}

// ConsumeResult is the outcome of ReqConsumeDirectly.
type ConsumeResult string

const (
	ConsumeSuccess  ConsumeResult = "CR_SUCCESS"
	ConsumeLater    ConsumeResult = "CR_LATER"
	ConsumeRollback ConsumeResult = "CR_ROLLBACK"
	ConsumeCommit   ConsumeResult = "CR_COMMIT"
	ConsumeThrew    ConsumeResult = "CR_THROW_EXCEPTION"
	ConsumeNull     ConsumeResult = "CR_RETURN_NULL"
)

// UnmarshalJSON also takes the ordinal, which rocketmq-client-go writes.
func (r *ConsumeResult) UnmarshalJSON(data []byte) error {
	byOrdinal := [...]ConsumeResult{ConsumeSuccess, ConsumeLater, ConsumeRollback, ConsumeCommit, ConsumeThrew, ConsumeNull}
	if n, err := strconv.Atoi(string(data)); err == nil && n >= 0 && n < len(byOrdinal) {
		*r = byOrdinal[n]
		return nil
	}
	return json.Unmarshal(data, (*string)(r))
}

// ConsumedDirectly answers ReqConsumeDirectly.
type ConsumedDirectly struct {
	Result      ConsumeResult `json:"consumeResult"`
	Ordered     bool          `json:"order"`
	AutoCommit  bool          `json:"autoCommit"`
	Remark      string        `json:"remark,omitempty"`
	SpentMillis int64         `json:"spentTimeMills"`
}
