package transport

import (
	"context"
	"errors"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Producing is the part of a transport that producers use.
type Producing interface {
	// NewSender checks the names and joins the producer group. It does no I/O.
	NewSender(SenderConfig) (Sender, error)
}

type SenderConfig struct {
	Group string
	// Idempotent asks brokers to store a request once, however often it is sent.
	Idempotent bool
	// ClientGoKeys also puts sharding keys where rocketmq-client-go reads them.
	ClientGoKeys bool
	// Check, if set, gets the brokers' questions about the group's open transactions in CheckTopics, each on a
	// goroutine of its own. If the message cannot be read, stored is nil and err says why.
	Check       func(ctx context.Context, half *HalfMessage, stored *rocketmq.Delivery, err error)
	CheckTopics []string
}

// Sender is one producer's way to the cluster. It never retries and chooses no queue.
type Sender interface {
	// Topic checks that messages may be sent to a name. It does no I/O, and the result needs no closing.
	Topic(name string) (TopicSender, error)
	// Unreachable reports whether a broker has failed and not answered since.
	Unreachable(addr string) bool
	// Flush waits until the one-way messages sent so far are written.
	Flush(ctx context.Context) error
	Recall(ctx context.Context, handle string) error
	// InviteChecks keeps in touch with the brokers of CheckTopics until ctx ends, even while nothing is sent. It does not block.
	InviteChecks(ctx context.Context)
	// ExpectReply keeps the first reply with the correlation id for wait, until forget is called.
	ExpectReply(correlationID string) (wait func(context.Context) (*rocketmq.Delivery, error), forget func())
	// ReplyQueue names the topic and the broker through which a request is answered, or says why it cannot be.
	ReplyQueue(request *rocketmq.Delivery) (rocketmq.Queue, error)
	// Leave takes the producer out of its group.
	Leave(ctx context.Context)
}

// TopicSender sends to one topic. Its methods that take no context do no I/O.
type TopicSender interface {
	Routes
	// Encode fills in the transport's part of m, or returns a [*rocketmq.MessageError].
	Encode(m *Outgoing) error
	// SetProperties adds to an encoded message's properties, and replaces those with the same names.
	SetProperties(m *Outgoing, properties map[string]string) error
	// Compress replaces the body of an encoded message, if that makes it smaller.
	Compress(m *Outgoing, codec Codec) error
	// AppendItem adds a copy of an encoded message to the body of a batch.
	AppendItem(body []byte, m *Outgoing) []byte
	// Announce makes sure that the brokers can bring this client the replies to requests sent by the route.
	Announce(ctx context.Context, route *SendRoute) error
	// Send makes one attempt. It fills in the receipt if the error is nil or [rocketmq.ErrNotDurable], unless m is one-way.
	// It reads neither the keys nor the properties of m.Message, which the caller may have changed since Encode.
	Send(ctx context.Context, m *Outgoing, to SendTarget, timeout time.Duration, receipt *SendReceipt) error
}

// Routes says where one topic's messages can go.
type Routes interface {
	// CachedRoute returns the latest route, or nil. It does no I/O, and an unchanged route keeps its address.
	CachedRoute() *SendRoute
	RefreshRoute(ctx context.Context) (*SendRoute, error)
	// TemplateRoute returns the route that the topic would get if sends created it.
	TemplateRoute(ctx context.Context) (*SendRoute, error)
	// SuspectRoute has the route refreshed soon.
	SuspectRoute()
	// IsRetired reports whether a broker that the route lacks is known to be up, so that the topic was deleted from it.
	IsRetired(ctx context.Context, broker string) bool
}

// SendRoute is a topic's route as a producer sees it. It never changes.
type SendRoute struct {
	Brokers []*SendBroker
	// KeyQueues is what sharding keys hash over, with the queues that take no sends for now.
	KeyQueues []rocketmq.Queue
	// Pinned is set if the cluster fixes KeyQueues. PinnedErr is set if that list cannot be read, so that keys have no queue.
	Pinned    bool
	PinnedErr error
}

// Broker returns the broker of that name, or nil.
func (r *SendRoute) Broker(name string) *SendBroker {
	for _, b := range r.Brokers {
		if b.Name == name {
			return b
		}
	}
	return nil
}

// SendBroker is one replica group's part of a topic.
type SendBroker struct {
	Name, Cluster string
	Addr          string // of the master; empty while there is none
	// Writable is how many queues, from the first, take sends. Limit says why no more do.
	Writable int
	Limit    string
}

func (b *SendBroker) Target(queueID int) SendTarget { return SendTarget{b.Name, b.Addr, queueID} }

// SendTarget is where one attempt goes.
type SendTarget struct {
	Broker, Addr string
	QueueID      int
}

type SendKind int

const (
	SendPlain   SendKind = iota
	SendInBatch          // one of the messages of a SendBatch
	SendOneway
	SendHalf // hidden until its transaction commits
	SendRequest
	SendReply
)

// SendPurpose is what the calling method adds to a message.
type SendPurpose struct {
	Kind          SendKind
	CheckAfter    time.Duration      // of a half message
	CorrelationID string             // of a request
	ReplyBy       time.Time          // of a request
	Request       *rocketmq.Delivery // that a reply answers
}

// Outgoing is what one send request carries: a message, or a batch of them.
type Outgoing struct {
	Message rocketmq.Message // A batch has only a body, and the sharding key if its items share one.
	Purpose SendPurpose
	BornAt  time.Time
	Items   int // of a batch; otherwise 0

	// Encode sets the rest, but keeps an ID that is not zero.
	ID [32]byte // A batch has that of its first item.
	// Token marks the retries of one call. It is not the ID, which a later call may give to the first item of another batch.
	Token     [32]byte
	Batchable bool
	Size      int // what it counts towards a broker's limit for a batch
	// Header and Flags are in the transport's own form. Encode reuses the capacity of Header.
	Header []byte
	Flags  int32
}

// Codec has the values of producer.Compression.
type Codec int

const (
	CodecNone Codec = iota
	CodecZlib
	CodecLZ4
	CodecZstd
)

// SendReceipt is a broker's answer to a send.
type SendReceipt struct {
	ID, OffsetID  string   // of a single message
	ItemOffsetIDs []string // of a batch: one for each item, or one for all
	QueueID       int
	Offset        int64 // of a batch's first item
	RecallHandle  string
	Region        string
	TraceOff      bool
	Half          *HalfMessage // of a half message
}

// HalfMessage is one stored copy of a transaction's message.
type HalfMessage struct {
	ID, Addr  string
	FromCheck bool
	// End commits or rolls back. It may be called once, and makes one attempt.
	// A failure is Refused only if the broker looked at the request.
	End func(ctx context.Context, commit bool) error
}

// ErrLeftToCheck is End's word that the server may have dropped the outcome, as it does normally, and will then ask for it.
var ErrLeftToCheck = &Error{Err: errors.New("a proxy leaves the outcome to the check-back"), Failure: Busy, MayHaveApplied: true}
