package group

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	conflictCheckInterval = time.Minute
	// conflictCheckPause lets a burst of changes cost one comparison.
	conflictCheckPause = 200 * time.Millisecond
)

// Conflict is a topic on which two members subscribe differently. The consumer package documents it.
type Conflict struct{ Topic, Member, Ours, Theirs string }

func (m *Member) Conflicts() []Conflict {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.conflicts
}

func (m *Member) watchConflicts(ctx context.Context) {
	for {
		m.comparison.Wait(ctx, conflictCheckInterval)
		if syncx.Sleep(ctx, conflictCheckPause) != nil {
			return
		}
		found, err := m.findConflicts(ctx)
		if err != nil {
			continue // The rebalance reports a broker that does not answer.
		}
		m.mu.Lock()
		known := m.conflicts
		m.conflicts = found
		m.mu.Unlock()
		for _, c := range found {
			if !slices.Contains(known, c) {
				m.Events.Warn(rocketmq.Event{
					Kind: status.EventSubscriptionConflict, Topic: c.Topic, Err: m.Config.Conflicting(c),
					Detail: "members of the group subscribe differently, which loses messages",
				})
			}
		}
	}
}

// findConflicts compares subscriptions with the next member in order. If any
// two members differ then two neighbours do, so one question each is enough.
func (m *Member) findConflicts(ctx context.Context) (conflicts []Conflict, _ error) {
	subs := m.Profile().Subscriptions
	routed := slices.IndexFunc(subs, func(sub transport.Subscription) bool {
		_, found := m.Transport.LastReadable(sub.Topic.Name)
		return found
	})
	if routed < 0 {
		return nil, nil
	}
	via := subs[routed].Topic.Name
	members, err := m.Transport.List(ctx, via)
	if err != nil || len(members) < 2 {
		return nil, err
	}
	id := members[(slices.Index(members, m.Owner.Client)+1)%len(members)]
	peer, err := m.Transport.Ask(ctx, via, id)
	if errors.Is(err, rocketmq.ErrPermissionDenied) {
		id = ""
		peer.Subscriptions, err = m.Transport.Recorded(ctx, via)
	}
	ours, theirs := filtersByTopic(m.Profile().Subscriptions), filtersByTopic(peer.Subscriptions)
	topics := maps.Clone(ours)
	maps.Copy(topics, theirs)
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if ours[topic] != theirs[topic] {
			conflicts = append(conflicts, Conflict{topic, id, ours[topic], theirs[topic]})
		}
	}
	return conflicts, err
}

// filtersByTopic writes equal filters alike, and leaves out retry topics, which clients add by themselves.
func filtersByTopic(subs []transport.Subscription) map[string]string {
	filters := make(map[string]string, len(subs))
	for _, s := range subs {
		switch text := s.Filter.String(); {
		case s.Topic.Kind == transport.OwnRetries || s.Topic.Kind == transport.OthersRetries:
		case s.Filter.IsSQL():
			filters[s.Topic.Name] = strings.TrimSpace(text)
		default:
			filters[s.Topic.Name] = rocketmq.Tags(slices.Sorted(strings.SplitSeq(text, "||"))...).String()
		}
	}
	return filters
}
