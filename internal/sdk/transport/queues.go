package transport

import (
	"context"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Queues reads queues by offset.
type Queues interface {
	Offsets
	// Pull makes one pull. It reads from a replica while the master is away.
	Pull(context.Context, PullRequest) (Pulled, error)
	// Follow returns a reader that goes through a queue. If mayBroadcastFor is not 0, it reads
	// only while the group's settings allow broadcasting, and trusts them for that long.
	Follow(q rocketmq.Queue, sub Subscription, mayBroadcastFor time.Duration) Follower
	// OffsetOf returns the offset that a start stands for just now.
	OffsetOf(context.Context, rocketmq.Queue, Start) (int64, error)
	// HasMaster reports whether a queue's master is in the route. Only that knows where the queue ends.
	HasMaster(rocketmq.Queue) bool
	NewLock(rocketmq.Queue) Lock
}

// Offsets keeps a group's offsets.
type Offsets interface {
	Load(context.Context, rocketmq.Queue) (int64, Presence, error)
	// Save names each queue that failed.
	Save(context.Context, map[rocketmq.Queue]int64) error
}

// Presence says whether a store has an offset.
type Presence int

const (
	Present Presence = iota
	Absent
	ZeroOrAbsent    // a 4.9 broker says 0 for both
	AbsentOnReplica // which may not have copied the offset
)

// PullRange is the part of a queue that a pull asks for.
type PullRange struct {
	Offset int64
	Max    int
	// MaxBytes bounds the bodies, or is 0. Apache's brokers ignore it for those that are not compressed.
	MaxBytes int
}

type PullRequest struct {
	Queue  rocketmq.Queue
	Filter rocketmq.Filter
	PullRange
	// Hold is how long the broker may wait for a message.
	Hold time.Duration
}

// A Follower remembers what it has read, so it can tell when the queue has lost that. It is not safe for concurrent use.
type Follower interface {
	// Next waits a few seconds for a message.
	Next(context.Context, PullRange) (Pulled, error)
	// End returns the offset that the queue's next message will get. Unlike a pull, it cannot swallow a reset.
	End(context.Context) (int64, error)
}

// PullStatus is the outcome of a pull. Whatever it is, the next pull starts at Pulled.Next.
type PullStatus int

const (
	// Found: there is at least one delivery or undecodable record.
	Found PullStatus = iota
	// NoMatch: the filter passed nothing.
	NoMatch
	// NoNew: nothing moved. A replica that is behind says so at once.
	NoNew
	// Expired: the broker no longer has the messages between the offset and Next.
	Expired
	// PastEnd: what precedes the offset is gone, and other messages may have taken its place.
	// Next is the oldest message, unless a Follower knows which ones it has seen.
	PastEnd
	// Reset: an operator moved the group to Next. Commit it, and let no older commit follow.
	Reset
)

type Pulled struct {
	Status PullStatus
	// Deliveries is one allocation, in offset order.
	Deliveries []rocketmq.Delivery
	// Undecodable lists the records that Next passes but that gave no delivery.
	Undecodable    []BadRecord
	Next, Min, Max int64
	// Server changes when another broker answers.
	Server      string
	FromReplica bool
}

type BadRecord struct {
	Offset int64
	Err    error
	// StandIn is enough of a delivery for Redeliver. It is nil if the damage hides the record's place.
	StandIn *rocketmq.Delivery
}

// Lock is the master's lock on a queue. It is not safe for concurrent use.
type Lock interface {
	// Acquire takes or renews it, unless another member has it.
	Acquire(context.Context) (granted bool, err error)
	Release(context.Context) error
}
