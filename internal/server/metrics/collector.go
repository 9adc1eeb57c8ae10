package metrics

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// collector turns one snapshot into each scrape's metrics.
type collector struct {
	snapshot func() broker.Snapshot
	limit    int

	mu     sync.Mutex
	bounds map[string]*bounded // by metric name
}

func newCollector(snapshot func() broker.Snapshot, limit int) *collector {
	return &collector{snapshot: snapshot, limit: limit, bounds: make(map[string]*bounded)}
}

// Describe says nothing, which has the registry check each scrape instead.
func (c *collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &scrape{collector: c, out: out, Snapshot: c.snapshot()}
	s.node = prometheus.Labels{"cluster": s.Cluster, "node_type": "broker", "node_id": s.BrokerName}
	if !s.Leader {
		s.Subscriptions = nil // or a sum over a replica group would count its lag three times
	}
	s.traffic()
	s.consumption()
	s.storage()
	s.state()
}

type scrape struct {
	*collector
	broker.Snapshot
	out  chan<- prometheus.Metric
	node prometheus.Labels
}

func (s *scrape) traffic() {
	s.perTopic("messages_in_total", "Messages sent to a topic.", func(t broker.Traffic) int64 { return t.Messages })
	s.perTopic("throughput_in_total", "Bytes of the records sent to a topic.", func(t broker.Traffic) int64 { return t.Bytes })
	s.single("send_failures_total", "Sends that the broker refused or could not store.", s.FailedSends)
	s.histogram("put_latency_seconds", "Time from reading a send to answering it.", s.PutLatency)
	s.histogram("store_wait_seconds", "Time from reading a send to the start of its write.", s.StoreWait)
	s.histogram("flush_latency_seconds", "Time of one sync of the commit log.", s.FlushLatency)
}

func (s *scrape) consumption() {
	type figures = broker.SubscriptionFigures
	s.perSubscription("messages_out_total", "Messages delivered to a group.", func(f figures) int64 { return f.Out.Messages })
	s.perSubscription("throughput_out_total", "Bytes of the records delivered to a group.", func(f figures) int64 { return f.Out.Bytes })
	s.perSubscription("send_to_retry_messages_total", "Messages that a group handed back for a retry.", func(f figures) int64 { return f.Retries })
	s.perSubscription("send_to_dlq_messages_total", "Messages that became a group's dead letters.", func(f figures) int64 { return f.DeadLetters })
	s.perSubscription("consumer_lag_messages", "Retained messages that a group has yet to finish.", func(f figures) int64 { return f.Lag })
	s.perSubscription("consumer_inflight_messages", "The part of the lag that consumers have fetched.", func(f figures) int64 { return f.InFlight })
	s.perSubscription("consumer_ready_messages", "The part of the lag that no consumer has fetched.", func(f figures) int64 { return f.Lag - f.InFlight })

	consumers := make(map[subject]int64)
	for group, connections := range s.Consumers {
		consumers[subject{group: strings.ToValidUTF8(group, "?")}] += int64(connections)
	}
	s.family("consumer_connections", "Connections of a consumer group.", consumers, "consumer_group", "is_system")
}

func (s *scrape) storage() {
	local := func(name, help string, value int64) {
		s.out <- prometheus.MustNewConstMetric(s.desc(name, help, "storage_type", "storage_medium"), prometheus.GaugeValue, float64(value), "local", "disk")
	}
	var retained int64
	if s.Store.OldestTime > 0 {
		retained = max(time.Now().UnixMilli()-s.Store.OldestTime, 0)
	}
	local("storage_size_bytes", "Size of the commit log.", s.Store.LogEnd-s.Store.LogStart)
	local("storage_flush_behind_bytes", "Bytes of the commit log that are not yet synced.", max(s.Store.LogEnd-s.Store.Synced, 0))
	local("storage_message_reserve_time_milliseconds", "Age of the oldest record in the commit log.", retained)
	s.single("disk_free_bytes", "Free space on the disk that the next message goes to.", s.Store.DiskFree)
	s.single("disk_capacity_bytes", "Size of that disk.", s.Store.DiskTotal)
	s.single("storage_refusing", "1 while the store refuses messages.", oneIf(s.Store.Refusal != nil))
}

func (s *scrape) state() {
	producers := 0
	for _, connections := range s.Producers {
		producers += connections
	}
	s.single("producer_connections", "Connections of producers, counted once per group.", int64(producers))
	s.single("connections", "Open connections.", int64(s.Connections))
	s.single("parked_requests", "Pulls and pops that wait for a message.", int64(s.ParkedRequests))
	s.single("topic_number", "Topics on the broker.", int64(s.TopicCount))
	s.single("consumer_group_number", "Consumer groups on the broker.", int64(s.GroupCount))
	s.single("timing_messages", "Messages that wait for their time.", int64(s.PendingTimers))
	s.single("half_messages", "Open transactions.", int64(s.OpenTransactions))
	s.single("pop_unacknowledged_messages", "Popped messages that are not yet acknowledged.", int64(s.UnacknowledgedPops))
	s.single("broker_leader", "1 on a broker that takes writes, and 0 on a follower.", oneIf(s.Leader))
	if s.Replication.Term > 0 {
		var behind int64
		for _, lag := range s.Replication.Lag {
			behind = max(behind, lag)
		}
		s.single("replication_term", "The replica group's election term.", int64(s.Replication.Term))
		s.single("replication_lag_bytes", "Bytes by which this follower, or this leader's slowest one, trails the leader.", behind)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (s *scrape) desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rocketmq_"+name, help, labels, s.node)
}

func typeOf(name string) prometheus.ValueType {
	if strings.HasSuffix(name, "_total") {
		return prometheus.CounterValue
	}
	return prometheus.GaugeValue
}

func (s *scrape) single(name, help string, value int64) {
	s.out <- prometheus.MustNewConstMetric(s.desc(name, help), typeOf(name), float64(value))
}

func (s *scrape) histogram(name, help string, d stats.Distribution) {
	buckets := make(map[float64]uint64, len(d.Buckets))
	for _, b := range d.Buckets {
		buckets[b.UpTo.Seconds()] = b.Count
	}
	s.out <- prometheus.MustNewConstHistogram(s.desc(name, help), d.Count, d.Sum.Seconds(), buckets)
}

func (s *scrape) perTopic(name, help string, figure func(broker.Traffic) int64) {
	values := make(map[subject]int64, len(s.Topics))
	for topic, traffic := range s.Topics {
		values[subject{topic: topic}] = figure(traffic)
	}
	s.family(name, help, values, "topic", "is_system")
}

func (s *scrape) perSubscription(name, help string, figure func(broker.SubscriptionFigures) int64) {
	values := make(map[subject]int64, len(s.Subscriptions))
	for sub, figures := range s.Subscriptions {
		values[subject{sub.Group, sub.Topic}] = figure(figures)
	}
	s.family(name, help, values, "consumer_group", "topic", "is_retry", "is_system")
}

func (s *scrape) family(name, help string, values map[subject]int64, labels ...string) {
	if s.bounds[name] == nil {
		s.bounds[name] = new(bounded)
	}
	s.bounds[name].apply(values, s.limit, typeOf(name) == prometheus.CounterValue)
	desc, texts := s.desc(name, help, labels...), make([]string, len(labels))
	for about, value := range values {
		for i, label := range labels {
			texts[i] = about.label(label)
		}
		metric, err := prometheus.NewConstMetric(desc, typeOf(name), float64(value), texts...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		s.out <- metric
	}
}

func (s subject) label(name string) string {
	switch name {
	case "consumer_group":
		return s.group
	case "topic":
		return s.topic
	case "is_retry":
		return strconv.FormatBool(protocol.IsRetryTopic(s.topic))
	default:
		return strconv.FormatBool(protocol.IsSystemTopic(s.topic) || protocol.IsSystemGroup(s.group))
	}
}
