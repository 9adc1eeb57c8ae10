package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// blockedAfter is how long a handler may run, or a queue with buffered messages rest, before it counts as blocked.
	blockedAfter = time.Minute
	// settleTime lets a rebalance finish before ownership is looked at a second time.
	settleTime = time.Second
)

// groupView is one look at a running group.
type groupView struct {
	name    string
	at      time.Time
	members []memberView
	// shared is true where members do not divide the queues among them.
	shared bool
	// queues are those of the members' topics.
	queues []rocketmq.Queue
}

type memberView struct {
	id   string
	info RunningInfo
	err  error
}

// diagnoseGroup reports only what two looks agree on, because every rebalance passes through unowned queues.
func (a *Admin) diagnoseGroup(ctx context.Context, brokers []Broker, group string) ([]Finding, error) {
	view, err := a.viewGroup(ctx, brokers, group)
	first := view.findings()
	if len(first) == 0 || syncx.Sleep(ctx, settleTime) != nil {
		return first, err
	}
	view, err = a.viewGroup(ctx, brokers, group)
	return slices.DeleteFunc(view.findings(), func(f Finding) bool {
		return !slices.ContainsFunc(first, func(g Finding) bool { return g.Kind == f.Kind && g.Queue == f.Queue && g.ClientID == f.ClientID })
	}), err
}

func (a *Admin) viewGroup(ctx context.Context, brokers []Broker, group string) (groupView, error) {
	members, err := a.members(ctx, brokers, group)
	view := groupView{name: group, at: time.Now(), shared: members.Broadcasting || members.Type == PopConsumer}
	view.members, _ = syncx.Map(maxParallel, members.Connections, func(c Connection) (memberView, error) {
		info, err := a.runningInfo(ctx, brokers, &protocol.RunningInfoRequest{Group: a.ns.Wrap(group), ClientID: c.ClientID})
		return memberView{id: c.ClientID, info: info, err: err}, nil
	})
	// Pull consumers may choose their queues by hand, and Java's do not say which they hold.
	view.shared = view.shared || members.Type == PullConsumer
	if view.shared {
		return view, err
	}
	var topics []string
	for _, m := range view.members {
		for _, s := range m.info.Subscriptions {
			topics = append(topics, s.Topic)
		}
	}
	slices.Sort(topics)
	for _, topic := range slices.Compact(topics) {
		routes, routeErr := a.Routes(ctx, topic)
		if !errors.Is(routeErr, rocketmq.ErrTopicNotFound) {
			err = merge(err, routeErr)
		}
		for _, r := range routes {
			for id := 0; id < min(r.Config.ReadQueues, maxQueues) && !r.Config.DenyReads; id++ {
				view.queues = append(view.queues, rocketmq.Queue{Topic: topic, Broker: r.Broker, ID: id})
			}
		}
	}
	return view, err
}

func (v *groupView) findings() (findings []Finding) {
	var answered []memberView
	for _, m := range v.members {
		if m.err == nil {
			answered = append(answered, m)
			findings = append(findings, v.blocked(m)...)
		} else if !errors.Is(m.err, ErrNotFound) {
			findings = append(findings, Finding{Kind: MemberUnresponsive, ClientID: m.id, Detail: fmt.Sprintf(
				"%s is connected but gives no running info (%v); if it is frozen, its queues are not being read", m.id, m.err)})
		}
	}
	findings = append(findings, conflicts(answered)...)
	if !v.shared && len(answered) == len(v.members) {
		findings = append(findings, v.ownership()...)
	}
	for i := range findings {
		findings[i].Group = v.name
	}
	return findings
}

func conflicts(members []memberView) []Finding {
	describe := func(m memberView) string {
		var parts []string
		for _, s := range m.info.Subscriptions {
			if !protocol.IsRetryTopic(s.Topic) {
				parts = append(parts, fmt.Sprintf("%s %q", s.Topic, s.Expression))
			}
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	for _, m := range members {
		if first := members[0]; describe(m) != describe(first) {
			return []Finding{{Kind: ConflictingSubscriptions, Serious: true, Detail: fmt.Sprintf(
				"%s subscribes to %s but %s to %s, so each skips messages that the other wants; give them equal subscriptions or separate groups",
				first.id, describe(first), m.id, describe(m))}}
		}
	}
	return nil
}

func (v *groupView) blocked(m memberView) (findings []Finding) {
	report := func(q rocketmq.Queue, detail string) {
		if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Queue == q }) {
			findings = append(findings, Finding{Kind: HandlerBlocked, Serious: true, ClientID: m.id, Queue: q, Detail: detail + "; its stacks show where"})
		}
	}
	for _, w := range m.info.Workers {
		if w.Busy >= blockedAfter {
			report(w.Queue, fmt.Sprintf("%s in %s has been handling message %s (%s, offset %d) for %v",
				w.Name, m.id, w.MessageID, w.Queue, w.Offset, w.Busy.Round(time.Second)))
		}
	}
	for _, q := range m.info.Queues {
		// A queue that was idle for long also has an old time, until its next message is done. Hence the second look.
		if rest := v.at.Sub(q.LastConsumedAt); q.Buffered > 0 && !q.LastConsumedAt.IsZero() && rest >= blockedAfter {
			report(q.Queue, strings.TrimSuffix(fmt.Sprintf("%s holds %d messages of %s and has finished none for %v: %s",
				m.id, q.Buffered, q.Queue, rest.Round(time.Second), q.Stalled), ": "))
		}
	}
	return findings
}

func (v *groupView) ownership() (findings []Finding) {
	owners := make(map[rocketmq.Queue][]string)
	for _, m := range v.members {
		idle := true
		for _, held := range m.info.Queues {
			owners[held.Queue] = append(owners[held.Queue], m.id)
			idle = idle && protocol.IsRetryTopic(held.Queue.Topic)
		}
		if idle && len(v.members) > 1 {
			findings = append(findings, Finding{Kind: MemberIdle, ClientID: m.id, Detail: fmt.Sprintf(
				"%s holds no queue; a group cannot use more members than its topics have queues, so add queues or use pop consumers", m.id)})
		}
	}
	for _, q := range v.queues {
		switch held := owners[q]; {
		case len(held) == 0 && !protocol.IsRetryTopic(q.Topic): // Java learns of a new retry topic up to 30 s late
			findings = append(findings, Finding{Kind: QueueWithoutOwner, Serious: true, Queue: q, Detail: fmt.Sprintf(
				"no member reads %s; check that all members have the same topics and allocator and distinct client ids, or wait out a dead member's lock", q)})
		case len(held) > 1:
			findings = append(findings, Finding{Kind: QueueWithSeveralOwners, Serious: true, Queue: q, Detail: fmt.Sprintf(
				"%s is read by %s, which repeats messages; check that all members have the same allocator", q, strings.Join(held, " and "))})
		}
	}
	return findings
}
