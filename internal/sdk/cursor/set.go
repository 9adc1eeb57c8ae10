// Package cursor is the source of messages that keeps a position in each of a member's queues. It pulls
// ahead within limits, hands what it gets to a [Sink], and commits up to the oldest unfinished message.
//
// Locks are taken in the order Set, the sink's, Queue. None is held during I/O or an event.
package cursor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sync/semaphore"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

type Config struct {
	// CommitInterval is 0 if only the application commits.
	CommitInterval time.Duration
	// LockLifetime is 0 unless a queue may be read only under its master's lock.
	LockLifetime time.Duration

	PullBatch      int
	BufferMessages int   // per queue
	BufferBytes    int   // of all queues
	OffsetSpan     int64 // how far a queue is read beyond its oldest unfinished message

	NewSink func(*Queue) Sink
	// HandsOut says that the sink uses HandOut, so nobody is working on what is in the buffer.
	HandsOut bool
}

// Sink takes one queue's messages. A queue is read in sessions, each from one position on.
// The queue calls Begin, Add, End and Release one at a time.
type Sink interface {
	// Begin starts a session. Once that has ended, no more of its messages may be begun.
	Begin(session context.Context)
	Add(*Batch)
	// End waits for what was begun, as long as the cause of the session's end allows. If some of that goes on
	// and no other session may overlap it, End returns a channel that is closed when it is over.
	End(cause error) (busy <-chan struct{}, err error)
	// Release comes before the last commit.
	Release()
	// Abort says, at any time, that another member may be working on the queue.
	Abort(cause error)
	// Describe adds to the queue's status.
	Describe(*status.Queue)
}

// Set is the queues that a member holds. It implements [group.Source].
type Set struct {
	member *group.Member
	config Config
	count  atomic.Int64 // of the wanted queues, which share the buffer
	loans  *semaphore.Weighted

	mu     sync.Mutex
	wanted map[rocketmq.Queue]*Queue
	live   map[*Queue]struct{} // wanted, or still being released
	shares map[*group.Subscription]*share
}

type share struct {
	queues     []rocketmq.Queue
	positioned bool
}

// NewSet makes itself the member's source.
func NewSet(member *group.Member, config Config) *Set {
	s := &Set{
		member: member, config: config, loans: semaphore.NewWeighted(int64(config.BufferBytes)),
		wanted: map[rocketmq.Queue]*Queue{}, live: map[*Queue]struct{}{}, shares: map[*group.Subscription]*share{},
	}
	member.Source = s
	return s
}

func (s *Set) Assign(sub *group.Subscription, queues []rocketmq.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.shares[sub]; sub.Removed() || s.member.Life.Err() != nil || known != nil && slices.Equal(known.queues, queues) {
		return
	}
	s.shares[sub] = &share{queues: queues}
	s.member.Positioning(sub)
	holders := make(map[rocketmq.Queue][]*Queue, len(queues))
	for _, name := range queues {
		holders[name] = nil
	}
	for q := range s.live {
		if others, assigned := holders[q.Name]; assigned {
			holders[q.Name] = append(others, q)
		} else if q.Sub == sub {
			s.release(q, ErrQueueLost)
		}
	}
	for _, name := range queues {
		if q := s.wanted[name]; q == nil || q.Sub != sub {
			s.adopt(sub, name, holders[name])
		}
	}
	s.announce(sub)
}

func (s *Set) adopt(sub *group.Subscription, name rocketmq.Queue, predecessors []*Queue) {
	for _, q := range predecessors {
		s.release(q, rocketmq.ErrClosed)
	}
	q := newQueue(s, sub, name)
	s.wanted[name], s.live[q] = q, struct{}{}
	s.count.Store(int64(len(s.wanted)))
	go s.member.Owner.Do("PullMessageService", func() {
		q.own(predecessors)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.live, q)
	})
}

// release gives q up in the background. The cause is ErrQueueLost if another member is waiting for it.
func (s *Set) release(q *Queue, why error) {
	if s.wanted[q.Name] == q {
		delete(s.wanted, q.Name)
		s.count.Store(int64(len(s.wanted)))
	}
	q.giveUp(why)
}

// Release gives up the queues of a subscription that has been removed, or with nil all queues.
// It does not block. wait returns what went wrong with their drains and last commits.
func (s *Set) Release(sub *group.Subscription) (wait func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.shares, sub)
	leaving := slices.DeleteFunc(s.held(), func(q *Queue) bool { return sub != nil && q.Sub != sub })
	for _, q := range leaving {
		s.release(q, rocketmq.ErrClosed)
	}
	return func(ctx context.Context) (errs error) {
		for _, q := range leaving {
			if err := syncx.Await(ctx, q.released); err != nil {
				return err
			}
			errs = errors.Join(errs, q.releaseErr)
		}
		return errs
	}
}

// Held lists, in order, the queues that are being read or released.
func (s *Set) Held() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held()
}

func (s *Set) held() []*Queue {
	queues := slices.SortedFunc(maps.Keys(s.live), func(a, b *Queue) int { return a.Name.Compare(b.Name) })
	return slices.DeleteFunc(queues, func(q *Queue) bool { return syncx.IsClosed(q.released) })
}

func (s *Set) Statuses() []status.Queue {
	byName := map[rocketmq.Queue]status.Queue{}
	for _, q := range s.Held() {
		// While a queue waits for its own release, the release is what explains it.
		if byName[q.Name].State != status.Releasing {
			byName[q.Name] = q.status()
		}
	}
	return slices.Collect(maps.Values(byName))
}

func (s *Set) ResetOffset(name rocketmq.Queue, offset int64) {
	s.mu.Lock()
	q := s.wanted[name]
	s.mu.Unlock()
	if q != nil {
		q.move(offset, status.MovedByReset)
	}
}

func (s *Set) notePositioned(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q.positioned = true
	s.announce(q.Sub)
}

// announce tells the member once all queues of a share have their position. It needs the lock.
func (s *Set) announce(sub *group.Subscription) {
	pending := func(name rocketmq.Queue) bool { return s.wanted[name] == nil || !s.wanted[name].positioned }
	if share := s.shares[sub]; share != nil && !share.positioned && !slices.ContainsFunc(share.queues, pending) {
		share.positioned = true
		s.member.Positioned(sub, share.queues)
	}
}
