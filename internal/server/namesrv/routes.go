package namesrv

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// groupsWhere returns the matching groups by name, so that every NameServer answers alike. It needs t.mu.
func (t *routeTable) groupsWhere(matches func(*group) bool) (groups []*group) {
	for _, g := range t.groups {
		if matches(g) {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b *group) int { return strings.Compare(a.name, b.name) })
	return groups
}

// inCluster matches every group if cluster is empty.
func inCluster(cluster string) func(*group) bool {
	return func(g *group) bool { return cluster == "" || g.cluster == cluster }
}

func (t *routeTable) route(topic string) (route protocol.Route) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, g := range t.groupsWhere(func(g *group) bool { _, has := g.topics[topic]; return has }) {
		route.Brokers = append(route.Brokers, g.data())
		route.Queues = append(route.Queues, g.topics[topic].QueueData)
	}
	return route
}

func (t *routeTable) clusterInfo() protocol.ClusterInfo {
	t.mu.RLock()
	defer t.mu.RUnlock()
	info := protocol.ClusterInfo{Brokers: make(map[string]protocol.BrokerData), Clusters: make(map[string][]string)}
	for _, g := range t.groupsWhere(inCluster("")) {
		info.Brokers[g.name] = g.data()
		info.Clusters[g.cluster] = append(info.Clusters[g.cluster], g.name)
	}
	return info
}

func (t *routeTable) membersOf(cluster, brokerName string) protocol.BrokerData {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if g := t.groups[brokerName]; g != nil {
		return g.data()
	}
	return protocol.BrokerData{Cluster: cluster, BrokerName: brokerName}
}

func (t *routeTable) topics(cluster string) protocol.TopicList {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var names []string
	for _, g := range t.groupsWhere(inCluster(cluster)) {
		names = slices.AppendSeq(names, maps.Keys(g.topics))
	}
	slices.Sort(names)
	return protocol.TopicList{Topics: slices.Compact(names)}
}

// systemTopics lists the topics named after clusters and brokers, and a broker to ask for the others.
func (t *routeTable) systemTopics() (list protocol.TopicList) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, g := range t.groupsWhere(inCluster("")) {
		list.Topics = append(list.Topics, g.cluster, g.name)
		list.BrokerAddr = g.members[g.lowestID()].Addr
	}
	slices.Sort(list.Topics)
	list.Topics = slices.Compact(list.Topics)
	return list
}

func (t *routeTable) deleteTopic(topic, cluster string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, g := range t.groupsWhere(inCluster(cluster)) {
		t.entries -= len(g.topics)
		delete(g.topics, topic)
		t.entries += len(g.topics)
	}
}

// addTopic ignores the queues of brokers that have not registered.
func (t *routeTable) addTopic(topic string, queues []protocol.QueueData) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(topic) > maxNameLength || t.entries+len(queues) > maxEntries {
		return fmt.Errorf("the name is over %d bytes, or the limit of %d topics is reached", maxNameLength, maxEntries)
	}
	for _, q := range queues {
		if g := t.groups[q.BrokerName]; g != nil {
			t.put(g, topic, q, true)
		}
	}
	return nil
}

// setWritable changes the permission of every topic of a broker, and counts them.
func (t *routeTable) setWritable(brokerName string, writable bool) int32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.groups[brokerName]
	if g == nil {
		return 0
	}
	for name, entry := range g.topics {
		entry.pinned = true
		if entry.Perm &^= protocol.PermWrite; writable {
			entry.Perm |= protocol.PermWrite
		}
		g.topics[name] = entry
	}
	return int32(len(g.topics))
}
