package consumer

import (
	"fmt"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/meter"
)

// Status is a snapshot of a consumer. Taking one does no I/O.
type Status struct {
	Group  string // the consumer group
	Member string // this member's client id
	// Topics has an entry per subscription, and one for the group's retry topic if it is read.
	Topics []TopicStatus
	// Queues has an entry per queue that this member holds, in order.
	Queues []QueueStatus
	// Workers has an entry per worker, busy or not.
	Workers []WorkerStatus
	// Conflicts lists how another member's subscriptions differ from this one's.
	Conflicts []Conflict
}

// Lag sums the lag of this member's queues.
func (s Status) Lag() int64 {
	var lag int64
	for _, q := range s.Queues {
		lag += q.Lag
	}
	return lag
}

// TopicStatus describes one subscription. Rates and means cover the last minute.
type TopicStatus struct {
	Topic  string          // without a namespace
	Filter rocketmq.Filter // as subscribed
	// State is [StateRunning] once this member's share is known, and otherwise
	// [StateStarting], [StateTopicMissing] or the kind of failure in Err.
	State State
	Err   error
	// Owners gives the client id of the member that should read each queue.
	// It is empty unless the group shares queues out.
	Owners map[rocketmq.Queue]string

	PullTime    time.Duration // mean time of a pull that found messages
	PullRate    float64       // messages pulled per second
	HandlerTime time.Duration // mean time of a handler call
	SuccessRate float64       // messages handled per second
	FailureRate float64       // messages failed per second
	Failures    int64         // messages failed in the last hour
}

// State says whether a queue or topic moves, and if not, why.
type State string

// The states of queues and topics. Later releases may add others.
const (
	StateStarting          State = "starting"           // finding its share or its position
	StateRunning           State = "running"            // reading, or waiting for new messages
	StatePaused            State = "paused"             // by the application
	StateFlowControl       State = "flow-control"       // a buffer limit stops pulling until handlers catch up
	StateBlocked           State = "blocked"            // a handler call holds the offset; see QueueStatus.Blocker
	StateWaitingForWorker  State = "waiting-for-worker" // every worker is busy elsewhere, or the rate limit applies
	StateRetrying          State = "retrying"           // the oldest message failed and waits for its retry or hand-back
	StateLockNotHeld       State = "lock-not-held"      // an ordered queue is locked by another member
	StateBrokerUnreachable State = "broker-unreachable" // no server answers
	StateRefused           State = "refused"            // a server, the offset store or the allocator answers with an error
	StateTopicMissing      State = "topic-missing"      // waiting for the topic to be created
	StateUndecodable       State = "undecodable"        // the next record can be neither decoded nor set aside
	StateReleasing         State = "releasing"          // waiting for handlers before giving the queue up
)

// QueueStatus describes one queue that this member holds.
type QueueStatus struct {
	// Queue has the id -1 for a pop consumer.
	Queue rocketmq.Queue
	Owner string // this member's client id

	// State says whether the queue moves.
	State State
	Since time.Time // when State began, or when the offset last moved
	Err   error     // the failure behind State, if there is one
	// Blocker is the handler call on the oldest unfinished message, or nil.
	Blocker *WorkerStatus

	Offset    int64 // the oldest unfinished offset, or the next to read; -1 until known
	Committed int64 // the offset last stored; -1 until known
	MaxOffset int64 // the end of the queue when it was last seen
	Lag       int64 // MaxOffset - Offset
	Expired   int64 // messages deleted before they were read

	Buffered      int  // unfinished messages in memory
	BufferedBytes int  // the bodies that they keep there
	Locked        bool // this member holds the queue's lock
	FromReplica   bool // the last pull was served by a replica

	LastPull    time.Time // when a broker last answered a pull
	LastHandled time.Time // when a message was last finished

	next     int64 // the next offset to pull
	lastLock time.Time
}

// String explains the queue in one line.
func (q QueueStatus) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v: %s", q.Queue, q.State)
	if q.State != StateRunning && !q.Since.IsZero() {
		fmt.Fprintf(&b, " for %v", time.Since(q.Since).Round(time.Millisecond))
	}
	fmt.Fprintf(&b, ", offset %d, lag %d", q.Offset, q.Lag)
	if q.Blocker != nil {
		fmt.Fprintf(&b, "; %v", q.Blocker)
	}
	if q.Err != nil {
		fmt.Fprintf(&b, ": %v", q.Err)
	}
	return b.String()
}

// WorkerStatus describes one worker. Only Name is set while it is idle.
type WorkerStatus struct {
	Name string // ConsumeMessageThread_<group>_<n>
	// Messages counts those in the current call. The fields below describe the first.
	Messages int
	// MessageID, Queue, Offset and Attempt are those of its delivery.
	MessageID string
	Queue     rocketmq.Queue
	Offset    int64
	Attempt   int
	Elapsed   time.Duration // since the call began
}

// String says what the worker is doing.
func (w WorkerStatus) String() string {
	if w.Messages == 0 {
		return w.Name + " is idle"
	}
	return fmt.Sprintf("%s has been handling message %s (%v offset %d, attempt %d) for %v",
		w.Name, w.MessageID, w.Queue, w.Offset, w.Attempt, w.Elapsed.Round(time.Millisecond))
}

// Assignment is this member's share of one topic.
type Assignment struct {
	// Topic has no namespace.
	Topic  string
	Queues []rocketmq.Queue // in order; empty if the others have them all
}

// topicStats feeds [TopicStatus] and the running info.
type topicStats struct {
	pulled, succeeded, failed, failedInHour *meter.Meter
}

func newTopicStats() *topicStats {
	return &topicStats{meter.New(time.Minute), meter.New(time.Minute), meter.New(time.Minute), meter.New(time.Hour)}
}

// addPull records a pull or pop that began at the given time and found messages.
func (s *topicStats) addPull(began time.Time, messages int) {
	now := time.Now()
	s.pulled.Add(now, messages, now.Sub(began))
}

func (s *topicStats) addCall(ended time.Time, messages int, took time.Duration, err error) {
	if err == nil {
		s.succeeded.Add(ended, messages, took)
		return
	}
	s.failed.Add(ended, messages, took)
	s.failedInHour.Add(ended, messages, took)
}

func (s *topicStats) fill(t *TopicStatus) {
	pulled, succeeded, failed := s.pulled.Read(), s.succeeded.Read(), s.failed.Read()
	calls := meter.Reading{Samples: succeeded.Samples + failed.Samples, Took: succeeded.Took + failed.Took}
	t.PullTime, t.PullRate, t.HandlerTime = pulled.Mean(), pulled.PerSecond, calls.Mean()
	t.SuccessRate, t.FailureRate, t.Failures = succeeded.PerSecond, failed.PerSecond, s.failedInHour.Read().Items
}
