// Package status is how a consumer's parts say what they are doing: in snapshots, and in events.
// The consumer package exports and documents these names.
package status

import (
	"fmt"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/meter"
)

// State says whether a queue or topic moves, and if not, why.
type State string

const (
	Starting          State = "starting"
	Running           State = "running"
	Paused            State = "paused"
	FlowControl       State = "flow-control"
	Blocked           State = "blocked"
	WaitingForWorker  State = "waiting-for-worker"
	Retrying          State = "retrying"
	LockNotHeld       State = "lock-not-held"
	BrokerUnreachable State = "broker-unreachable"
	Refused           State = "refused"
	TopicMissing      State = "topic-missing"
	Undecodable       State = "undecodable"
	TakingOver        State = "taking-over"
	Releasing         State = "releasing"
	NotPolled         State = "not-polled"
)

// NoOffset stands for an offset that is not known.
const NoOffset = -1

// Condition is a state with its cause.
type Condition struct {
	State State
	Err   error
	Since time.Time
}

// Set keeps the time of the first failure in a row, and reports whether the state is new.
func (c *Condition) Set(state State, err error) (changed bool) {
	if changed = c.State != state; c.State == "" || changed && (c.State == Running || state == Running) {
		c.Since = time.Now()
	}
	c.State, c.Err = state, err
	return changed
}

// Queue describes a queue that a member holds or, with the id -1, a broker that it pops.
type Queue struct {
	Queue rocketmq.Queue
	Condition
	Blocker *Worker
	Key     string // under order by key, that of the oldest unfinished message
	// Failure says why the source cannot read or commit the queue, whatever its handlers are doing.
	Failure error
	Stalled bool // it has been held up for the stall threshold

	Offset, Next, Committed, MaxOffset, Lag, Expired int64
	Buffered, BufferedBytes                          int
	Locked, FromReplica                              bool
	LastPull, LastHandled, LastLock                  time.Time
}

func (q Queue) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v: %s", q.Queue, q.State)
	if q.State != Running && !q.Since.IsZero() {
		fmt.Fprintf(&b, " for %v", time.Since(q.Since).Round(time.Millisecond))
	}
	fmt.Fprintf(&b, ", offset %d, lag %d", q.Offset, q.Lag)
	if q.Key != "" {
		fmt.Fprintf(&b, ", at key %.200q", q.Key)
	}
	if q.Blocker != nil {
		fmt.Fprintf(&b, "; %v", q.Blocker)
	}
	if q.Err != nil {
		fmt.Fprintf(&b, ": %v", q.Err)
	}
	return b.String()
}

// Worker describes a worker and the first message of its call.
type Worker struct {
	Name      string
	Messages  int
	MessageID string
	Queue     rocketmq.Queue
	Offset    int64
	Attempt   int
	Elapsed   time.Duration
}

func (w Worker) String() string {
	if w.Messages == 0 {
		return w.Name + " is idle"
	}
	return fmt.Sprintf("%s has been handling message %s (%v offset %d, attempt %d) for %v",
		w.Name, w.MessageID, w.Queue, w.Offset, w.Attempt, w.Elapsed.Round(time.Millisecond))
}

// Rates cover the last minute of a subscription, and Failures its last hour.
type Rates struct {
	Topic                              string
	PullTime, HandlerTime              time.Duration
	PullRate, SuccessRate, FailureRate float64
	Failures                           int64
}

// Meters measure a subscription's Rates.
type Meters struct{ pulled, succeeded, failed, failedInHour *meter.Meter }

func NewMeters() *Meters {
	return &Meters{meter.New(time.Minute), meter.New(time.Minute), meter.New(time.Minute), meter.New(time.Hour)}
}

// AddPull records a pull or pop that began at the given time and found messages.
func (m *Meters) AddPull(began time.Time, messages int) {
	now := time.Now()
	m.pulled.Add(now, messages, now.Sub(began))
}

func (m *Meters) AddCall(ended time.Time, took time.Duration, succeeded, failed int) {
	if succeeded > 0 {
		m.succeeded.Add(ended, succeeded, took)
	}
	if failed > 0 {
		m.failed.Add(ended, failed, took)
		m.failedInHour.Add(ended, failed, took)
	}
}

func (m *Meters) Rates(topic string) Rates {
	pulled, succeeded, failed := m.pulled.Read(), m.succeeded.Read(), m.failed.Read()
	calls := meter.Reading{Samples: succeeded.Samples + failed.Samples, Took: succeeded.Took + failed.Took}
	return Rates{
		Topic: topic, PullTime: pulled.Mean(), PullRate: pulled.PerSecond, HandlerTime: calls.Mean(),
		SuccessRate: succeeded.PerSecond, FailureRate: failed.PerSecond, Failures: m.failedInHour.Read().Items,
	}
}
