// Package history is the record of one run of the guarantee checker: what was sent, delivered,
// committed and broken, and when. It does no I/O.
package history

import (
	"fmt"
	"time"
)

// Time counts from the start of the run, on the wall clock that all its processes share.
type Time = time.Duration

// Span is a stretch of time.
type Span struct{ Began, Ended Time }

func (s Span) Overlaps(other Span) bool { return s.Began < other.Ended && other.Began < s.Ended }

func (s Span) Length() time.Duration { return s.Ended - s.Began }

func (s Span) String() string {
	return fmt.Sprintf("%.3f-%.3f s", s.Began.Seconds(), s.Ended.Seconds())
}

// Stream is a topic with the one group that reads it, named after the kind of consumer that it has
// except during a Redeploy.
type Stream uint8

const (
	Push Stream = iota
	Ordered
	Poll
	Pull
	Pop
	OrderedPop
)

func (s Stream) String() string {
	return [...]string{"push", "ordered", "poll", "pull", "pop", "ordered-pop"}[s]
}

func (s Stream) IsOrdered() bool { return s == Ordered || s == OrderedPop }

func (s Stream) IsPopped() bool { return s == Pop || s == OrderedPop }

// Retries reports whether the stream's own kind of consumer has retries and dead letters.
func (s Stream) Retries() bool { return s != Poll && s != Pull }

// Queue is one queue of a stream's topic.
type Queue struct {
	Stream Stream
	Broker byte // the last letter of its name
	ID     uint8
}

func (q Queue) String() string { return fmt.Sprintf("%v/%c/%d", q.Stream, q.Broker, q.ID) }

// Value names a message. It is the index of its Send.
type Value int64

// Garbled stands for the value of a body that the workload did not make.
const Garbled Value = -1

// Kind is how a message was sent.
type Kind uint8

const (
	Plain Kind = iota
	Timer
	Transaction
	OpenTransaction // ends only when the broker checks back
)

// Outcome is what the sender was told, or for a transaction what it decided.
type Outcome uint8

const (
	Unknown Outcome = iota
	Acknowledged
	Refused
	RolledBack
)

// Send is one message, with all attempts to send it.
type Send struct {
	Span
	Due     Time  // of a Timer
	Offset  int64 // of an acknowledged Plain message
	Queue   Queue // only its Stream is known without an acknowledgement
	Kind    Kind
	Outcome Outcome
	Key     uint8 // 0 for none; a key's messages are sent in the order of their values
	Checked bool  // a check-back was answered with the decision
}

// Result is how a handler's call ended.
type Result uint8

const (
	Handled Result = iota
	Failed
	Cancelled
)

// Member numbers a consumer process. Its successor has a new number.
type Member uint16

// Delivery is one call of a handler. A call that its process did not survive is not recorded.
type Delivery struct {
	Span
	Value   Value
	Offset  int64
	Member  Member
	Queue   Queue
	Retry   bool // from a retry topic, so Offset and Queue.ID are not the stream's
	Result  Result
	Attempt uint8
	Key     uint8 // that of the message if the member orders by key, and otherwise 0
}

// Replay is a message that an operator asked to have delivered again, by a redrive or a reset.
type Replay struct {
	Value Value
	Asked Time
}

// Commit is a look at the offset that a broker holds for a stream's group.
type Commit struct {
	Span
	Queue  Queue
	Offset int64
}

// Calm is a time without faults. It begins when the routes have a master for every broker, and
// lasts until each of Queues has carried a new message, or the run has given up on that.
type Calm struct {
	Span
	Queues []Queue
	Limit  time.Duration // for each queue to do so
}

// Leak is what a process had left after closing its clients.
type Leak struct {
	Process             string
	Goroutines, Sockets int
}

// RetryDelay is every delay level of a cluster under test.
const RetryDelay = time.Second

// Rules are the settings and traits of the cluster that the promises depend on.
type Rules struct {
	// Lease is the lifetime of a lock on an ordered queue, and a popped message's invisible time.
	Lease time.Duration
	// OffsetLag is how old the offsets may be with which a broker restarts or takes over.
	OffsetLag time.Duration
	// FailoverForgetsPops is set where a replica has only the offsets that consumers have committed.
	FailoverForgetsPops bool
	// AttemptTimeout is how long a send takes at least before it can be repeated on a healthy cluster.
	AttemptTimeout time.Duration
	// MaxRetries is the highest limit that a group is ever given.
	MaxRetries int
	// KeepsOwners is set for brokers that give an ordered queue no second owner after a restart, a failover or a reset.
	KeepsOwners bool
	// RepeatsCommits is set for brokers that deliver a transaction once for each commit that they get.
	RepeatsCommits bool
	// ProxyPicksQueues is set where a sender does not learn its message's queue, and keys go by the brokers that are up.
	ProxyPicksQueues bool
	// ReleaseGap is how long before a failover a timer or a retry may fall due and be lost with the master.
	ReleaseGap time.Duration
}

// History is everything that a run saw. Only Sends has an order.
type History struct {
	Rules       Rules
	Sends       []Send
	Deliveries  []Delivery
	DeadLetters []Value
	Replays     []Replay
	Commits     []Commit
	Faults      []Fault
	Calms       []Calm
	Starved     []Span // when a process of the run was due to run and did not
	Leaks       []Leak
}
