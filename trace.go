package rocketmq

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/tracelog"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// EventTraceDropped reports that Count records of [WithMessageTrace] were lost
// since the last such event, and Err why. It comes at most every 10 s, and on Close.
const EventTraceDropped EventKind = tracelog.EventDropped

// TraceOption changes what [WithMessageTrace] does.
type TraceOption interface{ applyTrace(*tracer) }

type traceTopic string

func (name traceTopic) applyTrace(t *tracer) { t.topic = string(name) }

// TraceTopic names the topic for the records. As in Java, it gets no namespace.
// The default is RMQ_SYS_TRACE_TOPIC, which brokers with traceTopicEnable have.
func TraceTopic(name string) TraceOption { return traceTopic(name) }

// WithMessageTrace has the client's producers and consumers record each send,
// transaction and delivery in Apache's trace format, for admin.Trace, the
// consoles and mqadmin to show. A broker with traceOn=false switches it off
// for its messages. The default is not to trace.
//
// Records go out in the background and never hold up a send or a handler.
// About 4 MiB of them can wait; see [EventTraceDropped]. [Client.Close] sends the rest.
func WithMessageTrace(options ...TraceOption) Option {
	return option(func(s *settings) {
		s.tracer = &tracer{topic: protocol.TraceTopic}
		for _, o := range options {
			if o != nil {
				o.applyTrace(s.tracer)
			}
		}
		err := protocol.CheckTopic(s.tracer.topic)
		s.require(err == nil, fmt.Sprintf("TraceTopic: %v", err))
		s.require(!protocol.RefusesSends(s.tracer.topic), "TraceTopic: only brokers write to "+s.tracer.topic)
	})
}

// tracer turns what hooks see into trace records.
type tracer struct {
	topic  string
	ns     protocol.Namespace
	writer *tracelog.Writer
	// brokers holds each address's last brokerTracing, for the records that follow no answer.
	brokers sync.Map
}

type brokerTracing struct {
	region string
	off    bool
}

type traceRequestKey struct{}

func (t *tracer) hooks() Hooks {
	return Hooks{
		AfterSend:        t.sent,
		AfterTransaction: t.decided,
		BeforeHandle: func(ctx context.Context, h *HandleInfo) context.Context {
			return context.WithValue(ctx, traceRequestKey{}, t.began(h.Group, h.Deliveries))
		},
		AfterHandle: func(ctx context.Context, h *HandleInfo, outcome HandleOutcome) {
			request, _ := ctx.Value(traceRequestKey{}).(string)
			t.ended(request, h.Group, h.Deliveries, outcome)
		},
		// As in Java, a message that the application fetched itself counts as consumed at once.
		AfterReceive: func(_ context.Context, r *ReceiveInfo) {
			t.ended(t.began(r.Group, r.Deliveries), r.Group, r.Deliveries, HandleOutcome{})
		},
	}
}

// holdsTraces stops a reader of traces from making more without end.
func (t *tracer) holdsTraces(wireTopic string) bool {
	return wireTopic == t.topic || wireTopic == protocol.TraceTopic
}

func (t *tracer) broker(address string) brokerTracing {
	if known, ok := t.brokers.Load(address); ok {
		return known.(brokerTracing)
	}
	return brokerTracing{region: protocol.DefaultRegion}
}

// produced writes a producer's record, adding what all of those share.
func (t *tracer) produced(r *protocol.TraceRecord, m *Message) {
	if broker := t.broker(r.StoreHost); !broker.off && !t.holdsTraces(t.ns.Wrap(m.Topic)) {
		r.Region, r.Topic, r.Tag, r.Keys = broker.region, m.Topic, m.Tag, strings.Join(m.Keys, protocol.KeySeparator)
		t.writer.Write(r)
	}
}

func (t *tracer) sent(_ context.Context, send *SendInfo, outcome SendOutcome) {
	if outcome.OffsetID != "" {
		if now := (brokerTracing{cmp.Or(outcome.Region, protocol.DefaultRegion), outcome.TraceOff}); now != t.broker(outcome.Address) {
			t.brokers.Store(outcome.Address, now)
		}
	} else if outcome.Err == nil {
		return // Nobody knows what became of a one-way send.
	}
	m := send.Message
	r := protocol.TraceRecord{
		Type: protocol.TracePub, Time: time.Now().Add(-outcome.Elapsed).UnixMilli(), Group: send.Group, MessageID: send.ID,
		OffsetID: outcome.OffsetID, StoreHost: outcome.Address, BodyLength: int64(len(m.Body)),
		CostMillis: outcome.Elapsed.Milliseconds(), Success: outcome.Err == nil,
	}
	if send.Transactional {
		r.MessageType = protocol.TraceHalfMessage
	} else if m.DelayLevel != 0 || m.Delay != 0 || !m.DeliverAt.IsZero() {
		r.MessageType = protocol.TraceDelayedMessage
	}
	t.produced(&r, m)
}

func (t *tracer) decided(_ context.Context, tx *TransactionInfo) {
	r := protocol.TraceRecord{
		Type: protocol.TraceEndTransaction, Time: time.Now().Add(-tx.Elapsed).UnixMilli(), Group: tx.Group, MessageID: tx.ID, StoreHost: tx.Address,
		MessageType: protocol.TraceCommittedMessage, TransactionID: tx.ID, State: protocol.TraceUnknown, FromCheck: tx.FromCheck,
	}
	if tx.Commit {
		r.State = protocol.TraceCommit
	} else if tx.Rollback {
		r.State = protocol.TraceRollback
	}
	t.produced(&r, tx.Message)
}

// consumed writes a consumer's record once for each delivery.
func (t *tracer) consumed(r *protocol.TraceRecord, deliveries []*Delivery) {
	r.Time = time.Now().UnixMilli()
	for _, d := range deliveries {
		if d.SystemProperty(protocol.PropTraceOn) == "false" || t.holdsTraces(origin.Of(d).Topic) {
			continue
		}
		r.Region = cmp.Or(d.SystemProperty(protocol.PropRegion), protocol.DefaultRegion)
		r.MessageID, r.Keys, r.Retries = d.ID, d.SystemProperty(protocol.PropKeys), int64(d.Attempt-1)
		t.writer.Write(r)
	}
}

func (t *tracer) began(group string, deliveries []*Delivery) (request string) {
	request = t.writer.NewID()
	t.consumed(&protocol.TraceRecord{Type: protocol.TraceSubBefore, Group: group, RequestID: request}, deliveries)
	return request
}

func (t *tracer) ended(request, group string, deliveries []*Delivery, outcome HandleOutcome) {
	r := protocol.TraceRecord{Type: protocol.TraceSubAfter, Group: group, RequestID: request, CostMillis: outcome.Elapsed.Milliseconds()}
	each, isBatchError := outcome.Err.(interface{ At(i int) error }) // One that is wrapped is about the whole call.
	switch {
	case outcome.TimedOut:
		r.Result = protocol.TraceTimedOut
	case isBatchError && len(deliveries) > 1:
		for i := range deliveries {
			t.ended(request, group, deliveries[i:i+1], HandleOutcome{Elapsed: outcome.Elapsed, Err: each.At(i)})
		}
		return
	case outcome.Err != nil:
		r.Result = protocol.TraceFailed
	default:
		r.Success = true
	}
	t.consumed(&r, deliveries)
}
