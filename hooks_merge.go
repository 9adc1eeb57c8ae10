package rocketmq

import (
	"context"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

func (s *settings) buildHooks() (list []Hooks, _ error) {
	for _, build := range s.hooks {
		hooks, err := build(ClientInfo{ID: s.ClientID, Namespace: string(s.Namespace)})
		if err != nil {
			return nil, err
		}
		list = append(list, hooks)
	}
	if s.tracer != nil {
		// It comes last, so that no other hook can replace the context that it returns.
		list = append(list, s.tracer.hooks())
	}
	return list, nil
}

// mergeHooks returns hooks that call all of the list. Each Before and its
// After are both set or both nil, so that callers test only one. Their
// panics go to panicked, and the rest of the list still runs.
func mergeHooks(list []Hooks, panicked func(hook string, err error)) Hooks {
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
		merged.AfterTransaction = both(h.AfterTransaction, merged.AfterTransaction)
		merged.AfterReceive = both(h.AfterReceive, merged.AfterReceive)
		merged.OnJoin = bothJoins(merged.OnJoin, h.OnJoin)
		if earlier := merged.OnEvent; earlier == nil {
			merged.OnEvent = h.OnEvent
		} else if h.OnEvent != nil {
			merged.OnEvent = func(e Event) { earlier(e); h.OnEvent(e) }
		}
	}
	merged.BeforeSend, merged.AfterSend = chain(sends, func(err error) { panicked("a BeforeSend or AfterSend hook", err) })
	merged.BeforeHandle, merged.AfterHandle = chain(handles, func(err error) { panicked("a BeforeHandle or AfterHandle hook", err) })
	return merged
}

func both[Info any](first, second func(context.Context, *Info)) func(context.Context, *Info) {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(ctx context.Context, info *Info) { first(ctx, info); second(ctx, info) }
}

func bothJoins(first, second func(*MemberInfo) func()) func(*MemberInfo) func() {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(member *MemberInfo) func() {
		ends := []func(){first(member), second(member)}
		return func() {
			for _, stopped := range slices.Backward(ends) {
				if stopped != nil {
					stopped()
				}
			}
		}
	}
}

type hookPair[Info, Outcome any] struct {
	before func(context.Context, *Info) context.Context
	after  func(context.Context, *Info, Outcome)
}

func chain[Info, Outcome any](pairs []hookPair[Info, Outcome], panicked func(error)) (
	before func(context.Context, *Info) context.Context,
	after func(context.Context, *Info, Outcome),
) {
	if len(pairs) == 0 {
		return nil, nil
	}
	before = func(ctx context.Context, info *Info) context.Context {
		for _, pair := range pairs {
			if pair.before == nil {
				continue
			}
			var next context.Context
			if err := syncx.Guard(func() { next = pair.before(ctx, info) }); err != nil {
				panicked(err)
			} else if next != nil {
				ctx = next
			}
		}
		return ctx
	}
	after = func(ctx context.Context, info *Info, outcome Outcome) {
		for _, pair := range slices.Backward(pairs) {
			if pair.after == nil {
				continue
			}
			if err := syncx.Guard(func() { pair.after(ctx, info, outcome) }); err != nil {
				panicked(err)
			}
		}
	}
	return before, after
}
