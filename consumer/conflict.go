package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	conflictCheckInterval = time.Minute
	// conflictCheckPause lets a burst of changes cost one comparison.
	conflictCheckPause = 200 * time.Millisecond
	// relayTimeout outlasts the broker's wait for a silent member, so that the broker is not blamed.
	relayTimeout = 15 * time.Second
)

// Conflict is a topic on which two members of a group subscribe differently.
// Each then skips, or never reads, messages that the other wants.
type Conflict struct {
	// Topic has no namespace.
	Topic string
	// Member is the other's client id. It is empty if only the broker's record of the group could be read.
	Member string
	// Ours and Theirs are the filter expressions, or "" for no subscription.
	Ours, Theirs string
}

// Error names both subscriptions.
func (c *Conflict) Error() string {
	describe := func(expression string) string {
		if expression == "" {
			return "does not subscribe"
		}
		return fmt.Sprintf("subscribes to %q", expression)
	}
	return fmt.Sprintf("on topic %s this member %s but %s %s; give them the same subscriptions or separate groups",
		c.Topic, describe(c.Ours), strings.TrimSpace("member "+c.Member), describe(c.Theirs))
}

// watchConflicts compares subscriptions with the next member in order. If any
// two members differ then two neighbours do, so one question each is enough.
func (m *member) watchConflicts(ctx context.Context) {
	tick := time.NewTicker(conflictCheckInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-m.comparison:
		}
		if syncx.Sleep(ctx, conflictCheckPause) != nil {
			return
		}
		if found, err := m.findConflicts(ctx); err == nil {
			m.setConflicts(found)
		} else if ctx.Err() == nil {
			m.in.Log().WithField("group", m.group).WithError(err).Debug("cannot compare subscriptions")
		}
	}
}

func (m *member) setConflicts(found []Conflict) {
	m.mu.Lock()
	known := m.conflicts
	m.conflicts = found
	m.mu.Unlock()
	for _, c := range found {
		if !slices.Contains(known, c) {
			m.emit(rocketmq.Event{Kind: EventSubscriptionConflict, Topic: c.Topic, Err: &c, Detail: "members of the group subscribe differently, which loses messages"})
		}
	}
}

func (m *member) findConflicts(ctx context.Context) ([]Conflict, error) {
	subs := m.subscriptions()
	var route *instance.Route
	for _, sub := range subs {
		if route = m.in.CachedRoute(sub.wireTopic); route != nil && len(route.Brokers) > 0 {
			break
		}
	}
	if route == nil || len(route.Brokers) == 0 {
		return nil, nil
	}
	members, err := m.listMembers(ctx, route)
	if err != nil || len(members) < 2 {
		return nil, err
	}
	peer := members[(slices.Index(members, m.in.ClientID())+1)%len(members)]
	info, err := m.runningInfoOf(ctx, route, peer)
	theirs := info.Subscriptions
	if errors.Is(err, rocketmq.ErrPermissionDenied) {
		peer = ""
		theirs, err = m.recordedSubscriptions(ctx, route)
	}
	if err != nil {
		return nil, err
	}
	return m.compareSubscriptions(m.HeartbeatData().Subscriptions, theirs, peer), nil
}

// runningInfoOf asks another member, by way of the route's first broker.
func (c *core) runningInfoOf(ctx context.Context, route *instance.Route, peer string) (info protocol.RunningInfo, _ error) {
	addr, _, err := route.Reader(route.Brokers[0].Name, protocol.MasterID)
	if err != nil {
		return info, err
	}
	request := protocol.NewRequest(protocol.ReqRunningInfo, &protocol.RunningInfoRequest{Group: c.wireGroup, ClientID: peer}, nil)
	response, err := c.in.CallWithin(ctx, addr, request, relayTimeout)
	if err == nil {
		err = c.in.Refusal(addr, response)
	}
	if err != nil {
		return info, err
	}
	return protocol.DecodeRunningInfo(response.Body)
}

func (m *member) recordedSubscriptions(ctx context.Context, route *instance.Route) ([]protocol.Subscription, error) {
	addr, _, err := route.Reader(route.Brokers[0].Name, protocol.MasterID)
	if err != nil {
		return nil, err
	}
	response, err := m.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqConsumerConnections, &protocol.GroupRequest{Group: m.wireGroup}, nil))
	if err != nil {
		return nil, err
	}
	var group protocol.Connections
	err = protocol.DecodeBody(response.Body, &group)
	return slices.Collect(maps.Values(group.Subscriptions)), err
}

func (c *core) compareSubscriptions(ours, theirs []protocol.Subscription, peer string) []Conflict {
	ourFilters, theirFilters := filtersByTopic(ours), filtersByTopic(theirs)
	topics := maps.Clone(ourFilters)
	maps.Copy(topics, theirFilters)
	var conflicts []Conflict
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if ourFilters[topic] != theirFilters[topic] {
			conflicts = append(conflicts, Conflict{Topic: c.in.Namespace().Unwrap(topic), Member: peer, Ours: ourFilters[topic], Theirs: theirFilters[topic]})
		}
	}
	return conflicts
}

// filtersByTopic writes equal filters alike, and leaves out retry topics, which clients add by themselves.
func filtersByTopic(subs []protocol.Subscription) map[string]string {
	filters := make(map[string]string, len(subs))
	for _, s := range subs {
		switch {
		case protocol.IsRetryTopic(s.Topic):
		case s.ExpressionType == protocol.ExpressionSQL92:
			filters[s.Topic] = strings.TrimSpace(s.Expression)
		default:
			filters[s.Topic] = rocketmq.Tags(slices.Sorted(slices.Values(protocol.ParseTags(s.Expression)))...).String()
		}
	}
	return filters
}
