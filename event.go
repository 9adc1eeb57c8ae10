package rocketmq

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

// EventKind names a kind of [Event]. The consumer package defines more, and
// later releases may add others.
type EventKind string

// The events of a client and its producers.
const (
	// EventNameServerUnreachable: a NameServer stopped answering. The others are used.
	EventNameServerUnreachable EventKind = instance.EventNameServerUnreachable
	// EventBrokerUnreachable: a broker stopped answering heartbeats, or refuses them.
	EventBrokerUnreachable EventKind = instance.EventBrokerUnreachable
	// EventBrokerRecovered: a broker that was unreachable answers again.
	EventBrokerRecovered EventKind = instance.EventBrokerRecovered
	// EventRouteChanged: a topic's brokers or queues changed.
	EventRouteChanged EventKind = instance.EventRouteChanged
	// EventKeysMoved: the list of queues that sharding keys hash over changed,
	// so keys now go to other queues. Count is the new number of queues.
	EventKeysMoved EventKind = "keys-moved"
	// EventCallbackPanicked: a hook or callback of the application panicked. Err has the stack.
	EventCallbackPanicked EventKind = "callback-panicked"
	// EventTransactionUnsettled: the broker could not be told how a transaction
	// ended. It will ask again.
	EventTransactionUnsettled EventKind = "transaction-unsettled"
)

// Event reports something that happened in the background, where no call could
// return it. Every event is also logged. Fields that do not apply are zero.
type Event struct {
	// Kind says what happened.
	Kind EventKind
	// Time is when it was noticed.
	Time time.Time
	// Group is the producer or consumer group concerned.
	Group string
	// Topic is the topic concerned.
	Topic string
	// Queue is the queue concerned.
	Queue Queue
	// Offset is the position in Queue concerned.
	Offset int64
	// MessageID is the id of the message concerned.
	MessageID string
	// Worker is the name of the consumer's worker concerned.
	Worker string
	// Address is the host:port of the server concerned.
	Address string
	// Count is a number whose meaning the kind gives, such as messages expired.
	Count int64
	// Detail is a sentence for people. Its wording may change.
	Detail string
	// Err is the cause, if there is one.
	Err error
}
