package rocketmq

import (
	"context"
	"time"
)

// Hooks observe all producers and consumers of a client, for tracing and
// metrics. Any field may be nil, and an unset hook costs nothing. Hooks are
// called from many goroutines at once and must return quickly. One that panics
// changes the outcome of no send and no delivery.
type Hooks struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// BeforeSend is called once per valid message, however many attempts it
	// takes. AfterSend gets the context that it returns.
	BeforeSend func(ctx context.Context, send *SendInfo) context.Context
	// AfterSend is called once for each BeforeSend, when the outcome is final.
	AfterSend func(ctx context.Context, send *SendInfo, outcome SendOutcome)
	// AfterTransaction is called when a local transaction or a check has given
	// its outcome, and the broker has been told if there was anything to tell.
	AfterTransaction func(ctx context.Context, transaction *TransactionInfo)
	// BeforeHandle is called before each call of a consumer's handler. The
	// handler and AfterHandle get the context that it returns.
	BeforeHandle func(ctx context.Context, handle *HandleInfo) context.Context
	// AfterHandle is called when the handler has returned or panicked.
	AfterHandle func(ctx context.Context, handle *HandleInfo, outcome HandleOutcome)
	// AfterReceive is called before Pull, Poll or Receive returns messages.
	AfterReceive func(ctx context.Context, receive *ReceiveInfo)
	// OnJoin is called when a push consumer, a pop consumer or a poller joins
	// its group. The function that it returns, if any, is called when it stops.
	OnJoin func(member *MemberInfo) (stopped func())
	// OnEvent gets the events of the client and of its producers and consumers.
	OnEvent func(Event)
}

// ClientInfo describes the client that [WithHooksFor] builds hooks for.
type ClientInfo struct {
	// ID is [Client.ID].
	ID string
	// Namespace is empty if it has none. The topics and groups that hooks see are without it.
	Namespace string
}

// SendInfo describes a message on its way out.
type SendInfo struct {
	// Group is the producer group.
	Group string
	// ID is the id that the message is given.
	ID string
	// Message is the caller's message, or a copy of it. Do not change it.
	Message *Message
	// Transactional is true for the half message of a transaction.
	Transactional bool
	// Properties are sent along with the message's own and win over them. Add
	// to them with [SendInfo.SetProperty].
	Properties map[string]string
}

// SetProperty adds a property to what is sent, if BeforeSend calls it. The
// caller's message stays as it is. The rules of [Message.Properties] apply.
func (s *SendInfo) SetProperty(name, value string) {
	if s.Properties == nil {
		s.Properties = make(map[string]string)
	}
	s.Properties[name] = value
}

// SendOutcome is how a send ended.
type SendOutcome struct {
	// Queue is where the message was stored, or last tried.
	Queue Queue
	// Offset is its position in Queue, if it was stored.
	Offset int64
	// OffsetID is the id of the stored copy, if it was stored.
	OffsetID string
	// Address is the host:port of the broker that was tried last.
	Address string
	// Region is that broker's region, and TraceOff is true if it asks clients
	// not to write trace records. Both are known only if it stored the message.
	Region   string
	TraceOff bool
	// Attempts counts the requests that were made.
	Attempts int
	// Elapsed is the time since BeforeSend.
	Elapsed time.Duration
	// Err is what the caller gets.
	Err error
}

// TransactionInfo describes the outcome of a local transaction or of a check.
type TransactionInfo struct {
	// Group is the producer group.
	Group string
	// ID and Message are those of the half message. Do not change it.
	ID      string
	Message *Message
	// Address is the host:port of the broker that holds it.
	Address string
	// Commit and Rollback are both false if the outcome is unknown.
	Commit, Rollback bool
	// FromCheck is true if the broker had asked.
	FromCheck bool
	// Elapsed is how long it took to tell the broker, and Err why that failed.
	Elapsed time.Duration
	Err     error
}

// HandleInfo describes one call of a consumer's handler.
type HandleInfo struct {
	// Group is the consumer group.
	Group string
	// Deliveries has one message, or several for a batch handler. Do not change them.
	// The StoreHost of each is the address of its broker.
	Deliveries []*Delivery
}

// HandleOutcome is how a call of a handler ended.
type HandleOutcome struct {
	// Elapsed is how long the handler ran.
	Elapsed time.Duration
	// Err is what the handler returned, or its panic as an error.
	Err error
	// TimedOut is true if the call counts as failed for running too long, even with a nil Err.
	TimedOut bool
}

// ReceiveInfo describes messages that the application fetched itself.
type ReceiveInfo struct {
	// Group is the consumer group.
	Group string
	// Deliveries has at least one message. Do not change them.
	Deliveries []*Delivery
	// Elapsed is how long the call took, waiting included.
	Elapsed time.Duration
}

// MemberInfo describes a consumer that has joined its group.
type MemberInfo struct {
	// Group is the consumer group.
	Group string
	// Backlog returns an entry for each queue that the member holds now. It
	// does no I/O, and may be called from any goroutine.
	Backlog func() []Backlog
}

// Backlog is the work that waits in one queue. A pop consumer holds no queue:
// it has an entry for each topic and broker, with the id -1. Its lag is what the
// broker had left after the last pop, and what this member holds.
type Backlog struct {
	// Queue is where the work waits.
	Queue Queue
	// Lag counts the messages from the oldest unfinished one to the queue's end, as last seen.
	Lag int64
	// Buffered counts the unfinished messages in memory, and BufferedBytes their bodies.
	Buffered, BufferedBytes int
}
