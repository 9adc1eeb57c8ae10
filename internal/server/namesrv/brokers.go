package namesrv

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Limits on what brokers can register.
const (
	maxBrokers = 4096
	// maxEntries counts each topic once for every replica group that has it.
	maxEntries    = 2_000_000
	maxNameLength = 1024
)

// routeTable holds the registered brokers and their topics.
type routeTable struct {
	log logrus.FieldLogger

	mu      sync.RWMutex
	groups  map[string]*group  // by broker name
	members map[string]*member // by address
	entries int
	// departed has, by broker name, an encoded protocol.KnownBroker for each group that has left.
	departed map[string]string
}

// group is the brokers of one name. Its topics stay for as long as any of them does.
type group struct {
	name, cluster string
	actingMaster  bool
	members       map[int64]*member
	topics        map[string]topicEntry
}

type member struct {
	protocol.BrokerIdentity
	haAddr  string
	version protocol.DataVersion
	conn    *listener.Conn
	seen    time.Time
	timeout time.Duration
}

type topicEntry struct {
	protocol.QueueData
	// pinned says that an administrator set Perm, which holds until the broker's topics change.
	pinned bool
}

func newRouteTable(log logrus.FieldLogger) *routeTable {
	return &routeTable{log: log, groups: make(map[string]*group), members: make(map[string]*member), departed: make(map[string]string)}
}

// register adds or refreshes m and the topics that it lists, which may be only those that changed.
func (t *routeTable) register(m *member, h *protocol.RegisterBrokerRequest, topics map[string]protocol.TopicConfig) (reply protocol.RegisterBrokerResponse, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var previous *member
	g := t.groups[m.BrokerName]
	if g == nil {
		g = &group{name: m.BrokerName, members: make(map[int64]*member), topics: make(map[string]topicEntry)}
	} else {
		previous = g.members[m.BrokerID]
	}
	if err := t.admits(m, previous, g, topics); err != nil {
		return reply, err
	}

	returning := previous != nil && previous.BrokerIdentity == m.BrokerIdentity
	if !returning {
		t.log.WithFields(m.fields()).Info("broker registered")
	}
	displaced := []*member{previous, t.members[m.Addr]}
	g.cluster, g.actingMaster = m.Cluster, h.ActingMaster
	t.groups[g.name], g.members[m.BrokerID], t.members[m.Addr] = g, m, m
	delete(t.departed, g.name)
	for _, old := range displaced {
		if old != nil {
			t.remove(old)
		}
	}
	if g.lowestID() == m.BrokerID {
		changed := !returning || previous.version != m.version
		if h.WholeTable {
			t.entries -= len(g.topics)
			maps.DeleteFunc(g.topics, func(name string, _ topicEntry) bool { _, listed := topics[name]; return !listed })
			t.entries += len(g.topics)
		}
		for name, c := range topics {
			t.put(g, name, protocol.QueueData{Perm: c.Perm, ReadQueues: c.ReadQueues, WriteQueues: c.WriteQueues, SysFlag: c.SysFlag}, changed)
		}
	}
	if master := g.members[protocol.MasterID]; master != nil && master != m {
		reply = protocol.RegisterBrokerResponse{MasterAddr: master.Addr, HAAddr: master.haAddr}
	}
	return reply, nil
}

func (t *routeTable) admits(m, previous *member, g *group, topics map[string]protocol.TopicConfig) error {
	added, longest := 0, max(len(m.Cluster), len(m.BrokerName), len(m.Addr), len(m.haAddr))
	for name := range topics {
		longest = max(longest, len(name))
		if _, known := g.topics[name]; !known {
			added++
		}
	}
	switch {
	case longest > maxNameLength:
		return fmt.Errorf("a name or address is over %d bytes", maxNameLength)
	case t.members[m.Addr] == nil && previous == nil && len(t.members) >= maxBrokers:
		return fmt.Errorf("the limit of %d brokers is reached", maxBrokers)
	case t.entries+added > maxEntries:
		return fmt.Errorf("the limit of %d topics on all brokers together is reached", maxEntries)
	case previous == nil && len(topics) == 1:
		return errors.New("this broker is not known: register the whole topic table first")
	case previous != nil && previous.Addr != m.Addr && m.version.StateVersion < previous.version.StateVersion:
		return fmt.Errorf("%s holds this broker id with a newer state version", previous.Addr)
	}
	return nil
}

func (t *routeTable) put(g *group, topic string, queues protocol.QueueData, unpin bool) {
	old, known := g.topics[topic]
	if !known {
		t.entries++
	}
	entry := topicEntry{QueueData: queues}
	entry.BrokerName = g.name
	if old.pinned && !unpin {
		entry.Perm, entry.pinned = old.Perm, true
	}
	g.topics[topic] = entry
}

// remove takes m out of the places that it still holds, and its group with its last member.
func (t *routeTable) remove(m *member) {
	if t.members[m.Addr] == m {
		delete(t.members, m.Addr)
	}
	g := t.groups[m.BrokerName]
	if g == nil || g.members[m.BrokerID] != m {
		return
	}
	delete(g.members, m.BrokerID)
	if len(g.members) == 0 {
		t.entries -= len(g.topics)
		delete(t.groups, g.name)
		t.noteDeparture(m)
	}
}

func (t *routeTable) drop(reason string, matches func(*member) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.members {
		if matches(m) {
			t.remove(m)
			t.log.WithFields(m.fields()).WithField("reason", reason).Info("broker left the routes")
		}
	}
}

// touch notes a sign of life from the broker at addr, and returns its data version if it is known.
func (t *routeTable) touch(addr string) (version protocol.DataVersion, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := t.members[addr]
	if m == nil {
		return version, false
	}
	m.seen = time.Now()
	return m.version, true
}

func (m *member) fields() logrus.Fields {
	return logrus.Fields{"broker": m.BrokerName, "id": m.BrokerID, "addr": m.Addr}
}

func (g *group) lowestID() int64 { return slices.Min(slices.Collect(maps.Keys(g.members))) }

func (g *group) data() protocol.BrokerData {
	addrs := make(map[int64]string, len(g.members))
	for id, m := range g.members {
		addrs[id] = m.Addr
	}
	return protocol.BrokerData{Cluster: g.cluster, BrokerName: g.name, Addrs: addrs, ActingMaster: g.actingMaster}
}
