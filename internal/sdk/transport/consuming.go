package transport

import (
	"context"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
)

// Consuming is the part of a transport that consumers use.
type Consuming interface {
	// Group checks the name, and does no I/O.
	Group(name string) (Group, error)
}

// Group is a cluster as one consumer of a group sees it.
type Group interface {
	Features
	Topics
	Members
	Leases
	// Queues is nil without [ReadingByOffset].
	Queues() Queues

	// RetryLimit returns the limit that an operator has set for the group on d's broker, or the default.
	RetryLimit(ctx context.Context, d *rocketmq.Delivery) int
	// Redeliver has the broker keep a copy of d for a retry or as a dead letter. It may return [retry.ErrInPlace].
	Redeliver(ctx context.Context, d *rocketmq.Delivery, v retry.Verdict) error
}

// Topics finds a group's topics and their queues.
type Topics interface {
	// Topic checks a name and a filter, without I/O.
	Topic(name string, filter rocketmq.Filter) (Topic, error)
	// RetryTopic is where the group's push retries wait, and PopRetryTopics where its pop retries of a topic may.
	RetryTopic() Topic
	PopRetryTopics(Topic) []Topic

	// Readable asks for a topic's queues, by broker and id. LastReadable returns the last answer that had any route.
	Readable(ctx context.Context, topic string) ([]rocketmq.Queue, error)
	LastReadable(topic string) (_ []rocketmq.Queue, found bool)
	// Watch calls changed, which must not block, when the topic's route appears or changes.
	Watch(topic string, changed func()) (stop func())
}

// TopicKind says what a topic's messages are to the group.
type TopicKind int

const (
	Ordinary TopicKind = iota
	// OwnRetries are delivered under the topics that they were sent to, and without those of other groups.
	OwnRetries
	OthersRetries
	DeadLetters
)

type Topic struct {
	Name     string
	FullName string // as brokers spell it
	Kind     TopicKind
	// Origin is the topic whose pops fail into this one, if there is one.
	Origin string
}

type Subscription struct {
	Topic   Topic
	Filter  rocketmq.Filter
	Version int64
}

// Members is a group's membership. Calls that take a topic ask that topic's brokers.
type Members interface {
	Join(Member) (Membership, error)
	// List returns the members' client ids, sorted.
	List(ctx context.Context, topic string) ([]string, error)
	// Ask asks another member about itself.
	Ask(ctx context.Context, topic, member string) (Peer, error)
	// Recorded returns the group's subscriptions as a broker has them.
	Recorded(ctx context.Context, topic string) ([]Subscription, error)
}

// Peer is what another member says of itself.
type Peer struct {
	Subscriptions []Subscription
	// HasRead is set if it has a position in the topic, or pops it.
	HasRead bool
	// Reads lists the queues in which it has a position, until its last commit there.
	Reads []rocketmq.Queue
}

type Membership interface {
	// Announce has the brokers told of the member's profile soon, and Heartbeat tells them now.
	Announce()
	Heartbeat(context.Context) error
	Leave(context.Context)
}

// Member is what the cluster may ask of a consumer that has joined.
type Member interface {
	Profile() Profile
	// Rebalance must not block. It is called when the members may have changed.
	Rebalance()
	Report(stacks bool) Report
	// ResetOffset ignores a queue that the member does not hold.
	ResetOffset(q rocketmq.Queue, offset int64)
	// Handle runs the handler once on a message that an operator picked.
	Handle(context.Context, *rocketmq.Delivery) (Handled, error)
}

// MemberKind is a way of consuming.
type MemberKind int

const (
	Pushed MemberKind = iota
	Polled
	Popped
)

// Start is where a new group begins. The zero value is the end.
type Start struct {
	First bool
	Time  time.Time // unless zero
}

type Profile struct {
	Kind               MemberKind
	Broadcast, Ordered bool
	Start              Start
	Subscriptions      []Subscription
	Retries            int // as in [PopRequest]
}

// Report answers an operator's tools.
type Report struct {
	JoinedAt time.Time
	Rates    []status.Rates
	Queues   []status.Queue
	Workers  []status.Worker
	// MinWorkers and MaxWorkers are 0 for a member without handlers.
	MinWorkers, MaxWorkers int
	Settings               []Setting
	Stacks                 string
}

// Setting is one of a member's options, under the Java client's name if that has one.
type Setting struct {
	Name  string
	Value float64
}

// Handled is the outcome of a handler call.
type Handled struct {
	Err      error
	Panicked bool
	Took     time.Duration
}
