package direct

// This file is for a server that passes on the calls of other clients. They bring their own ids,
// and name a lease or a transaction by text, which must work on any server and after a restart.

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// SetSystemProperties adds names and values, in turn, to an encoded message, in place of any that it has. It skips empty values.
func SetSystemProperties(out *transport.Outgoing, pairs ...string) error {
	header, names := make([]byte, 0, len(out.Header)+128), make([]string, 0, 8)
	for i := 0; i < len(pairs); i += 2 {
		if !isText(pairs[i+1]) {
			return invalidField("Properties", notText, pairs[i+1])
		}
		header, names = protocol.AppendProperty(header, pairs[i], pairs[i+1]), append(names, pairs[i])
	}
	header, err := appendProperties(protocol.AppendPropertiesExcept(header, out.Header, names...), nil)
	out.Header = header
	return err
}

// TopicConfig asks a broker for a topic's settings.
func (t Transport) TopicConfig(ctx context.Context, addr, topic string) (config protocol.TopicConfig, _ error) {
	request := protocol.NewRequest(protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: t.in.Namespace().Wrap(topic)}, nil)
	err := query(ctx, t.in, addr, request, &config)
	return config, classify(err)
}

// Half says where the message of an open transaction lies.
type Half struct {
	Broker                 string
	LogOffset, QueueOffset int64
}

func (h Half) String() string { return fmt.Sprintf("%d:%d:%s", h.LogOffset, h.QueueOffset, h.Broker) }

// ParseHalf is the reverse of [Half.String].
func ParseHalf(text string) (h Half, _ error) {
	if _, err := fmt.Sscanf(text, "%d:%d:%s", &h.LogOffset, &h.QueueOffset, &h.Broker); err != nil {
		return h, fmt.Errorf("%.100q is not a transaction id that this server gave", text)
	}
	return h, nil
}

// EndTransaction commits or rolls back a transaction of a producer group.
func (t Transport) EndTransaction(ctx context.Context, group, topic, messageID string, h Half, commit bool) error {
	ns := t.in.Namespace()
	addr, err := t.in.Master(ctx, protocol.Queue{Topic: ns.Wrap(topic), BrokerName: h.Broker})
	if err != nil { // The send may have only just created the topic there.
		creator, none := t.in.Master(ctx, protocol.Queue{Topic: protocol.TemplateTopic, BrokerName: h.Broker})
		if none != nil {
			return classify(err)
		}
		addr = creator
	}
	return (&sender{in: t.in, group: ns.Wrap(group)}).endTransaction(ctx, addr, &protocol.EndTransactionRequest{
		Topic: ns.Wrap(topic), BrokerName: h.Broker, QueueOffset: h.QueueOffset, LogOffset: h.LogOffset, MessageID: messageID, TransactionID: messageID,
	}, commit)
}

// RelayedGroup is a [transport.Group] whose leases can be written as text.
type RelayedGroup struct{ *consumerGroup }

// RelayedGroup checks the name, and does no I/O.
func (t Transport) RelayedGroup(name string) (RelayedGroup, error) {
	g, _ := t.Group(name) // The check below is stricter.
	g.(*consumerGroup).relayed = true
	return RelayedGroup{g.(*consumerGroup)}, protocol.CheckConsumerGroup(t.in.Namespace().Wrap(name))
}

// Config asks one of a topic's brokers for the group's settings. A group that does not exist yet has the defaults.
func (g RelayedGroup) Config(ctx context.Context, topic, broker string) (protocol.GroupConfig, error) {
	config := protocol.NewGroupConfig(g.name)
	_, err := g.readSettings(ctx, protocol.Queue{Topic: g.ns.Wrap(topic), BrokerName: broker}, &config)
	if errors.Is(err, rocketmq.ErrGroupNotFound) {
		err = nil
	}
	return config, classify(err)
}

// Handle is a lease that needs no memory of the pop. It implements [transport.Receipt].
type Handle struct {
	popReceipt
	logOffset int64
}

// HandleOf returns the handle of a popped message.
func HandleOf(m *transport.PoppedMessage) *Handle {
	h := &Handle{popReceipt: *m.Receipt.(*popReceipt), logOffset: -1}
	if m.Delivery != nil {
		h.logOffset = origin.Of(m.Delivery).CommitLogOffset
	}
	return h
}

// String has the form that Apache's proxy gives: the broker's receipt, and the log offset.
func (h *Handle) String() string { return h.wire.String() + " " + strconv.FormatInt(h.logOffset, 10) }

// ParseHandle is the reverse of [Handle.String]. Its error matches [transport.ErrLeaseEnded].
func (g RelayedGroup) ParseHandle(topic transport.Topic, text string) (*Handle, error) {
	last := strings.LastIndexByte(text, ' ')
	wire, unreadable := protocol.ParseReceipt(text[:max(last, 0)])
	logOffset, err := strconv.ParseInt(text[last+1:], 10, 64)
	if unreadable != nil || err != nil {
		return nil, fmt.Errorf("%w: %.200q is not a receipt handle", transport.ErrLeaseEnded, text)
	}
	from := &popOrigin{group: g.consumerGroup, Target: transport.Target{Topic: topic, Broker: wire.BrokerName}, batchAck: true}
	return &Handle{popReceipt{from, wire}, logOffset}, nil
}

func (h *Handle) Broker() string { return h.from.Broker }

// Deadline is the end of the lease, on its broker's clock.
func (h *Handle) Deadline() time.Time { return time.UnixMilli(h.wire.PopTime + h.wire.InvisibleMillis) }

// Receipt is for Ack.
func (h *Handle) Receipt() transport.Receipt { return &h.popReceipt }

// DeadLetter has the broker copy the message to the group's dead-letter topic, and then ends the lease.
// attempts is 0, and cause nil, where they are not known.
func (h *Handle) DeadLetter(ctx context.Context, messageID string, attempts int, cause error) error {
	g, topic := h.from.group, h.from.Topic.Name
	d := &rocketmq.Delivery{ID: messageID, Attempt: attempts, Queue: rocketmq.Queue{Topic: topic, Broker: h.Broker(), ID: int(h.wire.QueueID)}, Offset: h.wire.Offset}
	d.Topic, origin.Of(d).Topic, origin.Of(d).CommitLogOffset = topic, h.storedTopic(), h.logOffset
	if err := g.Redeliver(ctx, d, retry.Verdict{Action: retry.DeadLetter, Cause: cause}); err != nil {
		return err
	}
	return g.Ack(ctx, []transport.Receipt{h.Receipt()})
}
