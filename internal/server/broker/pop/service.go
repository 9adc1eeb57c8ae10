// Package pop lends messages to consumers and takes back those that are not acknowledged in time.
//
// One entry both records a pop's leases and moves the group's offset past them, and the consumer is answered only
// once it is committed. One entry both copies an expired message to the retry topic and ends its lease. So a crash
// at any point leaves each message either unread, leased or queued for retry.
package pop

import (
	"context"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// MaxLeasesPerQueue bounds one group's unacknowledged messages from one queue.
	MaxLeasesPerQueue = 100_000
	// MaxInvisibleTime bounds a lease.
	MaxInvisibleTime = 30 * 24 * time.Hour
	// MaxAttemptIDLength is in bytes.
	MaxAttemptIDLength = 256
	// maxQueuedPops bounds the pops of one group and topic that wait for their turn to read.
	maxQueuedPops = 10_000
	// maxPooledReply keeps a rare large reply from holding its memory for good.
	maxPooledReply = 2 << 20
)

// Broker is what a Service needs of its broker.
type Broker interface {
	// RetrySource says which retry topic takes expired messages.
	RetrySource() protocol.PopSource
	EnsureTopic(ctx context.Context, topic string) error
	// Unblocked tells the pops that wait for an ordered queue to look again. It must not block.
	Unblocked(queue store.QueueID)
}

// Service is the store's machine for pops.
type Service struct {
	env     *machine.Env
	broker  Broker
	offsets *offsets.Table
	alarm   *machine.Alarm
	serving sync.WaitGroup
	calls   sync.Pool // of *call, to reuse their reply buffers

	mu        sync.Mutex
	queues    map[offsets.Key]*queue
	modes     map[subscription]Mode
	deletions int64 // of topics and groups
	// The rest belongs to this process.
	byWake  *btree.BTreeG[*lease]
	serial  uint64
	waiting map[subscription]*waitingPops
	ctx     context.Context // nil while stopped
	cancel  context.CancelFunc
}

// New returns a service without leases, which refuses pops and revives nothing until Start.
func New(env *machine.Env, broker Broker, table *offsets.Table) *Service {
	s := &Service{
		env: env, broker: broker, offsets: table, byWake: btree.NewG(32, wakeFirst),
		queues: make(map[offsets.Key]*queue), modes: make(map[subscription]Mode), waiting: make(map[subscription]*waitingPops),
	}
	s.alarm = machine.NewAlarm(env, "returning unacknowledged messages", s.revive)
	return s
}

func (s *Service) Start() {
	s.mu.Lock()
	if s.ctx == nil {
		s.ctx, s.cancel = context.WithCancel(context.Background())
	}
	s.mu.Unlock()
	s.alarm.Start()
}

// Stop waits for the pops in progress.
func (s *Service) Stop() {
	s.mu.Lock()
	if s.ctx != nil {
		s.cancel()
		s.ctx = nil
	}
	s.mu.Unlock()
	s.alarm.Stop()
	s.serving.Wait()
}

// Len returns the number of messages that are invisible.
func (s *Service) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byWake.Len()
}

// Lent returns how many of a queue's messages a group has popped, unordered, and may still acknowledge.
// The group's offset is already past these. It stays before the messages of an ordered pop, which are not counted.
func (s *Service) Lent(key offsets.Key) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := s.queues[key]; q != nil {
		return len(q.leases)
	}
	return 0
}

// waitingPops holds the pops of one subscription that wait to read. One goroutine serves them, while there are any. All
// that arrive during one commit share the next, and none reads an offset that is about to change.
type waitingPops struct {
	calls  []*call
	voided bool // Apply ignored the grants in flight
}

type call struct {
	request *Request
	reply   Reply
	done    func(Reply)
}

// Pop calls done once with whatever is available now. Done must not block, panic or keep the reply's records.
func (s *Service) Pop(request *Request, done func(Reply)) {
	err := request.check()
	if err == nil {
		c, reused := s.calls.Get().(*call)
		if !reused {
			c = new(call)
		}
		c.request, c.done = request, done
		err = s.enqueue(c)
	}
	if err != nil {
		done(Reply{Err: err})
	}
}

func (s *Service) enqueue(c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, sub := s.ctx, subscription{c.request.Group, c.request.Topic}
	if ctx == nil {
		return store.ErrClosed
	}
	l := s.waiting[sub]
	if l == nil {
		l = new(waitingPops)
		s.waiting[sub] = l
		s.serving.Go(func() {
			for calls := s.take(sub, l); len(calls) > 0; calls = s.take(sub, l) {
				s.serve(ctx, sub, l, calls)
			}
		})
	}
	if len(l.calls) >= maxQueuedPops {
		return machine.Refuse(protocol.PollingFull, "%d pops of this group are waiting to read the topic", maxQueuedPops)
	}
	l.calls = append(l.calls, c)
	return nil
}

// take returns the calls of the next round, which are few enough to bound the replies in memory.
func (s *Service) take(sub subscription, l *waitingPops) []*call {
	const perRound = 32
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(len(l.calls), perRound)
	if n == 0 {
		delete(s.waiting, sub)
	}
	calls := l.calls[:n]
	l.calls, l.voided = l.calls[n:], false
	return calls
}

func (s *Service) serve(ctx context.Context, sub subscription, l *waitingPops, calls []*call) {
	s.mu.Lock()
	deletions := s.deletions
	s.mu.Unlock()
	r := round{Service: s}
	err := s.env.OnPanic.Try(func() (err error) {
		r.now = s.env.Now()
		for _, c := range calls {
			c.reply = r.plan(c.request, c.reply.Records)
		}
		if len(r.grants) > 0 {
			_, err = s.env.Store.Commit(ctx, store.Entry{Changes: r.changes(deletions, sub)})
		}
		return err
	})
	s.mu.Lock()
	voided := l.voided
	if err == nil && !voided {
		r.noteHolders()
	}
	s.mu.Unlock()
	for _, c := range calls {
		if err != nil || voided {
			c.reply = Reply{Err: err, Again: voided}
		}
		c.done(c.reply)
		if buffer := c.reply.Records; cap(buffer) <= maxPooledReply {
			*c = call{reply: Reply{Records: buffer[:0]}}
			s.calls.Put(c)
		}
	}
	clear(calls)
}
