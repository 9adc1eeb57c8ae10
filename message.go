package rocketmq

import (
	"net/netip"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// PriorityLowest is the [Message.Priority] that brokers call priority 0. The
// field's own zero value means that the message has no priority.
const PriorityLowest = -1

// Message is what a producer sends. Topic and Body are required. Sending never
// changes a Message, so one can be sent many times and from many goroutines.
type Message struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Topic is the topic's name, without a namespace.
	Topic string
	// Tag is a label that consumers can filter on with [Tags]. One that no
	// filter can name is refused: it must not begin or end with white space,
	// hold "||" or end with "|". A message that was received may keep its tag.
	Tag string
	// Keys are indexed by the broker for lookups. A key holds no space.
	Keys []string
	// ShardingKey keeps all messages with the same key on one queue, in the
	// order in which they were sent.
	ShardingKey string
	// Priority, from 1 up or [PriorityLowest], picks the queue of a priority
	// topic; pop consumers get higher ones first. It needs RocketMQ 5.4 or later.
	Priority int
	// Properties are the application's own, and can be filtered on with [SQL].
	// Names that RocketMQ uses itself are refused.
	Properties map[string]string
	// Body is the payload. It must not be empty.
	Body []byte

	// DelayLevel delays delivery by one of the broker's levels, by default
	// 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h for 1 to 18.
	// Set at most one of DelayLevel, Delay and DeliverAt.
	DelayLevel int
	// Delay delays delivery, counted on the broker's clock. It needs RocketMQ 5.
	Delay time.Duration
	// DeliverAt holds the message until that time. It needs RocketMQ 5.
	DeliverAt time.Time

	keptTag //nolint:unused // It is reached through protocol.KeepTag.
}

type keptTag = protocol.KeptTag //nolint:unused // Embedding an alias keeps the field unexported.

// Delivery is a message as a consumer receives it. Its delay fields are zero,
// so sending &d.Message forwards it. A handler may keep the Delivery and its
// body. Tests can build one as a literal.
type Delivery struct {
	Message

	// ID identifies the message. It is what the producer's result reported,
	// and stays the same on every retry.
	ID string
	// Queue is the queue that this copy was read from. For a retry that is a
	// queue of the group's retry topic, while Topic is still the original one.
	Queue Queue
	// Offset is the position in Queue.
	Offset int64
	// Attempt counts deliveries to this group, from 1. A dead letter goes on
	// from the count of the group that gave up on it.
	Attempt int
	// BornAt is when it was sent, by the producer's clock.
	BornAt time.Time
	// StoredAt is when this copy was stored, by the broker's clock.
	StoredAt time.Time
	// BornHost is the producer's address as the broker saw it.
	BornHost netip.AddrPort
	// StoreHost is the address of the broker that stored it.
	StoreHost netip.AddrPort

	carrier //nolint:unused // It is reached through origin.Of.
}

type carrier = origin.Carrier //nolint:unused // Embedding an alias keeps the field unexported.

// OffsetID returns the id of this stored copy, made of the broker's address
// and the position in its log. It is empty if StoreHost is not set.
func (d *Delivery) OffsetID() string {
	if !d.StoreHost.IsValid() {
		return ""
	}
	return string(protocol.AppendOffsetID(nil, d.StoreHost, origin.Of(d).CommitLogOffset))
}

// SystemProperty returns a property that RocketMQ itself put on the message,
// such as "CLUSTER" or "TRANSACTION_CHECK_TIMES", or "" if there is none.
func (d *Delivery) SystemProperty(name string) string {
	return protocol.Property(origin.Of(d).Properties, name)
}

// SetSystemProperty sets what [Delivery.SystemProperty] returns, for tests
// that build a Delivery. The stored message does not change.
func (d *Delivery) SetSystemProperty(name, value string) {
	record := origin.Of(d)
	record.Properties = string(protocol.AppendProperty(protocol.AppendPropertiesExcept(nil, record.Properties, name), name, value))
}
