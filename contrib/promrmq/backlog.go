package promrmq

import (
	"github.com/prometheus/client_golang/prometheus"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// member is a running consumer.
type member struct {
	client *observer
	info   *rocketmq.MemberInfo
}

// groupQueue is a queue as one group reads it.
type groupQueue struct {
	namespace, group string
	queue            rocketmq.Queue
}

// collectBacklog asks the members at each scrape, so one that has stopped reports nothing.
func (m *metrics) collectBacklog(out chan<- prometheus.Metric) {
	sums := make(map[labels]rocketmq.Backlog)
	counted := make(map[groupQueue]int64) // Pop members all see the same lag, which must count once.
	for key := range m.members.Range {
		member := key.(*member)
		for _, b := range member.info.Backlog() {
			by := member.client.reads(member.info.Group, b.Queue.Topic).labels
			queue, sum := groupQueue{member.client.namespace, member.info.Group, b.Queue}, sums[by]
			more := max(b.Lag-counted[queue], 0)
			counted[queue] += more
			sums[by] = rocketmq.Backlog{Lag: sum.Lag + more, Buffered: sum.Buffered + b.Buffered, BufferedBytes: sum.BufferedBytes + b.BufferedBytes}
		}
	}
	for by, sum := range sums {
		out <- prometheus.MustNewConstMetric(m.lag, prometheus.GaugeValue, float64(sum.Lag), by.group, by.topic)
		out <- prometheus.MustNewConstMetric(m.buffered, prometheus.GaugeValue, float64(sum.Buffered), by.group, by.topic)
		out <- prometheus.MustNewConstMetric(m.bufferedBytes, prometheus.GaugeValue, float64(sum.BufferedBytes), by.group, by.topic)
	}
}
