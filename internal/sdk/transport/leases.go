package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// MaxPop is the most messages that one pop brings.
const MaxPop = 32

// ErrLeaseEnded is a broker's word that it no longer has a lease.
var ErrLeaseEnded = errors.New("the broker has no such lease")

// Leases hides messages from the rest of the group for a time.
type Leases interface {
	// CheckPop says why a topic cannot be popped by this group, without I/O.
	CheckPop(Topic) error
	// CheckPopAt says why a broker cannot serve the request.
	CheckPopAt(context.Context, PopRequest) error
	NewReceiver() Receiver
	// Ack acknowledges messages that were popped from one target. The error may be [AckErrors].
	Ack(context.Context, []Receipt) error
}

// AckErrors has an outcome for each receipt of an Ack.
type AckErrors []error

func (e AckErrors) Error() string { return fmt.Sprint(errors.Join(e...)) }

// Leased is what the origin of a popped delivery holds.
type Leased interface{ Receipt() Receipt }

// Receiver makes pops. A parked pop can be withdrawn only by closing its Receiver.
type Receiver interface {
	// Pop may return messages together with an error about those behind them.
	// An ordered pop fails if its reply took over half of the invisible time.
	Pop(context.Context, PopRequest) (PopReply, error)
	Close()
}

// Target is a topic on one broker.
type Target struct {
	Topic  Topic
	Broker string
}

// PopRequest asks for messages of all of a target's queues. A queue without an offset starts at its oldest message.
type PopRequest struct {
	Target
	// Queue, unless nil, is the only one to pop. It needs [WithdrawnPops].
	Queue           *rocketmq.Queue
	Filter          rocketmq.Filter
	Max             int
	Invisible, Wait time.Duration
	Ordered         bool
	// AttemptID names an ordered pop. Asking with it again gets the same messages, and renews their lease.
	AttemptID string
	// Retries is how many the member needs the server to allow, for a server that dead-letters by itself.
	Retries int
}

type PopReply struct {
	Messages []PoppedMessage
	// Remaining is how many messages the broker has left. A server that does not say sets More if there may be some.
	Remaining int64
	More      bool
	// Took is the time from the request to the reply. The leases began at some moment of it.
	Took time.Duration
}

type PoppedMessage struct {
	// Delivery has only its position if Fate is BadBytes, and is nil if it is TooLarge.
	Delivery *rocketmq.Delivery
	Receipt  Receipt
	Fate     Fate
	Err      error // for BadBytes
}

// Fate says whether a popped message can be handed out.
type Fate int

const (
	Deliverable Fate = iota
	// Unwanted: it is another group's retry, or matched only the hash of a tag.
	Unwanted
	BadBytes
	// TooLarge: the reply's messages together take too much memory. Nothing is wrong with this one.
	TooLarge
)

// Receipt is the broker's name for a lease. It is not safe for concurrent use.
type Receipt interface {
	// Change makes the lease end after d. With uncounted, that does not use up an attempt on brokers that allow it.
	Change(ctx context.Context, d time.Duration, uncounted bool) error
}
