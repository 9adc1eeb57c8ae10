package pop

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// maxFlights is how many pops one broker gets at a time while it has a backlog.
	maxFlights = 4
	// parkedAfter is when an unanswered pop stops counting as messages on their way.
	parkedAfter = 50 * time.Millisecond
	// eagerGrace is how long Close waits for a pop that should find messages.
	eagerGrace = 500 * time.Millisecond
	// emptyPause keeps a broker that answers at once with nothing from being asked in a tight loop.
	emptyPause = 20 * time.Millisecond
)

type broker struct {
	Target
	master    master
	prepared  bool
	flights   []*flight
	remaining int64
	notBefore time.Time
	// lostAttempt is that of an ordered pop whose reply came too late or never.
	lostAttempt attempt

	err                      error
	since, failedAt, lastPop time.Time
}

// attempt names an ordered pop. Asking with its id again gets its messages without waiting for their lease.
// That also renews the lease, so a member that no reply reaches must stop, or no other would ever get the queue.
type attempt struct {
	id      string
	expires time.Time
}

// flight is one pop under way, or the preparation for a broker's first.
type flight struct {
	broker  *broker
	prepare bool
	max     int
	eager   bool // the broker is known to have a backlog
	attempt attempt
	began   time.Time
}

func (b *broker) asked() (messages int) {
	for _, f := range b.flights {
		messages += f.max
	}
	return messages
}

// takeAttempt returns the lost attempt while that lasts, and otherwise a new one.
func (b *broker) takeAttempt(now time.Time, invisible time.Duration) attempt {
	lost := b.lostAttempt
	b.lostAttempt = attempt{}
	if now.After(lost.expires) {
		return attempt{id: uuid.NewString(), expires: now.Add(invisible)}
	}
	return lost
}

// launch starts the pops that the takers' demand calls for. Brokers with a
// backlog share that demand in turn; each of the others has one pop parked.
func (s *Source) launch() {
	want := s.wanted - len(s.stash)
	if s.closed || want <= 0 {
		return
	}
	now := time.Now()
	uncovered := want - s.onTheirWay(now)
	for range maxFlights {
		i := 0
		for range len(s.brokers) {
			b := s.brokers[i]
			switch {
			case now.Before(b.notBefore) || s.client.acksPileUp(b.master):
			case b.remaining == 0 && len(b.flights) == 0:
				s.fly(&flight{broker: b, prepare: !b.prepared, max: min(want, protocol.MaxPopMessages), began: now})
			case uncovered > 0 && len(b.flights) < maxFlights && int64(b.asked()) < min(int64(want), b.remaining):
				f := &flight{broker: b, max: min(uncovered, want-b.asked(), protocol.MaxPopMessages), eager: true, began: now}
				uncovered -= f.max
				s.fly(f)
				s.brokers = append(slices.Delete(s.brokers, i, i+1), b)
				continue
			}
			i++
		}
		if uncovered <= 0 {
			return
		}
	}
}

func (s *Source) onTheirWay(now time.Time) (messages int) {
	for _, b := range s.brokers {
		for _, f := range b.flights {
			if f.eager && now.Sub(f.began) < parkedAfter {
				messages += f.max
			}
		}
	}
	return messages
}

// answersDue returns how much longer an answer is likely to be on its way.
func (s *Source) answersDue() (wait time.Duration) {
	for _, b := range s.brokers {
		for _, f := range b.flights {
			grace := 2 * parkedAfter
			if f.eager {
				grace = eagerGrace
			}
			wait = max(wait, grace-time.Since(f.began))
		}
	}
	return wait
}

func (s *Source) fly(f *flight) {
	b := f.broker
	if s.client.config.Ordered && !f.prepare {
		f.attempt = b.takeAttempt(f.began, s.client.config.Invisible)
	}
	b.flights = append(b.flights, f)
	s.flights.Add(1)
	s.client.config.Go("PopMessageService", func() {
		defer s.flights.Done()
		got, err := s.pop(f)
		empty := len(got.leases) == 0
		if !empty {
			got.leases = s.observer.Sift(f.began, got.leases)
		}
		if turned := s.land(f, got, empty, err); turned && s.ctx.Err() == nil {
			s.observer.Health(b.Target, err)
		}
	})
}

// land records a flight's outcome, and reports whether the broker turned from well to failing or back.
func (s *Source) land(f *flight, got outcome, empty bool, err error) (turned bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, now := f.broker, time.Now()
	b.flights = slices.DeleteFunc(b.flights, func(other *flight) bool { return other == f })
	if turned = (err == nil) != (b.err == nil); turned {
		b.since = now
	}
	b.err, b.remaining = err, max(got.remaining, 0)
	switch {
	case err != nil:
		b.failedAt, b.notBefore, b.remaining = now, now.Add(retryPause), 0
		if empty && f.attempt.id != "" {
			b.lostAttempt = f.attempt
		}
	case f.prepare:
		b.prepared = true
	case empty:
		b.lastPop, b.notBefore = now, f.began.Add(emptyPause)
	default:
		b.lastPop = now
	}
	s.keep(got.leases)
	s.announce()
	return turned
}
