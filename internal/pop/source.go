package pop

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
)

const (
	// maxLinger is how long popped messages wait for a taker before they are given back.
	maxLinger = time.Second
	// recheck is how often a waiting Take looks for brokers that can be asked again.
	recheck = 100 * time.Millisecond
)

// An Observer is a Source's owner. No lock is held during its calls.
type Observer interface {
	// Prepare must succeed once before a target is popped.
	Prepare(ctx context.Context, target Target) error
	// Sift sees each pop's leases and returns those to hand out. It settles the others.
	Sift(began time.Time, leases []*Lease) []*Lease
	// Health reports that a broker began to fail or, with nil, has recovered.
	Health(target Target, err error)
}

// Target is a topic on one broker. It is the Source's own topic, or a retry topic that the broker does not pop along with that.
type Target struct{ Topic, Broker string }

// Source pops one topic from all of its brokers at once, but only while someone waits in Take.
//
// A parked pop cannot be withdrawn, so it outlives the Take that caused it, and
// what it brings is kept briefly for the next. The pops use connections of
// their own, because closing those is the only way to end them.
type Source struct {
	client   *Client
	topic    string
	filter   rocketmq.Filter
	observer Observer
	lane     *instance.Lane
	ctx      context.Context
	cancel   context.CancelFunc
	flights  sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{} // closed and replaced when the stash or a broker's state changes
	brokers []*broker     // in the order in which they get their next turn
	wanted  int
	stash   []*Lease
	holds   []*hold
	sweeper *time.Timer // set while the stash may hold something
	closed  bool
}

func (c *Client) NewSource(topic string, filter rocketmq.Filter, observer Observer) *Source {
	s := &Source{
		client: c, topic: topic, filter: filter, observer: observer,
		lane: c.in.NewLane(), changed: make(chan struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// SetBrokers names the brokers that have a topic.
func (s *Source) SetBrokers(topic string, names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.brokers = slices.DeleteFunc(s.brokers, func(b *broker) bool { return b.Topic == topic && !slices.Contains(names, b.Broker) })
	for _, name := range names {
		if target := (Target{topic, name}); !slices.ContainsFunc(s.brokers, func(b *broker) bool { return b.Target == target }) {
			s.brokers = append(s.brokers, &broker{Target: target, master: master{s.client.in.Namespace().Wrap(topic), name}, since: time.Now()})
		}
	}
	s.launch()
}

// Adopt hands out a lease of the topic that another Source has popped from a retry topic.
func (s *Source) Adopt(l *Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		l.GiveBack()
		return
	}
	s.keep([]*Lease{l})
	s.announce()
}

// Take waits for at least one lease. It asks brokers for want messages and
// returns up to limit. It fails once every broker has refused.
func (s *Source) Take(ctx context.Context, want, limit int) ([]*Lease, error) {
	began := time.Now()
	tick := time.NewTicker(recheck)
	defer tick.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted += want
	defer func() { s.wanted -= want }()
	for {
		switch {
		case s.closed:
			return nil, rocketmq.ErrClosed
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case len(s.stash) > 0:
			return s.takeStashed(limit), nil
		}
		if err := s.refusal(began); err != nil {
			return nil, err
		}
		s.launch()
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-tick.C:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}

func (s *Source) takeStashed(limit int) []*Lease {
	n := min(limit, len(s.stash))
	taken := slices.Clone(s.stash[:n])
	// In ordered mode, the rest of a queue's run must not reach a second taker.
	for s.client.config.Ordered && n < len(s.stash) && SameRun(s.stash[n-1], s.stash[n]) {
		s.stash[n].GiveBack()
		n++
	}
	s.stash = slices.Delete(s.stash, 0, n)
	return taken
}

// SameRun reports whether one pop read both messages from one queue.
func SameRun(a, b *Lease) bool {
	return a.poppedAt.Equal(b.poppedAt) && a.Delivery.Queue == b.Delivery.Queue
}

// refusal returns an error if every broker has refused since the given time.
func (s *Source) refusal(since time.Time) error {
	var errs []error
	for _, b := range s.brokers {
		if b.Topic != s.topic {
			continue
		}
		if b.err == nil || !refused(b.err) || b.failedAt.Before(since) {
			return nil
		}
		errs = append(errs, b.err)
	}
	return errors.Join(errs...)
}

func (s *Source) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Source) linger() time.Duration { return min(maxLinger, s.client.config.Invisible/4) }

func (s *Source) keep(leases []*Lease) {
	s.stash = append(s.stash, leases...)
	if len(s.stash) > 0 && s.sweeper == nil {
		s.sweeper = time.AfterFunc(s.linger()-time.Since(s.stash[0].poppedAt), s.sweep)
	}
}

// sweep gives back what has waited too long, so that another consumer can have it.
func (s *Source) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	stale := time.Now().Add(-s.linger())
	s.stash = slices.DeleteFunc(s.stash, func(l *Lease) bool {
		if l.poppedAt.After(stale) {
			return false
		}
		l.GiveBack()
		return true
	})
	s.sweeper = nil
	s.keep(nil)
}

// Close ends the pops and gives back what nobody took. It waits briefly for
// answers that are probably on their way, which would else stay invisible for a whole lease.
func (s *Source) Close(ctx context.Context) {
	s.mu.Lock()
	s.closed = true
	s.announce()
	for wait := s.answersDue(); wait > 0 && ctx.Err() == nil; wait = s.answersDue() {
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	s.mu.Unlock()

	s.cancel()
	s.flights.Wait()
	s.lane.Close()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweeper != nil {
		s.sweeper.Stop()
	}
	for _, l := range s.stash {
		l.GiveBack()
	}
	s.stash = nil
}

// BrokerState says how popping from one broker goes.
type BrokerState struct {
	Target
	Prepared  bool
	Err       error
	Since     time.Time // when Err last turned nil or non-nil
	LastPop   time.Time
	Remaining int64 // messages that the broker had left at LastPop
	// Held and HeldBytes sum up the leases given to Count that are still open.
	Held, HeldBytes int
}

func (s *Source) Brokers() []BrokerState {
	s.mu.Lock()
	defer s.mu.Unlock()
	states := make([]BrokerState, len(s.brokers))
	s.dropEndedHolds()
	for i, b := range s.brokers {
		states[i] = BrokerState{Target: b.Target, Prepared: b.prepared, Err: b.err, Since: b.since, LastPop: b.lastPop, Remaining: b.remaining}
		for _, h := range s.holds {
			if h.master == b.master {
				states[i].Held++
				states[i].HeldBytes += h.size
			}
		}
	}
	return states
}
