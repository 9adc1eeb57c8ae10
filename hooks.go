package rocketmq

import (
	"context"
	"slices"
	"time"
)

// Hooks observe all producers and consumers of a client, for tracing and
// metrics. Any field may be nil, and an unset hook costs nothing. Hooks are
// called from many goroutines at once and must return quickly.
type Hooks struct {
	// BeforeSend is called once per valid message, however many attempts it
	// takes. AfterSend gets the context that it returns.
	BeforeSend func(ctx context.Context, send *SendInfo) context.Context
	// AfterSend is called once for each BeforeSend, when the outcome is final.
	AfterSend func(ctx context.Context, send *SendInfo, outcome SendOutcome)
	// BeforeHandle is called before each call of a consumer's handler. The
	// handler and AfterHandle get the context that it returns.
	BeforeHandle func(ctx context.Context, handle *HandleInfo) context.Context
	// AfterHandle is called when the handler has returned or panicked.
	AfterHandle func(ctx context.Context, handle *HandleInfo, outcome HandleOutcome)
	// OnEvent gets the events of the client and of its producers and consumers.
	OnEvent func(Event)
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
	// Attempts counts the requests that were made.
	Attempts int
	// Elapsed is the time since BeforeSend.
	Elapsed time.Duration
	// Err is what the caller gets.
	Err error
}

// HandleInfo describes one call of a consumer's handler.
type HandleInfo struct {
	// Group is the consumer group.
	Group string
	// Deliveries has one message, or several for a batch handler. Do not change them.
	Deliveries []*Delivery
}

// HandleOutcome is how a call of a handler ended.
type HandleOutcome struct {
	// Elapsed is how long the handler ran.
	Elapsed time.Duration
	// Err is what the handler returned, or its panic as an error.
	Err error
}

// mergeHooks returns hooks that call all of the list. Each Before and its
// After are both set or both nil, so that callers test only one.
func mergeHooks(list []Hooks) Hooks {
	var sends []hookPair[SendInfo, SendOutcome]
	var handles []hookPair[HandleInfo, HandleOutcome]
	var merged Hooks
	for _, h := range list {
		if h.BeforeSend != nil || h.AfterSend != nil {
			sends = append(sends, hookPair[SendInfo, SendOutcome]{h.BeforeSend, h.AfterSend})
		}
		if h.BeforeHandle != nil || h.AfterHandle != nil {
			handles = append(handles, hookPair[HandleInfo, HandleOutcome]{h.BeforeHandle, h.AfterHandle})
		}
		if earlier := merged.OnEvent; earlier == nil {
			merged.OnEvent = h.OnEvent
		} else if h.OnEvent != nil {
			merged.OnEvent = func(e Event) { earlier(e); h.OnEvent(e) }
		}
	}
	merged.BeforeSend, merged.AfterSend = chain(sends)
	merged.BeforeHandle, merged.AfterHandle = chain(handles)
	return merged
}

type hookPair[Info, Outcome any] struct {
	before func(context.Context, *Info) context.Context
	after  func(context.Context, *Info, Outcome)
}

func chain[Info, Outcome any](pairs []hookPair[Info, Outcome]) (
	before func(context.Context, *Info) context.Context,
	after func(context.Context, *Info, Outcome),
) {
	if len(pairs) == 0 {
		return nil, nil
	}
	before = func(ctx context.Context, info *Info) context.Context {
		for _, pair := range pairs {
			if pair.before != nil {
				ctx = pair.before(ctx, info)
			}
		}
		return ctx
	}
	after = func(ctx context.Context, info *Info, outcome Outcome) {
		for _, pair := range slices.Backward(pairs) {
			if pair.after != nil {
				pair.after(ctx, info, outcome)
			}
		}
	}
	return before, after
}
