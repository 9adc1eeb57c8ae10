package consumer

import (
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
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
	StateStarting          = State(status.Starting)          // finding its share or its position
	StateRunning           = State(status.Running)           // reading, or waiting for new messages
	StatePaused            = State(status.Paused)            // by the application
	StateFlowControl       = State(status.FlowControl)       // a buffer limit stops pulling until handlers catch up
	StateBlocked           = State(status.Blocked)           // a handler call holds the offset; see QueueStatus.Blocker
	StateWaitingForWorker  = State(status.WaitingForWorker)  // every worker is busy elsewhere, or the rate limit applies
	StateRetrying          = State(status.Retrying)          // the oldest message failed and waits for its retry or hand-back
	StateLockNotHeld       = State(status.LockNotHeld)       // an ordered queue is locked by another member
	StateBrokerUnreachable = State(status.BrokerUnreachable) // no server answers
	StateRefused           = State(status.Refused)           // a server, the offset store or the allocator answers with an error
	StateTopicMissing      = State(status.TopicMissing)      // waiting for the topic to be created
	StateUndecodable       = State(status.Undecodable)       // the next record can be neither decoded nor set aside
	StateTakingOver        = State(status.TakingOver)        // waiting for the last owner to finish its calls and commit
	StateReleasing         = State(status.Releasing)         // waiting for handlers before giving the queue up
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
	// Key is, under [WithOrderedByKey], that of the message which holds the commit back.
	Key string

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

	_ struct{} // Literals must name their fields, so that more can be added.
}

// String explains the queue in one line.
func (q QueueStatus) String() string {
	condition := status.Condition{State: status.State(q.State), Err: q.Err, Since: q.Since}
	return status.Queue{Queue: q.Queue, Condition: condition, Blocker: (*status.Worker)(q.Blocker), Key: q.Key, Offset: q.Offset, Lag: q.Lag}.String()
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
func (w WorkerStatus) String() string { return status.Worker(w).String() }

// Assignment is this member's share of one topic.
type Assignment struct {
	// Topic has no namespace.
	Topic  string
	Queues []rocketmq.Queue // in order; empty if the others have them all
}

func statusOf(m *group.Member) Status {
	report := m.Report(false)
	s := Status{Group: m.Name, Member: m.Owner.Client}
	for _, sub := range m.Subscriptions() {
		c, r := sub.Condition(), sub.Meters.Rates(sub.Topic.Name)
		s.Topics = append(s.Topics, TopicStatus{
			Topic: r.Topic, Filter: sub.Filter, State: State(c.State), Err: c.Err, Owners: m.Owners(sub), PullTime: r.PullTime,
			PullRate: r.PullRate, HandlerTime: r.HandlerTime, SuccessRate: r.SuccessRate, FailureRate: r.FailureRate, Failures: r.Failures,
		})
	}
	for _, q := range report.Queues {
		s.Queues = append(s.Queues, QueueStatus{
			Queue: q.Queue, Owner: s.Member, State: State(q.State), Since: q.Since, Err: q.Err, Blocker: (*WorkerStatus)(q.Blocker), Key: q.Key,
			Offset: q.Offset, Committed: q.Committed, MaxOffset: q.MaxOffset, Lag: q.Lag, Expired: q.Expired, Buffered: q.Buffered,
			BufferedBytes: q.BufferedBytes, Locked: q.Locked, FromReplica: q.FromReplica, LastPull: q.LastPull, LastHandled: q.LastHandled,
		})
	}
	for _, w := range report.Workers {
		s.Workers = append(s.Workers, WorkerStatus(w))
	}
	for _, c := range m.Conflicts() {
		s.Conflicts = append(s.Conflicts, Conflict(c))
	}
	return s
}
