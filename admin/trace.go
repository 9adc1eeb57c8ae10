package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// TraceKind says which step of a message's life a [TraceEvent] is.
type TraceKind string

// The kinds of step. Later releases may add others.
const (
	TraceSend        TraceKind = "send"        // a producer sent it
	TraceTransaction TraceKind = "transaction" // its transaction ended, or was checked
	TraceRecall      TraceKind = "recall"      // a producer took it back
	TraceDelivery    TraceKind = "delivery"    // a consumer got it, once
)

// TraceStatus says how a step ended.
type TraceStatus string

// The outcomes of a step. The last three are those of a transaction.
const (
	TraceOK         TraceStatus = "ok"
	TraceFailed     TraceStatus = "failed"
	TraceTimedOut   TraceStatus = "timed-out"
	TraceUnfinished TraceStatus = "unfinished" // the handler still runs, its process died, or the record of its end is lost
	TraceCommitted  TraceStatus = "committed"
	TraceRolledBack TraceStatus = "rolled-back"
	TraceUndecided  TraceStatus = "undecided"
)

// TraceEvent is one step of a message's life, as the client that took it reported it.
type TraceEvent struct {
	// Kind is the step, and Status how it ended.
	Kind   TraceKind   `json:"kind"`
	Status TraceStatus `json:"status"`
	// MessageID and Keys are those of the message.
	MessageID string   `json:"messageId"`
	Keys      []string `json:"keys,omitempty"`
	// Time is when the step began, by that client's clock, and Elapsed is in whole milliseconds.
	Time    time.Time     `json:"time"`
	Elapsed time.Duration `json:"elapsed"`
	// Group is the producer or consumer group, and ClientHost the client's IP address as the broker saw it.
	Group      string `json:"group"`
	ClientHost string `json:"clientHost"`
	// Attempt counts a group's deliveries from 1. It is 0 for other kinds, and if the record of the start is lost.
	Attempt int `json:"attempt,omitempty"`
	// Topic, Tag and BrokerAddress are empty for a delivery.
	Topic         string `json:"topic,omitempty"`
	Tag           string `json:"tag,omitempty"`
	BrokerAddress string `json:"brokerAddress,omitempty"`
	// FromCheck is true if a transaction's outcome answered the broker's check.
	FromCheck bool `json:"fromCheck,omitempty"`
}

// InTraceTopic has [Admin.Trace] read that topic, which gets no namespace. The default, and the empty name,
// is RMQ_SYS_TRACE_TOPIC. Other calls ignore it.
func InTraceTopic(name string) Option { return option(func(s *scope) { s.traceTopic = name }) }

// Trace returns what clients have reported of the message with an id, or of those with a key, oldest first.
// Only clients with tracing on report, whether by [rocketmq.WithMessageTrace] or in Java, and they take
// up to a few seconds. Without any record, or without a trace topic, the result is empty and the error nil.
//
// It reads the trace messages that [Admin.FindByKey] gives for the id or key, and skips damaged records.
func (a *Admin) Trace(ctx context.Context, idOrKey string, options ...Option) ([]TraceEvent, error) {
	topic := cmp.Or(scopeOf(options).traceTopic, protocol.TraceTopic)
	plain := &Admin{in: a.in, known: a.known}
	carriers, err := plain.FindByKey(ctx, topic, idOrKey, options...)
	if upper, differs := inUpperCase(idOrKey); differs && len(carriers) == 0 {
		idOrKey = upper
		carriers, err = plain.FindByKey(ctx, topic, idOrKey, options...)
	}
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		return nil, nil
	}
	var steps []traceStep
	for _, carrier := range carriers {
		// Keys repeat across namespaces. Only this SDK says which one a record is from.
		if ns := carrier.SystemProperty(protocol.PropInstanceID); a.ns == "" || ns == "" || ns == string(a.ns) {
			steps = appendSteps(steps, carrier, idOrKey)
		}
	}
	return a.traceEvents(steps), err
}

// traceStep is a record about one message.
type traceStep = protocol.TraceRecord

func appendSteps(steps []traceStep, carrier *rocketmq.Delivery, idOrKey string) []traceStep {
	records, _ := protocol.DecodeTrace(string(carrier.Body))
	for _, r := range records {
		r.ClientHost = carrier.BornHost.Addr().String()
		hasKey := slices.Contains(strings.Fields(r.Keys), idOrKey)
		for id := range strings.SplitSeq(r.MessageID, ",") {
			if r.MessageID = id; hasKey || id == idOrKey {
				steps = append(steps, r)
			}
		}
	}
	return steps
}

func (a *Admin) traceEvents(steps []traceStep) []TraceEvent {
	type call struct{ request, message string }
	ends, begun := make(map[call]*traceStep), make(map[call]bool)
	for i, s := range steps {
		switch c := (call{s.RequestID, s.MessageID}); s.Type {
		case protocol.TraceSubAfter:
			ends[c] = &steps[i]
		case protocol.TraceSubBefore:
			begun[c] = true
		}
	}
	var events []TraceEvent
	seen := make(map[traceStep]bool) // A trace message that was sent again after a timeout is stored twice.
	for _, s := range steps {
		c := call{s.RequestID, s.MessageID}
		if !seen[s] && (s.Type != protocol.TraceSubAfter || !begun[c]) {
			events = append(events, a.traceEvent(&s, ends[c]))
		}
		seen[s] = true
	}
	// A send goes before its message's other steps, although clocks differ and some clients note when it ended.
	first := make(map[string]time.Time)
	for _, e := range events {
		if known, found := first[e.MessageID]; !found || e.Time.Before(known) {
			first[e.MessageID] = e.Time
		}
	}
	timeOf := func(e TraceEvent) time.Time {
		if e.Kind == TraceSend {
			return first[e.MessageID]
		}
		return e.Time
	}
	// Steps in one millisecond go in the order in which they must have happened.
	order := []TraceKind{TraceSend, TraceTransaction, TraceRecall, TraceDelivery}
	slices.SortStableFunc(events, func(a, b TraceEvent) int {
		return cmp.Or(timeOf(a).Compare(timeOf(b)), slices.Index(order, a.Kind)-slices.Index(order, b.Kind))
	})
	return events
}

// traceEvent takes the end of a delivery too, if that is known.
func (a *Admin) traceEvent(s, end *traceStep) TraceEvent {
	e := TraceEvent{
		Status: statusOf(s), MessageID: s.MessageID, Time: timeOf(s.Time), Elapsed: time.Duration(s.CostMillis) * time.Millisecond,
		Group: a.ns.Unwrap(s.Group), ClientHost: s.ClientHost, Keys: strings.Fields(s.Keys),
		Topic: a.ns.Unwrap(s.Topic), Tag: s.Tag, BrokerAddress: s.StoreHost, FromCheck: s.FromCheck,
	}
	switch s.Type {
	case protocol.TracePub:
		e.Kind = TraceSend
	case protocol.TraceEndTransaction:
		e.Kind = TraceTransaction
	case protocol.TraceRecall:
		e.Kind = TraceRecall
	case protocol.TraceSubAfter:
		e.Kind, e.Time = TraceDelivery, timeOf(s.Time-s.CostMillis)
	case protocol.TraceSubBefore:
		e.Kind, e.Attempt, e.Status = TraceDelivery, int(s.Retries)+1, TraceUnfinished
		if end != nil {
			e.Status, e.Elapsed = statusOf(end), time.Duration(end.CostMillis)*time.Millisecond
		}
	}
	return e
}

func statusOf(s *traceStep) TraceStatus {
	switch {
	case s.State == protocol.TraceCommit:
		return TraceCommitted
	case s.State == protocol.TraceRollback:
		return TraceRolledBack
	case s.Type == protocol.TraceEndTransaction:
		return TraceUndecided
	case s.Success:
		return TraceOK
	case s.Result == protocol.TraceTimedOut:
		return TraceTimedOut
	}
	return TraceFailed
}
