package instance

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// mapStatic gives a static topic its logical queues. They all bear one made-up broker name, as in Java, and each is
// served by the broker that lists it with the highest epoch.
func (r *Route) mapStatic() {
	mappings := slices.SortedFunc(maps.Values(r.Data.StaticMappings), func(a, b protocol.StaticMapping) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.BrokerName, b.BrokerName))
	})
	var total int32
	r.hosts = map[int32]string{}
	for _, m := range mappings {
		total = max(total, m.TotalQueues)
		for id := range m.Queues {
			r.hosts[id] = m.BrokerName
		}
	}
	name := protocol.StaticBrokerName(mappings[len(mappings)-1].Scope)
	r.Readable, r.SendList, r.SendListErr = appendQueues(nil, r.Topic, name, total), []QueueRange{{name, total}}, nil
}

func (r *Route) IsStatic() bool { return r.hosts != nil }

// Host returns the name of the broker that serves a queue. That is the queue's own, unless the topic is a static one.
func (r *Route) Host(q protocol.Queue) string {
	if protocol.IsStaticBrokerName(q.BrokerName) {
		return cmp.Or(r.hosts[q.ID], q.BrokerName)
	}
	return q.BrokerName
}
