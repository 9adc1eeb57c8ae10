package instance

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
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
	// Readable holds the queues to consume, with a master or not. Writable holds those that take sends now.
	// Both are in Java's order.
	Readable, Writable []protocol.Queue
}

// Broker is one replica group.
type Broker struct {
	Name, Cluster string
	Master        string // empty while there is none
	Addrs         map[int64]string
	// WriteQueues is how many queues the topic has for sends here, even while there is no master.
	WriteQueues int32
}

func newRoute(topic string, data protocol.Route) (*Route, error) {
	slices.SortFunc(data.Brokers, func(a, b protocol.BrokerData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	slices.SortFunc(data.Queues, func(a, b protocol.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	writeQueues := parseOrderConfig(data.OrderConfig)
	r := &Route{Topic: topic, Data: data}
	for _, q := range data.Queues {
		if q.Perm&protocol.PermWrite != 0 && data.OrderConfig == "" {
			writeQueues[q.BrokerName] = q.WriteQueues
		}
		if q.Perm&protocol.PermRead != 0 {
			r.Readable = appendQueues(r.Readable, topic, q.BrokerName, q.ReadQueues)
		}
	}
	total, members := 0, 0
	for _, b := range data.Brokers {
		broker := Broker{Name: b.BrokerName, Cluster: b.Cluster, Master: b.Addrs[protocol.MasterID], Addrs: b.Addrs, WriteQueues: max(writeQueues[b.BrokerName], 0)}
		r.Brokers = append(r.Brokers, broker)
		members += len(b.Addrs)
		total += int(min(broker.WriteQueues, maxRouteQueues))
		if broker.Master != "" {
			r.Writable = appendQueues(r.Writable, topic, broker.Name, broker.WriteQueues)
		}
	}
	if max(total, len(r.Readable)) >= maxRouteQueues {
		return nil, fmt.Errorf("rocketmq: the route of %s has %d queues or more, which is the limit", topic, maxRouteQueues)
	}
	if members > maxRouteMembers {
		return nil, fmt.Errorf("rocketmq: the route of %s has %d masters and replicas; the limit is %d", topic, members, maxRouteMembers)
	}
	return r, nil
}

// appendQueues appends a broker's first count queues, stopping at the limit of a route.
func appendQueues(queues []protocol.Queue, topic, broker string, count int32) []protocol.Queue {
	for id := int32(0); id < count && len(queues) < maxRouteQueues; id++ {
		queues = append(queues, protocol.Queue{Topic: topic, BrokerName: broker, ID: id})
	}
	return queues
}

// parseOrderConfig reads "broker:count;...", skipping what does not fit.
func parseOrderConfig(config string) map[string]int32 {
	counts := make(map[string]int32)
	for entry := range strings.SplitSeq(config, ";") {
		broker, text, _ := strings.Cut(entry, ":")
		if count, err := strconv.ParseInt(text, 10, 32); err == nil {
			counts[broker] = int32(count)
		}
	}
	return counts
}

func (r *Route) equal(other *Route) bool {
	return other != nil && slices.Equal(r.Data.Queues, other.Data.Queues) &&
		slices.EqualFunc(r.Brokers, other.Brokers, func(a, b Broker) bool {
			return a.Name == b.Name && a.WriteQueues == b.WriteQueues && maps.Equal(a.Addrs, b.Addrs)
		})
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
