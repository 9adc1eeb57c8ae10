package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// maxLinger is how long popped messages wait for a taker before they are given back.
	maxLinger = time.Second
	// recheck is how often a waiting Take looks for targets that can be asked again.
	recheck = 100 * time.Millisecond
	// closeGap lets a broker see a connection close before an ack, on another, wakes the pops that were parked on it.
	closeGap = 20 * time.Millisecond
)

// Source pops one topic from all of its brokers at once, but only while someone waits in Take.
// A parked pop outlives the Take that caused it, and what it brings is kept briefly for the next.
type Source struct {
	Sub *group.Subscription

	describe func(*status.Queue) // unless nil, adds to the status of a target that is well
	client   *Client
	receiver transport.Receiver
	ctx      context.Context
	cancel   context.CancelFunc
	flights  sync.WaitGroup

	mu        sync.Mutex
	changed   syncx.Broadcast  // when the stash or a target's condition does
	queues    []rocketmq.Queue // of the topic
	announced []rocketmq.Queue // those that were last positioned
	targets   []*target        // in the order in which they get their next turn
	wanted    int
	stash     []*Lease
	sweeper   *time.Timer // set while the stash may hold something
	closed    bool
}

// NewSource returns the source of a subscription that was just made. describe may be nil.
func (c *Client) NewSource(sub *group.Subscription, describe func(*status.Queue)) *Source {
	defer c.member.Rebalance() // One that came first did not find the source.
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &Source{Sub: sub, describe: describe, client: c, receiver: c.member.Transport.NewReceiver()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	c.sources[sub.Topic.Name] = s
	return s
}

// Unsubscribe returns the topic's source, which the caller must close.
func (c *Client) Unsubscribe(topic string) (*Source, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.member.Unsubscribe(topic)
	if err != nil {
		return nil, err
	}
	defer delete(c.sources, topic)
	return c.sources[topic], nil
}

// assign names the queues of the source's own topic, or of an inherited one.
func (s *Source) assign(sub *group.Subscription, queues []rocketmq.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.targets = slices.DeleteFunc(s.targets, func(t *target) bool {
		return t.sub == sub && !slices.ContainsFunc(queues, func(q rocketmq.Queue) bool { return q.Broker == t.broker })
	})
	for _, q := range queues {
		if !slices.ContainsFunc(s.targets, func(t *target) bool { return t.sub == sub && t.broker == q.Broker }) {
			s.targets = append(s.targets, &target{sub: sub, broker: q.Broker, sequels: map[int]*flight{}, condition: status.Condition{State: status.Starting, Since: time.Now()}})
		}
	}
	if sub == s.Sub {
		s.queues = queues
		s.announce()
	}
	s.launch()
}

// announce tells the member whether all of the topic's queues have their start. It needs the lock.
func (s *Source) announce() {
	if len(s.queues) == 0 || slices.ContainsFunc(s.targets, func(t *target) bool { return t.sub == s.Sub && !t.started }) {
		s.announced = nil
		s.client.member.Positioning(s.Sub)
	} else if !slices.Equal(s.queues, s.announced) {
		s.announced = s.queues
		s.client.member.Positioned(s.Sub, s.queues)
	}
}

// Take waits for at least one lease. It asks brokers for want messages and
// returns up to limit. It fails once every broker has refused.
func (s *Source) Take(ctx context.Context, want, limit int) ([]*Lease, error) {
	began := time.Now()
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
		s.awaitChange(ctx, recheck)
	}
}

// awaitChange lets go of the lock meanwhile.
func (s *Source) awaitChange(ctx context.Context, limit time.Duration) {
	changed := s.changed.Next()
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

func (s *Source) takeStashed(limit int) []*Lease {
	n := min(limit, len(s.stash))
	taken := slices.Clone(s.stash[:n])
	// Under order, the rest of a queue's run must not reach a second taker.
	for s.client.ordered && n < len(s.stash) && sameRun(s.stash[n-1], s.stash[n]) {
		s.stash[n].GiveBack()
		n++
	}
	s.stash = slices.Delete(s.stash, 0, n)
	return taken
}

// refusal returns an error if every broker of the topic has refused since the given time.
func (s *Source) refusal(since time.Time) (errs error) {
	for _, t := range s.targets {
		switch {
		case t.sub != s.Sub:
		case !refused(t.condition.Err) || t.failedAt.Before(since):
			return nil
		default:
			errs = errors.Join(errs, t.condition.Err)
		}
	}
	return errs
}

func (s *Source) linger() time.Duration { return min(maxLinger, s.client.invisible/4) }

// keep offers leases to the takers. It needs the lock.
func (s *Source) keep(leases ...*Lease) {
	s.stash = append(s.stash, leases...)
	if len(s.stash) > 0 && s.sweeper == nil {
		s.sweeper = time.AfterFunc(s.linger()-time.Since(s.stash[0].poppedAt), func() { s.sweep(s.linger()) })
	}
	s.changed.Raise()
}

// sweep gives back what has waited for that long, so that another consumer can have it.
func (s *Source) sweep(age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stash = slices.DeleteFunc(s.stash, func(l *Lease) bool {
		stale := time.Since(l.poppedAt) >= age
		if stale {
			l.GiveBack()
		}
		return stale
	})
	if s.sweeper != nil {
		s.sweeper.Stop()
	}
	s.sweeper = nil
	s.keep()
}

// Close ends the pops and gives back what nobody took. It waits briefly for
// answers that are probably on their way, which would else stay invisible for a whole lease.
func (s *Source) Close(ctx context.Context) {
	s.mu.Lock()
	s.closed = true
	s.changed.Raise()
	for wait := s.answersDue(); wait > 0 && ctx.Err() == nil; wait = s.answersDue() {
		s.awaitChange(ctx, wait)
	}
	s.mu.Unlock()
	s.cancel()
	s.flights.Wait()
	s.receiver.Close()
	if s.client.withdraws {
		_ = syncx.Sleep(ctx, closeGap)
	}
	s.sweep(0)
}
