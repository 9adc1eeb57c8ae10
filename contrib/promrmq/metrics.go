package promrmq

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

const prefix = "rocketmq_client_"

// metrics is one registerer's collector.
type metrics struct {
	vectors []prometheus.Collector
	events  *prometheus.CounterVec
	sends   table[sendSeries]
	reads   table[readSeries]

	lag, buffered, bufferedBytes *prometheus.Desc
	members                      sync.Map // of *member
}

// sendSeries are those of one topic.
type sendSeries struct {
	ok, notDurable, unknown, failed, retries prometheus.Counter
	duration                                 prometheus.Observer
	inFlight                                 prometheus.Gauge
}

// readSeries are those of one group on one topic.
type readSeries struct {
	labels
	ok, failed, timedOut, panicked, received, deadLetters prometheus.Counter
	duration                                              prometheus.Observer
	inFlight                                              prometheus.Gauge
}

func newMetrics() *metrics {
	m := new(metrics)
	m.events = m.counter("events_total", "Events of clients, producers and consumers.", "kind")
	m.defineSends()
	m.defineReads()
	backlog := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(prefix+name, help, []string{"consumer_group", "topic"}, nil)
	}
	m.lag = backlog("lag_messages", "Unfinished messages in the queues that this process reads, as last seen.")
	m.buffered = backlog("buffered_messages", "Unfinished messages in memory.")
	m.bufferedBytes = backlog("buffered_bytes", "The bodies of the unfinished messages in memory.")
	return m
}

// Every series of a topic starts at 0, so that a rate shows its first failure too.
func (m *metrics) defineSends() {
	sent := m.counter("sent_messages_total", "Sends that have ended.", "topic", "result")
	retries := m.counter("send_retries_total", "Attempts to send a message after the first.", "topic")
	duration := m.histogram("send_duration_seconds", "Time from a send's call to its outcome.", "topic")
	inFlight := m.gauge("sending_messages", "Sends under way, queued ones included.", "topic")
	m.sends.create = func(l labels) *sendSeries {
		return &sendSeries{
			ok: sent.WithLabelValues(l.topic, "ok"), notDurable: sent.WithLabelValues(l.topic, "not_durable"),
			unknown: sent.WithLabelValues(l.topic, "unknown"), failed: sent.WithLabelValues(l.topic, "failed"),
			retries: retries.WithLabelValues(l.topic), duration: duration.WithLabelValues(l.topic), inFlight: inFlight.WithLabelValues(l.topic),
		}
	}
}

func (m *metrics) defineReads() {
	handled := m.counter("handled_messages_total", "Deliveries whose handler has returned.", "consumer_group", "topic", "result")
	received := m.counter("received_messages_total", "Messages that Pull, Poll or Receive returned.", "consumer_group", "topic")
	deadLetters := m.counter("dead_letters_total", "Messages sent to the dead-letter queue.", "consumer_group", "topic")
	duration := m.histogram("handler_duration_seconds", "Time of a handler call.", "consumer_group", "topic")
	inFlight := m.gauge("handling_messages", "Messages in running handler calls.", "consumer_group", "topic")
	m.reads.create = func(l labels) *readSeries {
		result := func(name string) prometheus.Counter { return handled.WithLabelValues(l.group, l.topic, name) }
		return &readSeries{
			labels: l, ok: result("ok"), failed: result("failed"), timedOut: result("timeout"), panicked: result("panic"),
			received: received.WithLabelValues(l.group, l.topic), deadLetters: deadLetters.WithLabelValues(l.group, l.topic),
			duration: duration.WithLabelValues(l.group, l.topic), inFlight: inFlight.WithLabelValues(l.group, l.topic),
		}
	}
}

func (m *metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	m.vectors = append(m.vectors, vector)
	return vector
}

func (m *metrics) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
	m.vectors = append(m.vectors, vector)
	return vector
}

func (m *metrics) histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	buckets := []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
	m.vectors = append(m.vectors, vector)
	return vector
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.lag
	out <- m.buffered
	out <- m.bufferedBytes
	for _, vector := range m.vectors {
		vector.Describe(out)
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.collectBacklog(out) // It comes first, since it creates the series of a consumer that has handled nothing yet.
	for _, vector := range m.vectors {
		vector.Collect(out)
	}
}
