// Package exporter serves any cluster's lag, rates and dead letters to Prometheus. It asks the cluster at each scrape.
package exporter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// MaxTime is the longest that a scrape takes. It takes at most nine tenths of what Prometheus allows it.
	MaxTime = time.Minute
	// maxScrapes is how many scrapes ask the cluster at once. Others wait their turn.
	maxScrapes = 2
	// parallelTopics bounds the topics that one scrape asks about at once.
	parallelTopics = 16
)

// Handler serves the metrics. It tells failed what each scrape could not read.
func Handler(adm *admin.Admin, failed func(error), options ...admin.Option) http.Handler {
	turns := make(chan struct{}, maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limit := MaxTime
		if seconds, err := strconv.ParseFloat(r.Header.Get("X-Prometheus-Scrape-Timeout-Seconds"), 64); err == nil && seconds > 0 {
			limit = time.Duration(min(0.9*seconds, MaxTime.Seconds()) * float64(time.Second))
		}
		ctx, cancel := context.WithTimeout(r.Context(), limit)
		defer cancel()
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			http.Error(w, "earlier scrapes are still under way", http.StatusServiceUnavailable)
			return
		}
		s := newScrape(adm, options)
		if err := s.run(ctx); err != nil {
			failed(err)
		}
		promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

// scrape has a registry of its own, so that a figure which could not be read is absent, and not old or 0.
type scrape struct {
	admin    *admin.Admin
	options  []admin.Option
	registry *prometheus.Registry

	stored, consumed                             *prometheus.CounterVec
	lag, waiting, members, state, letters, reach *prometheus.GaugeVec
	complete                                     *prometheus.GaugeVec
}

func newScrape(adm *admin.Admin, options []admin.Option) *scrape {
	s := &scrape{admin: adm, options: options, registry: prometheus.NewRegistry()}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
		s.registry.MustRegister(vec)
		return vec
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		vec := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
		s.registry.MustRegister(vec)
		return vec
	}
	const group, topic, broker = "consumer_group", "topic", "node_id"
	s.stored = counter("rocketmq_topic_stored_messages_total", "The sum of a topic's end offsets on a broker.", topic, broker)
	s.consumed = counter("rocketmq_group_consumed_messages_total", "The sum of a group's offsets in a topic on a broker.", group, topic, broker)
	s.lag = gauge("rocketmq_group_lag_messages", "Messages that a group has yet to finish. Absent where that is not known.", group, topic, broker)
	s.waiting = gauge("rocketmq_group_oldest_waiting_seconds", "Age of the oldest message that waits for a group, or 0.", group)
	s.members = gauge("rocketmq_group_members", "Connected members of a group.", group)
	s.state = gauge("rocketmq_group_state", "1 for the state that a group is in.", group, "state")
	s.letters = gauge("rocketmq_group_dead_letters", "A group's dead letters that are open, redriven or discarded.", group, "state")
	s.reach = gauge("rocketmq_exporter_broker_up", "1 if a broker answered everything in this scrape.", broker)
	s.complete = gauge("rocketmq_exporter_complete", "0 if this scrape lacks something, so that its figures may be too low.")
	return s
}

func (s *scrape) run(ctx context.Context) error {
	var brokers []admin.Broker
	var backlogs []admin.Backlog
	var counts []admin.LetterCount
	var errs [4]error
	var parts sync.WaitGroup
	parts.Go(func() { brokers, errs[0] = s.admin.Brokers(ctx, s.options...) })
	parts.Go(func() { backlogs, errs[1] = s.admin.Backlogs(ctx, s.options...) })
	parts.Go(func() { counts, errs[2] = s.admin.CountLetters(ctx, s.options...) })
	parts.Go(func() { errs[3] = s.addTopics(ctx) })
	parts.Wait()

	for _, b := range backlogs {
		s.addBacklog(b, errs[1] == nil)
		s.addLetters(admin.LetterCount{Group: b.Group}, errs[2] == nil)
	}
	for _, c := range counts {
		s.addLetters(c, errs[2] == nil)
	}
	for _, b := range brokers {
		s.reach.WithLabelValues(label(b.Name)).Set(1)
	}
	for _, err := range errs {
		for _, f := range failuresOf(err) {
			s.reach.WithLabelValues(label(f.Broker)).Set(0)
		}
	}
	err := cmp.Or(errs[:]...)
	if complete := s.complete.WithLabelValues(); err == nil {
		complete.Set(1)
	}
	return err
}

func (s *scrape) addBacklog(b admin.Backlog, whole bool) {
	group := label(b.Group)
	s.state.WithLabelValues(group, string(b.State)).Set(1)
	s.members.WithLabelValues(group).Set(float64(b.Members))
	for _, q := range b.Queues {
		s.lag.WithLabelValues(group, label(q.Queue.Topic), label(q.Queue.Broker)).Add(float64(q.Lag))
		s.consumed.WithLabelValues(group, label(q.Queue.Topic), label(q.Queue.Broker)).Add(float64(max(q.Offset, 0)))
	}
	switch {
	case !b.WaitingSince.IsZero():
		s.waiting.WithLabelValues(group).Set(max(time.Since(b.WaitingSince), 0).Seconds())
	case len(b.Queues) > 0 && whole:
		s.waiting.WithLabelValues(group).Set(0)
	}
}

// addLetters gives 0 only if the count is whole, since a broker that failed may hold letters.
func (s *scrape) addLetters(c admin.LetterCount, whole bool) {
	for state, n := range map[admin.LetterState]int64{admin.LetterOpen: c.Open, admin.LetterRedriven: c.Redriven, admin.LetterDiscarded: c.Discarded} {
		if n > 0 || whole {
			s.letters.WithLabelValues(label(c.Group), string(state)).Set(float64(n))
		}
	}
}

// addTopics asks only the brokers that have answered once, so that one which hangs is not waited for again.
func (s *scrape) addTopics(ctx context.Context) error {
	topics, listErr := s.admin.Topics(ctx, s.options...)
	topics = slices.DeleteFunc(topics, func(t admin.Topic) bool { return t.System })
	_, errs := syncx.Map(parallelTopics, topics, func(t admin.Topic) (none struct{}, _ error) {
		detail, err := s.admin.DescribeTopic(ctx, t.Name, admin.OnBrokers(slices.Collect(maps.Keys(t.Brokers))...))
		for _, q := range detail.Queues {
			s.stored.WithLabelValues(label(t.Name), label(q.Queue.Broker)).Add(float64(max(q.MaxOffset, 0)))
		}
		if errors.Is(err, rocketmq.ErrTopicNotFound) || errors.Is(err, admin.ErrNotFound) {
			return none, nil // It was just deleted, or is not in the routes yet.
		}
		return none, err
	})
	return cmp.Or(listErr, cmp.Or(errs...))
}

func failuresOf(err error) []admin.Failure {
	if partial := (*admin.PartialError)(nil); errors.As(err, &partial) {
		return partial.Failures
	}
	return nil
}

func label(name string) string { return strings.ToValidUTF8(name, "?") }
