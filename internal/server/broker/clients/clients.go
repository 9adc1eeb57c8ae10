// Package clients knows which producers and consumers are connected. Membership belongs to a connection, and ends
// when it closes, unregisters or stops sending heartbeats.
//
// Unlike Apache's brokers it keeps each member's own subscriptions, so members that differ cannot erase each other's.
package clients

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// MaxGroupsPerConnection bounds the producer and consumer groups of one connection together.
const MaxGroupsPerConnection = 10_000

// Bounds on the memory that memberships and their subscriptions take.
const (
	maxBytesPerConnection = 32 << 20
	maxBytes              = 512 << 20
)

// Member is one connection's place in one group, as of its last heartbeat. It never changes: the next replaces it.
type Member[Conn comparable] struct {
	Conn     Conn
	ClientID string
	Language remoting.Language
	Version  int16
	LastSeen time.Time
	// Consumer is zero for a producer.
	Consumer protocol.ConsumerData
	// Caller sent the heartbeat, and has the rights of that moment.
	Caller acl.Caller
}

// size estimates the memory that m takes as a member of a group.
func (m *Member[Conn]) size(key groupKey) int {
	const perMember, perSubscription, perTag = 400, 128, 16
	c := &m.Consumer
	size := perMember + len(key.name) + len(m.ClientID) + len(c.ConsumeType) + len(c.Model) + len(c.From)
	for _, s := range c.Subscriptions {
		size += perSubscription + len(s.Topic) + len(s.Expression) + len(s.ExpressionType) + perTag*(len(s.Tags)+len(s.TagCodes))
		for _, tag := range s.Tags {
			size += len(tag)
		}
	}
	return size
}

func (m *Member[Conn]) subscription(topic string) *protocol.Subscription {
	i := slices.IndexFunc(m.Consumer.Subscriptions, func(s protocol.Subscription) bool { return s.Topic == topic })
	if i < 0 {
		return nil
	}
	return &m.Consumer.Subscriptions[i]
}

func (m *Member[Conn]) topics() []string {
	var topics []string
	for _, s := range m.Consumer.Subscriptions {
		topics = append(topics, s.Topic)
	}
	slices.Sort(topics)
	return topics
}

type groupKey struct {
	name     string
	consumes bool
}

// Registry holds every member. The methods that change it return the consumer groups whose members must rebalance.
// The zero value is ready to use.
type Registry[Conn comparable] struct {
	mu     sync.RWMutex
	groups map[groupKey]map[Conn]*Member[Conn]
	joined map[Conn]map[groupKey]int // the size of each membership
	bytes  int
}

// Heartbeat adds or renews sender in the given groups. Its other groups stay as they are.
func (r *Registry[Conn]) Heartbeat(sender Member[Conn], producers []protocol.ProducerData, consumers []protocol.ConsumerData) (changed []string, err error) {
	members := make(map[groupKey]*Member[Conn])
	for _, p := range producers {
		members[groupKey{p.Group, false}] = &sender
	}
	for _, c := range consumers {
		member := sender
		member.Consumer = c
		members[groupKey{c.Group, true}] = &member
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.admit(sender.Conn, members); err != nil {
		return nil, err
	}
	for key, member := range members {
		old := r.join(key, member)
		if key.consumes && (old == nil || old.ClientID != member.ClientID || !slices.Equal(old.topics(), member.topics())) {
			changed = append(changed, key.name)
		}
	}
	return changed, nil
}

// admit checks the limits. A heartbeat that adds nothing always passes.
func (r *Registry[Conn]) admit(conn Conn, members map[groupKey]*Member[Conn]) error {
	joined := r.joined[conn]
	groups, held, growth := len(joined), 0, 0
	for _, size := range joined {
		held += size
	}
	for key, member := range members {
		old, renews := joined[key]
		if growth += member.size(key) - old; !renews {
			groups++
		}
	}
	switch {
	case groups > MaxGroupsPerConnection:
		return fmt.Errorf("one connection may join %d groups, not %d", MaxGroupsPerConnection, groups)
	case held+growth > maxBytesPerConnection:
		return fmt.Errorf("the subscriptions of one connection may take %d MiB", maxBytesPerConnection>>20)
	case r.bytes+growth > maxBytes:
		return fmt.Errorf("the subscriptions of all connections may take %d MiB", maxBytes>>20)
	}
	return nil
}

func (r *Registry[Conn]) join(key groupKey, m *Member[Conn]) (replaced *Member[Conn]) {
	if r.groups == nil {
		r.groups = make(map[groupKey]map[Conn]*Member[Conn])
		r.joined = make(map[Conn]map[groupKey]int)
	}
	if r.groups[key] == nil {
		r.groups[key] = make(map[Conn]*Member[Conn])
	}
	if r.joined[m.Conn] == nil {
		r.joined[m.Conn] = make(map[groupKey]int)
	}
	replaced = r.groups[key][m.Conn]
	size := m.size(key)
	r.bytes += size - r.joined[m.Conn][key]
	r.groups[key][m.Conn], r.joined[m.Conn][key] = m, size
	return replaced
}

// leave appends the group to changed if a consumer left it.
func (r *Registry[Conn]) leave(changed []string, key groupKey, conn Conn) []string {
	if r.groups[key][conn] == nil {
		return changed
	}
	if delete(r.groups[key], conn); len(r.groups[key]) == 0 {
		delete(r.groups, key)
	}
	r.bytes -= r.joined[conn][key]
	if delete(r.joined[conn], key); len(r.joined[conn]) == 0 {
		delete(r.joined, conn)
	}
	if key.consumes && !slices.Contains(changed, key.name) {
		changed = append(changed, key.name)
	}
	return changed
}

// Unregister takes a connection out of a producer group and a consumer group, either of which may be empty.
func (r *Registry[Conn]) Unregister(conn Conn, producerGroup, consumerGroup string) (changed []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leave(nil, groupKey{producerGroup, false}, conn)
	return r.leave(nil, groupKey{consumerGroup, true}, conn)
}

// Disconnect takes a connection out of every group.
func (r *Registry[Conn]) Disconnect(conn Conn) (changed []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.joined[conn] {
		changed = r.leave(changed, key, conn)
	}
	return changed
}

// Expire removes the members last seen before a time.
func (r *Registry[Conn]) Expire(before time.Time) (changed []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, members := range r.groups {
		for conn, m := range members {
			if m.LastSeen.Before(before) {
				changed = r.leave(changed, key, conn)
			}
		}
	}
	return changed
}

// Consumers returns a group's members by client id and, where one id has several connections, latest heartbeat first.
func (r *Registry[Conn]) Consumers(group string) []*Member[Conn] {
	return r.members(groupKey{group, true})
}

// Producers is Consumers for a producer group.
func (r *Registry[Conn]) Producers(group string) []*Member[Conn] {
	return r.members(groupKey{group, false})
}

func (r *Registry[Conn]) members(key groupKey) []*Member[Conn] {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.groups[key]), func(a, b *Member[Conn]) int {
		return cmp.Or(cmp.Compare(a.ClientID, b.ClientID), b.LastSeen.Compare(a.LastSeen))
	})
}

// ConsumerIDs returns a group's client ids, sorted. Each appears once: a second copy would be dealt queues that
// nobody reads.
func (r *Registry[Conn]) ConsumerIDs(group string) []string {
	var ids []string
	for _, m := range r.Consumers(group) {
		ids = append(ids, m.ClientID)
	}
	return slices.Compact(ids)
}

// ConsumerGroups lists the groups that have a consumer.
func (r *Registry[Conn]) ConsumerGroups() []string { return r.groupNames(true) }

// ProducerGroups lists the groups that have a producer.
func (r *Registry[Conn]) ProducerGroups() []string { return r.groupNames(false) }

func (r *Registry[Conn]) groupNames(consumes bool) []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var names []string
	for key := range r.groups {
		if key.consumes == consumes {
			names = append(names, key.name)
		}
	}
	return names
}

// Producer returns the latest connection on which a client is in any producer group under an accepted account, or nil.
func (r *Registry[Conn]) Producer(clientID string, accepts func(accessKey string) bool) (latest *Member[Conn]) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for key, members := range r.groups {
		if key.consumes {
			continue
		}
		for _, m := range members {
			if m.ClientID == clientID && accepts(m.Caller.AccessKey()) && (latest == nil || m.LastSeen.After(latest.LastSeen)) {
				latest = m
			}
		}
	}
	return latest
}

// Subscription returns conn's own subscription to a topic if it has one, else the group's newest, else nil.
func (r *Registry[Conn]) Subscription(conn Conn, group, topic string) (newest *protocol.Subscription) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	members := r.groups[groupKey{group, true}]
	if own := members[conn]; own != nil && own.subscription(topic) != nil {
		return own.subscription(topic)
	}
	for _, m := range members {
		if s := m.subscription(topic); s != nil && (newest == nil || s.Version > newest.Version) {
			newest = s
		}
	}
	return newest
}

// Subscriptions returns, by topic, the newest subscription of any member.
func (r *Registry[Conn]) Subscriptions(group string) map[string]protocol.Subscription {
	newest := make(map[string]protocol.Subscription)
	for _, m := range r.Consumers(group) {
		for _, s := range m.Consumer.Subscriptions {
			if old, found := newest[s.Topic]; !found || s.Version > old.Version {
				newest[s.Topic] = s
			}
		}
	}
	return newest
}

// Broadcasts reports whether conn consumes for the group in broadcast mode.
func (r *Registry[Conn]) Broadcasts(conn Conn, group string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	m := r.groups[groupKey{group, true}][conn]
	return m != nil && m.Consumer.Model == protocol.ModelBroadcasting
}
