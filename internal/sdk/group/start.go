package group

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// startGrace is how long a missing offset may still be on its way from a member that is storing the group's start.
	startGrace = 2 * time.Second
	startPoll  = 100 * time.Millisecond
)

// Home says who else sees a group's offsets.
type Home int

const (
	// OnBrokers is the brokers' own table, which can lose offsets.
	OnBrokers Home = iota
	// InSharedStore is a store of the application's that other members use too.
	InSharedStore
	// InOwnStore is that of a broadcasting member.
	InOwnStore
)

// Position is where a group goes on in a queue.
type Position struct {
	Offset int64
	Stored bool // the store has it
}

// Starter applies the start rule to one topic: the application's start is for a topic that the group has never read.
// The first member stores it for all queues at once. From then on, a queue with no offset starts at its oldest message.
type Starter struct {
	member   *Member
	topic    string
	choosing syncx.Lock

	mu       sync.Mutex
	hasRead  bool      // the group has left a trace in the topic
	deadline time.Time // when a missing offset comes to mean the oldest message; zero until there is a reason
	// unsaved is the chosen start of each queue for which the store may not have taken it.
	unsaved map[rocketmq.Queue]int64
}

func oldest() transport.Start { return transport.Start{First: true} }

func newStarter(m *Member, topic transport.Topic) *Starter {
	s := &Starter{member: m, topic: topic.Name, choosing: syncx.NewLock()}
	if m.Config.Start.First || topic.Kind == transport.OwnRetries || topic.Kind == transport.OthersRetries {
		s.readAll()
	}
	return s
}

// readAll has a queue without an offset start at its oldest message from now on.
func (s *Starter) readAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasRead, s.deadline = true, time.Now()
}

// noteTrace records that the group has read the topic, or that a member is storing its start.
func (s *Starter) noteTrace() {
	s.beginGrace()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasRead = true
}

// beginGrace starts the time after which the application's start no longer applies, unless that has begun.
func (s *Starter) beginGrace() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.deadline.IsZero():
	case s.member.Home == InOwnStore:
		s.deadline = time.Now()
	default:
		s.deadline = time.Now().Add(startGrace)
	}
}

func (s *Starter) state() (hasRead, graceOver bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasRead, !s.deadline.IsZero() && !time.Now().Before(s.deadline)
}

func (s *Starter) offsetOf(ctx context.Context, q rocketmq.Queue, start transport.Start) (int64, error) {
	return s.member.Transport.Queues().OffsetOf(ctx, q, start)
}

// Find returns the group's position in q.
func (s *Starter) Find(ctx context.Context, q rocketmq.Queue) (Position, error) {
	for {
		position, found, err := s.look(ctx, q)
		if errors.Is(err, rocketmq.ErrTopicNotFound) {
			s.readAll()
		}
		if found || err != nil {
			return position, err
		}
	}
}

// look either finds the position, or takes a step after which there may be one.
func (s *Starter) look(ctx context.Context, q rocketmq.Queue) (_ Position, found bool, _ error) {
	// A start that is half stored looks like lost offsets.
	if err := s.choosing.Lock(ctx); err != nil {
		return Position{}, false, err
	}
	hasRead, graceOver := s.state()
	s.choosing.Unlock()
	offset, presence, err := s.member.Offsets.Load(ctx, q)
	if err != nil {
		return Position{}, false, err
	}
	chosen, unsaved := s.unsavedStart(q, presence)
	switch {
	case presence == transport.Present:
		s.noteTrace()
		position, err := s.withinQueue(ctx, q, offset)
		return position, true, err
	case unsaved:
		err = s.member.Offsets.Save(ctx, map[rocketmq.Queue]int64{q: chosen})
		if s.member.Home == InOwnStore { // No other member depends on it.
			return Position{chosen, err == nil}, true, nil
		}
		return Position{chosen, true}, true, err
	case presence == transport.ZeroOrAbsent && graceOver:
		return Position{}, true, nil
	case presence == transport.ZeroOrAbsent:
		wanted, err := s.offsetOf(ctx, q, s.member.Config.Start)
		s.reportDoubt(q, 0, wanted, `a 4.9 broker answers offset 0 both for "none" and for a group that has consumed nothing yet`)
		return Position{}, true, err
	case graceOver:
		first, err := s.offsetOf(ctx, q, oldest())
		return Position{Offset: first}, true, err
	case hasRead:
		return Position{}, false, syncx.Sleep(ctx, startPoll)
	}
	return Position{}, false, s.choose(ctx)
}

func (s *Starter) unsavedStart(q rocketmq.Queue, presence transport.Presence) (offset int64, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if presence == transport.Present {
		delete(s.unsaved, q)
	}
	offset, found = s.unsaved[q]
	return offset, found
}

// withinQueue sets aside an offset beyond the queue's end, since it counts messages that the queue no longer has.
func (s *Starter) withinQueue(ctx context.Context, q rocketmq.Queue, stored int64) (Position, error) {
	if stored == 0 {
		return Position{stored, true}, nil
	}
	end, err := s.offsetOf(ctx, q, transport.Start{})
	if err != nil || stored <= end || !s.member.Transport.Queues().HasMaster(q) {
		return Position{stored, true}, err
	}
	first, err := s.offsetOf(ctx, q, oldest())
	if err == nil {
		err = s.member.Offsets.Save(ctx, map[rocketmq.Queue]int64{q: first})
	}
	if err == nil {
		s.member.Events.Moved(q, stored, first, status.MovedPastEnd)
	}
	return Position{first, true}, err
}

func (s *Starter) reportDoubt(q rocketmq.Queue, first, wanted int64, why string) {
	if wanted > first {
		s.member.Events.Warn(rocketmq.Event{
			Kind: status.EventStartUncertain, Queue: q, Offset: first, Detail: fmt.Sprintf("starting at offset %d rather than %d: %s", first, wanted, why),
		})
	}
}
