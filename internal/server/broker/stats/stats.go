package stats

import (
	"maps"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// SampleInterval is how often Stats.Sample should run.
const SampleInterval = 2 * time.Second

// RateWindow is what "now" means in a rate.
const RateWindow = 10 * time.Second

// Flow counts messages and their bytes.
type Flow struct {
	Messages Counter
	Bytes    Counter
	// Requests counts the sends or pulls that carried them.
	Requests Counter
}

// Add counts one request.
func (f *Flow) Add(messages, bytes int) { f.add(Amount{Requests: 1, Messages: messages, Bytes: bytes}) }

// Amount is what some requests add to a Flow.
type Amount struct{ Requests, Messages, Bytes int }

func (f *Flow) add(a Amount) {
	f.Messages.Add(a.Messages)
	f.Bytes.Add(a.Bytes)
	f.Requests.Add(a.Requests)
}

func (f *Flow) sample(now time.Time) {
	f.Messages.sample(now)
	f.Bytes.sample(now)
	f.Requests.sample(now)
}

// Subscription names one group's reading of one topic.
type Subscription struct{ Group, Topic string }

// Consumption counts what a group read from a topic, and what it handed back.
type Consumption struct {
	Flow
	Retries     Counter
	DeadLetters Counter
}

// Stats holds every figure of one broker since it started. The zero value is ready to use.
type Stats struct {
	// In is what applications sent, without retries, dead letters, their marks and traces. Out is what they read, without what tools browsed.
	In, Out     Flow
	FailedSends Counter
	EmptyPulls  Counter
	// PutLatency runs from reading a send to answering it. StoreWait is the part before its write began.
	PutLatency, StoreWait, FlushLatency Histogram

	topics        table[string, Flow]
	subscriptions table[Subscription, Consumption]
}

// Topic returns the counters of what was sent to a topic, which must exist: that is what bounds their number.
func (s *Stats) Topic(name string) *Flow { return s.topics.ensure(name) }

// Consumption is Topic for a group's reading.
func (s *Stats) Consumption(group, topic string) *Consumption {
	return s.subscriptions.ensure(Subscription{group, topic})
}

// Stored counts what a topic has taken.
func (s *Stats) Stored(topic string, a Amount) {
	if !protocol.IsRetryTopic(topic) && !protocol.IsDeadLetterTopic(topic) && !protocol.IsMarksTopic(topic) && topic != protocol.TraceTopic {
		s.In.add(a)
	}
	s.Topic(topic).add(a)
}

// Delivered counts one reply to a consumer. Tools are none.
func (s *Stats) Delivered(group, topic string, messages, bytes int) {
	if group == protocol.ToolsConsumerGroup {
		return
	}
	s.Out.Add(messages, bytes)
	s.Consumption(group, topic).Add(messages, bytes)
}

// FindTopic returns nil for a topic with no counters.
func (s *Stats) FindTopic(name string) *Flow { return s.topics.find(name) }

// FindConsumption returns nil for a pair with no counters.
func (s *Stats) FindConsumption(group, topic string) *Consumption {
	return s.subscriptions.find(Subscription{group, topic})
}

func (s *Stats) Topics() map[string]*Flow { return s.topics.all() }

func (s *Stats) Subscriptions() map[Subscription]*Consumption { return s.subscriptions.all() }

func (s *Stats) ForgetTopic(topic string) {
	s.topics.forget(func(name string) bool { return name == topic })
	s.subscriptions.forget(func(sub Subscription) bool { return sub.Topic == topic })
}

func (s *Stats) ForgetGroup(group string) {
	s.subscriptions.forget(func(sub Subscription) bool { return sub.Group == group })
}

// Sample adds the present totals to the counters' histories.
func (s *Stats) Sample(now time.Time) {
	s.In.sample(now)
	s.Out.sample(now)
	s.EmptyPulls.sample(now)
	for _, f := range s.Topics() {
		f.sample(now)
	}
	for _, c := range s.Subscriptions() {
		c.sample(now)
		c.Retries.sample(now)
		c.DeadLetters.sample(now)
	}
}

type table[K comparable, V any] struct {
	mu    sync.RWMutex
	items map[K]*V
}

func (t *table[K, V]) find(key K) *V {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.items[key]
}

func (t *table[K, V]) ensure(key K) *V {
	if v := t.find(key); v != nil {
		return v
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.items == nil {
		t.items = make(map[K]*V)
	}
	if t.items[key] == nil {
		t.items[key] = new(V)
	}
	return t.items[key]
}

func (t *table[K, V]) all() map[K]*V {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.items)
}

func (t *table[K, V]) forget(matches func(K) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.items, func(key K, _ *V) bool { return matches(key) })
}
