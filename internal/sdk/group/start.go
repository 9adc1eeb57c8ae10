package group

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// startGrace is how long a missing offset may still be on its way from a member that is storing the group's start.
	startGrace  = 2 * time.Second
	startPoll   = 100 * time.Millisecond
	saveTimeout = 10 * time.Second
	// maxLookUps bounds the requests in flight while a topic's start is chosen.
	maxLookUps = 32
)

// Store keeps a group's offsets. It is the consumer package's OffsetStore.
type Store interface {
	Load(ctx context.Context, group string, q rocketmq.Queue) (offset int64, found bool, err error)
	Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error
}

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

// StartConfig is what a Starter works with.
type StartConfig struct {
	Group  string
	Reader *fetch.Reader
	Store  Store
	Home   Home
	// Choose returns the application's start in a queue. It is nil if that is the oldest message.
	Choose func(context.Context, rocketmq.Queue) (int64, error)
	// OthersHaveRead reports whether another running member has a position in the topic.
	OthersHaveRead func(ctx context.Context, topic string) bool
	Report         StartReporter
}

// A StartReporter hears of each start that passes over or repeats messages.
type StartReporter interface {
	Skipped(topic string, messages int64)
	StartUncertain(q rocketmq.Queue, offset int64, why string)
	StoredPastEnd(q rocketmq.Queue, stored, oldest int64)
}

// Position is where a group goes on in a queue.
type Position struct {
	Offset int64
	// Stored is false for the oldest message, taken because the store has no offset that can be used.
	Stored bool
}

// Starter applies the start rule to one topic: the application's start is for a topic that the group has never read.
// The first member stores it for all queues at once. From then on, a queue with no offset starts at its oldest message.
type Starter struct {
	config   StartConfig
	topic    string
	choosing chan struct{} // full while the start is being chosen

	mu       sync.Mutex
	hasRead  bool      // the group has left a trace in the topic
	deadline time.Time // when a missing offset comes to mean the oldest message; zero until there is a reason
	// unsaved is the part of the chosen start that the store has not taken yet.
	unsaved map[rocketmq.Queue]int64
}

func NewStarter(config StartConfig, topic string) *Starter {
	s := &Starter{config: config, topic: topic, choosing: make(chan struct{}, 1)}
	if config.Choose == nil {
		s.TopicMissing()
	}
	return s
}

// TopicMissing notes that all of the topic, once it exists, is newer than the member.
func (s *Starter) TopicMissing() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasRead, s.deadline = true, time.Now()
}

// Standby notes that other members have all of the queues, and so will store the start.
func (s *Starter) Standby() { s.note(false) }

func (s *Starter) note(hasRead bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasRead = s.hasRead || hasRead
	switch {
	case !s.deadline.IsZero():
	case s.config.Home == InOwnStore:
		s.deadline = time.Now()
	default:
		s.deadline = time.Now().Add(startGrace)
	}
}

func (s *Starter) state() (hasRead, over bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasRead, !s.deadline.IsZero() && !time.Now().Before(s.deadline)
}

// Find returns the group's position in q.
func (s *Starter) Find(ctx context.Context, q rocketmq.Queue) (Position, error) {
	position, err := s.find(ctx, q)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		s.TopicMissing()
	}
	return position, err
}

func (s *Starter) find(ctx context.Context, q rocketmq.Queue) (Position, error) {
	for {
		// A start that is being stored looks like lost offsets.
		if err := s.takeTurn(ctx); err != nil {
			return Position{}, err
		}
		hasRead, over := s.state()
		<-s.choosing
		stored, err := s.load(ctx, q)
		if err != nil {
			return Position{}, err
		}
		if stored.answer == storedOffset {
			s.note(true)
			s.forget(q)
			return s.withinQueue(ctx, q, stored)
		}
		if position, chosen, err := s.saveAgain(ctx, q); chosen {
			return position, err
		}
		switch {
		case stored.answer == zeroOrNone && over:
			return Position{}, nil
		case stored.answer == zeroOrNone:
			return Position{}, s.reportDoubt(ctx, q, 0, stored.answer)
		case over:
			oldest, err := s.config.Reader.MinOffset(ctx, q)
			return Position{Offset: oldest}, err
		case hasRead:
			err = syncx.Sleep(ctx, startPoll)
		default:
			err = s.choose(ctx)
		}
		if err != nil {
			return Position{}, err
		}
	}
}

// answer is what a store says of a queue.
type answer int

const (
	storedOffset answer = iota
	none
	zeroOrNone    // a 4.9 broker says 0 for both
	noneOnReplica // which may not have copied the offset
)

type loaded struct {
	answer answer
	offset int64
}

func (s *Starter) load(ctx context.Context, q rocketmq.Queue) (loaded, error) {
	offset, found, err := s.config.Store.Load(ctx, s.config.Group, q)
	switch {
	case err != nil:
		return loaded{}, err
	case found && offset < 0:
		return loaded{}, fmt.Errorf("the offset store holds the negative offset %d for %v", offset, q)
	case found && offset > 0:
		return loaded{storedOffset, offset}, nil
	}
	var server fetch.Server
	if s.config.Home == OnBrokers {
		server, err = s.config.Reader.Server(ctx, q)
	}
	switch {
	case found && server.Before(protocol.Version500):
		return loaded{answer: zeroOrNone}, err
	case found:
		return loaded{answer: storedOffset}, err
	case server.Replica:
		return loaded{answer: noneOnReplica}, err
	}
	return loaded{answer: none}, err
}

// withinQueue sets aside an offset beyond the queue's end, since it counts messages that the queue no longer has.
func (s *Starter) withinQueue(ctx context.Context, q rocketmq.Queue, stored loaded) (Position, error) {
	position, reader := Position{Offset: stored.offset, Stored: true}, s.config.Reader
	if stored.offset == 0 {
		return position, nil
	}
	server, err := reader.Server(ctx, q)
	if err != nil || server.Replica { // Only the master knows where a queue ends.
		return position, err
	}
	if end, err := reader.MaxOffset(ctx, q); err != nil || stored.offset <= end {
		return position, err
	}
	oldest, err := reader.MinOffset(ctx, q)
	if err == nil {
		err = s.config.Store.Save(ctx, s.config.Group, map[rocketmq.Queue]int64{q: oldest})
	}
	if err == nil {
		s.config.Report.StoredPastEnd(q, stored.offset, oldest)
	}
	return Position{Offset: oldest, Stored: true}, err
}

// reportDoubt says why q starts at its oldest message, if the application's start is a later one.
func (s *Starter) reportDoubt(ctx context.Context, q rocketmq.Queue, oldest int64, a answer) error {
	wanted, err := s.config.Choose(ctx, q)
	if err != nil || wanted <= oldest {
		return err
	}
	why := `a 4.9 broker answers offset 0 both for "none" and for a group that has consumed nothing yet`
	if a == noneOnReplica {
		why = "the master is away, and its replica may not have copied the group's offset yet"
	}
	s.config.Report.StartUncertain(q, oldest, fmt.Sprintf("starting at offset %d rather than %d: %s", oldest, wanted, why))
	return nil
}

func (s *Starter) takeTurn(ctx context.Context) error {
	select {
	case s.choosing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
