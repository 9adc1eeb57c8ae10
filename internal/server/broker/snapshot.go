package broker

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// Snapshot holds a broker's figures, for metrics. Counts start from 0 at each start, and bytes are those of whole
// stored records.
type Snapshot struct {
	Cluster, BrokerName string
	Started             time.Time
	Leader              bool
	// Replication is zero on a lone broker.
	Replication replica.Status

	In, Out     Traffic
	FailedSends int64
	// PutLatency runs from reading a send to answering it, and StoreWait to the start of its write.
	// FlushLatency times each sync of the log.
	PutLatency, StoreWait, FlushLatency stats.Distribution

	// Topics holds what each topic was sent. A delayed message counts when it is sent, not when it is due.
	Topics map[string]Traffic
	// Subscriptions has each topic that a group has read or has an offset in.
	Subscriptions map[stats.Subscription]SubscriptionFigures
	// Consumers and Producers count the connections of each live group.
	Consumers, Producers map[string]int

	TopicCount, GroupCount                              int
	Connections, ParkedRequests                         int
	PendingTimers, OpenTransactions, UnacknowledgedPops int
	// Store has the disk's use, and why sends are refused if they are.
	Store store.Stats
}

// Traffic counts messages and their bytes.
type Traffic struct{ Messages, Bytes int64 }

func trafficOf(flow *stats.Flow) Traffic { return Traffic{flow.Messages.Total(), flow.Bytes.Total()} }

// SubscriptionFigures describes one group's reading of one topic.
type SubscriptionFigures struct {
	Out                  Traffic
	Retries, DeadLetters int64
	// Lag counts the retained messages that the group has yet to finish. InFlight is the part that consumers have
	// fetched, retries that wait for their delay included.
	Lag, InFlight int64
}

func (m *monitor) snapshot(connections int) Snapshot {
	cfg := m.catalog.config()
	s := Snapshot{
		Cluster: cfg.ClusterName, BrokerName: cfg.BrokerName, Started: m.started, Leader: m.role.isLeader(),
		In: trafficOf(&m.stats.In), Out: trafficOf(&m.stats.Out), FailedSends: m.stats.FailedSends.Total(),
		PutLatency:     m.stats.PutLatency.Distribution(),
		StoreWait:      m.stats.StoreWait.Distribution(),
		FlushLatency:   m.stats.FlushLatency.Distribution(),
		Topics:         make(map[string]Traffic),
		Subscriptions:  m.subscriptionFigures(),
		Consumers:      make(map[string]int),
		Producers:      make(map[string]int),
		Connections:    connections,
		ParkedRequests: m.parked.Len(),
		Store:          m.store.Stats(),
	}
	s.PendingTimers, s.OpenTransactions, s.UnacknowledgedPops = m.timers.Len(), m.transactions.Len(), m.pops.Len()
	s.Replication, _ = m.role.replication()
	s.TopicCount, s.GroupCount = m.catalog.metadata.Counts()
	for topic, flow := range m.stats.Topics() {
		s.Topics[topic] = trafficOf(flow)
	}
	for _, group := range m.clients.ConsumerGroups() {
		s.Consumers[group] = len(m.clients.Consumers(group))
	}
	for _, group := range m.clients.ProducerGroups() {
		s.Producers[group] = len(m.clients.Producers(group))
	}
	return s
}

func (m *monitor) subscriptionFigures() map[stats.Subscription]SubscriptionFigures {
	all := make(map[stats.Subscription]SubscriptionFigures)
	for sub, c := range m.stats.Subscriptions() {
		all[sub] = SubscriptionFigures{Out: trafficOf(&c.Flow), Retries: c.Retries.Total(), DeadLetters: c.DeadLetters.Total()}
	}
	for group := range m.catalog.metadata.Groups() {
		for _, name := range m.progress.topicsRead(group) {
			if topic := m.catalog.topic(name); topic != nil {
				sub := stats.Subscription{Group: group, Topic: name}
				figures := all[sub]
				figures.Lag, figures.InFlight = m.progress.lag(group, topic)
				all[sub] = figures
			}
		}
	}
	return all
}
