package instance

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// These bound the memory, goroutines and connections that a NameServer's answer can cost.
const (
	maxRouteQueues  = 1 << 18
	maxRouteMembers = 4096
)

// Route says where a topic lives. It never changes: a new route is a new value.
type Route struct {
	Topic string
	// Data is the NameServer's answer, sorted by broker name.
	Data    protocol.Route
	Brokers []Broker // sorted by name
	// Readable holds the queues to consume, with a master or not, in Java's order.
	Readable []protocol.Queue
	// SendList is what sharding keys hash over: the pinned list as written or, without one, the write queues of
	// every broker by name. A broker that takes no sends for now is listed too.
	SendList []QueueRange
	// SendListErr is set if the pinned list cannot be read. SendList is then as it would be without one.
	SendListErr error

	hosts map[int32]string // of a static topic's queues; otherwise nil
}

// QueueRange is a broker's first Count queues.
type QueueRange struct {
	Broker string
	Count  int32
}

// Broker is one replica group.
type Broker struct {
	Name, Cluster string
	Master        string // empty while there is none
	Addrs         map[int64]string
	// ReadOnly is set while the topic or the broker lacks the permission to write.
	ReadOnly bool
	// WriteQueues is how many queues the topic has for sends here, even while there is no master. It is 0 if ReadOnly.
	WriteQueues int32
	// ReadQueues is how many queues consumers read here, whenever they have the permission.
	ReadQueues int32
}

func newRoute(topic string, data protocol.Route) (*Route, error) {
	slices.SortFunc(data.Brokers, func(a, b protocol.BrokerData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	slices.SortFunc(data.Queues, func(a, b protocol.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	r := &Route{Topic: topic, Data: data}
	members := 0
	for _, b := range data.Brokers {
		r.Brokers = append(r.Brokers, Broker{Name: b.BrokerName, Cluster: b.Cluster, Master: b.Addrs[protocol.MasterID], Addrs: b.Addrs})
		members += len(b.Addrs)
	}
	if members > maxRouteMembers {
		return nil, fmt.Errorf("rocketmq: the route of %s has %d masters and replicas; the limit is %d", topic, members, maxRouteMembers)
	}
	for _, q := range data.Queues {
		r.addQueues(q)
	}
	if data.OrderConfig != "" {
		if pinned, err := parseOrderConfig(data.OrderConfig); err != nil {
			r.SendListErr = fmt.Errorf("the NameServer's orderTopicConf for %s: %w", topic, err)
		} else {
			r.SendList = pinned
		}
	}
	if len(data.StaticMappings) > 0 {
		r.mapStatic()
	}
	var sendQueues int64
	for _, queues := range r.SendList {
		sendQueues += int64(queues.Count)
	}
	if max(sendQueues, int64(len(r.Readable))) >= maxRouteQueues {
		return nil, fmt.Errorf("rocketmq: the route of %s has %d queues or more, which is the limit", topic, maxRouteQueues)
	}
	return r, nil
}

func (r *Route) addQueues(q protocol.QueueData) {
	if q.Perm&protocol.PermRead != 0 {
		r.Readable = appendQueues(r.Readable, r.Topic, q.BrokerName, q.ReadQueues)
	}
	if q.WriteQueues > 0 {
		r.SendList = append(r.SendList, QueueRange{q.BrokerName, q.WriteQueues})
	}
	if b := r.Broker(q.BrokerName); b != nil {
		b.ReadQueues, b.ReadOnly = max(q.ReadQueues, 0), q.Perm&protocol.PermWrite == 0
		if !b.ReadOnly {
			b.WriteQueues = max(q.WriteQueues, 0)
		}
	}
}

// appendQueues appends a broker's first count queues, stopping at the limit of a route.
func appendQueues(queues []protocol.Queue, topic, broker string, count int32) []protocol.Queue {
	for id := int32(0); id < count && len(queues) < maxRouteQueues; id++ {
		queues = append(queues, protocol.Queue{Topic: topic, BrokerName: broker, ID: id})
	}
	return queues
}

// parseOrderConfig reads "broker:count;..." as Java does: in the order written, with any repeats and spaces.
func parseOrderConfig(config string) (list []QueueRange, _ error) {
	entries := strings.Split(strings.TrimRight(config, ";"), ";")
	if len(entries) > maxRouteMembers {
		return nil, fmt.Errorf("it has %d entries; the limit is %d", len(entries), maxRouteMembers)
	}
	for _, entry := range entries {
		broker, rest, _ := strings.Cut(entry, ":")
		text, _, _ := strings.Cut(rest, ":")
		count, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the entry %.60q is not of the form broker:count", entry)
		}
		if count > 0 {
			list = append(list, QueueRange{broker, int32(count)})
		}
	}
	return list, nil
}

// IsPinned reports whether the NameServer fixes the queues that sharding keys hash over.
func (r *Route) IsPinned() bool { return r.Data.OrderConfig != "" || r.IsStatic() }

func (r *Route) equal(other *Route) bool {
	return other != nil && r.Data.OrderConfig == other.Data.OrderConfig && slices.Equal(r.Data.Queues, other.Data.Queues) &&
		maps.Equal(r.hosts, other.hosts) && slices.Equal(r.SendList, other.SendList) &&
		slices.EqualFunc(r.Brokers, other.Brokers, func(a, b Broker) bool { return a.Name == b.Name && maps.Equal(a.Addrs, b.Addrs) })
}

// Broker returns the replica group of that name, or nil.
func (r *Route) Broker(name string) *Broker {
	at, found := slices.BinarySearchFunc(r.Brokers, name, func(b Broker, name string) int { return cmp.Compare(b.Name, name) })
	if !found {
		return nil
	}
	return &r.Brokers[at]
}

// Master returns the address that takes a broker's writes.
func (r *Route) Master(broker string) (string, error) {
	if b := r.Broker(broker); b != nil && b.Master != "" {
		return b.Master, nil
	}
	return "", fmt.Errorf("%w: %s has no master in the route of %s", ErrQueueUnavailable, broker, r.Topic)
}

// Reader returns the preferred member of a replica group, or else its master, or else its first replica.
func (r *Route) Reader(broker string, preferredID int64) (addr string, id int64, err error) {
	b := r.Broker(broker)
	if b == nil || len(b.Addrs) == 0 {
		return "", 0, fmt.Errorf("%w: %s is not in the route of %s", ErrQueueUnavailable, broker, r.Topic)
	}
	if id = preferredID; b.Addrs[id] == "" {
		id = slices.Min(slices.Collect(maps.Keys(b.Addrs)))
	}
	return b.Addrs[id], id, nil
}

// replicas returns the addresses behind a queue's master, if it has one. A proxy gives them its own. A nil route has none.
func (r *Route) replicas(q protocol.Queue) []string {
	if r == nil {
		return nil
	}
	b := r.Broker(r.Host(q))
	if b == nil || b.Master == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(b.Addrs)), func(addr string) bool { return addr == b.Master })
}

// members yields the id and address of every broker process. A nil route has none.
func (r *Route) members() iter.Seq2[int64, string] {
	return func(yield func(int64, string) bool) {
		if r == nil {
			return
		}
		for _, broker := range r.Brokers {
			for id, addr := range broker.Addrs {
				if !yield(id, addr) {
					return
				}
			}
		}
	}
}
