package lease

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// MaxInvisible stays within the three days that Apache's timers reach.
const MaxInvisible = 48 * time.Hour

// The consumer package exports these and documents them.
var (
	ErrExpired = errors.New("consumer: the lease has run out, so the message will be delivered again")
	ErrSettled = errors.New("consumer: the message has already been acknowledged or handed back")
)

// state leaves open once. Only an ack may be repeated.
type state int

const (
	open state = iota
	acked
	returned
)

// Lease is this client's hold on one popped message.
type Lease struct {
	Delivery *rocketmq.Delivery

	client   *Client
	from     *target
	queue    rocketmq.Queue // A handler may change its delivery.
	poppedAt time.Time
	term     atomic.Duration // from poppedAt to the deadline
	renewing atomic.Bool
	lastErr  atomic.Error
	hold     *hold

	mu sync.Mutex
	// changing is set during a change of invisible time, which has the lease to itself. That kills
	// the receipt: an ack with the old one would succeed, and the message return anyway.
	changing chan struct{}
	receipt  transport.Receipt
	state    state
}

// lock takes mu once no change is under way. Holding mu during a request would stop synctest's clock.
func (l *Lease) lock() {
	for l.mu.Lock(); l.changing != nil; l.mu.Lock() {
		changed := l.changing
		l.mu.Unlock()
		<-changed
	}
}

// LeaseOf returns the lease of a delivery that c popped, or nil.
func (c *Client) LeaseOf(d *rocketmq.Delivery) *Lease {
	if d == nil {
		return nil
	}
	if l, ok := origin.Of(d).Lease.(*Lease); ok && l.client == c {
		return l
	}
	return nil
}

// Deadline is when the message becomes visible again, by this machine's clock.
func (l *Lease) Deadline() time.Time { return l.poppedAt.Add(l.term.Load()) }

// Queue is where the message lies, and Target names the entry of the status that counts it.
func (l *Lease) Queue() rocketmq.Queue  { return l.queue }
func (l *Lease) Target() rocketmq.Queue { return l.from.allQueues() }

// Receipt implements [transport.Leased].
func (l *Lease) Receipt() transport.Receipt { return l.receipt }

// sameRun reports whether one pop read both messages from one queue.
func sameRun(a, b *Lease) bool { return a.poppedAt.Equal(b.poppedAt) && a.queue == b.queue }

// Runs yields the neighbours that are of the same run.
func Runs(leases []*Lease) iter.Seq[[]*Lease] {
	return func(yield func([]*Lease) bool) {
		for len(leases) > 0 {
			n := 1
			for n < len(leases) && sameRun(leases[0], leases[n]) {
				n++
			}
			if !yield(leases[:n:n]) {
				return
			}
			leases = leases[n:]
		}
	}
}

// Extend makes the lease end d from now. Like the other ways to settle a lease,
// it returns at once and tells done the outcome from another goroutine.
func (l *Lease) Extend(d time.Duration, done func(*Lease, error)) {
	l.client.spawn(func(ctx context.Context) { done(l, l.change(ctx, d, open, false)) })
}

// Tend renews the lease once a third of it has passed. Shortly before it runs out, Tend says why it could not.
func (l *Lease) Tend(now time.Time) error {
	invisible := l.client.invisible
	switch left := l.Deadline().Sub(now); {
	case left < invisible/10:
		return cmp.Or(l.lastErr.Load(), ErrExpired)
	case left < invisible*2/3 && l.renewing.CompareAndSwap(false, true):
		l.Extend(invisible, func(_ *Lease, err error) { l.renewing.Store(err != nil) })
	}
	return nil
}

// GiveBack returns a message that nobody has looked at, without counting an
// attempt on brokers that allow it. If that fails, the lease runs out instead.
func (l *Lease) GiveBack() {
	l.client.spawn(func(ctx context.Context) { _ = l.change(ctx, 0, returned, true) })
}

// Redeliver carries out a verdict on d, which is the lease's delivery at its latest attempt.
// With a nil done, a failure raises an event.
func (l *Lease) Redeliver(d *rocketmq.Delivery, v retry.Verdict, done func(*Lease, error)) {
	if done == nil {
		done = reportRedelivery
	}
	l.client.spawn(func(ctx context.Context) {
		// A lease in an inherited retry topic closes its queue, so a failed message goes to the end of that instead.
		if v.Action == retry.Again && !l.from.sub.Inherited {
			if v.Delay == retry.DefaultDelay {
				v.Delay = retry.StandardDelay(d.Attempt)
			}
			done(l, l.change(ctx, min(v.Delay, MaxInvisible), returned, false))
			return
		}
		l.lock()
		settled := l.state != open
		l.mu.Unlock()
		err := ErrSettled
		if !settled {
			// Apache never dead-letters a popped message by itself.
			err = persist(ctx, l.Deadline(), func() error { return l.client.member.Redeliver(ctx, d, v) })
		}
		if err != nil {
			done(l, err)
			return
		}
		l.Ack(done) // A crash before this repeats the message rather than loses it.
	})
}

func reportRedelivery(l *Lease, err error) {
	if err != nil && !errors.Is(err, ErrSettled) {
		l.client.member.Events.Warn(status.About(l.Delivery, status.EventHandBackFailed, err, "the message returns when its lease runs out"))
	}
}

func (l *Lease) change(ctx context.Context, d time.Duration, next state, uncounted bool) error {
	l.lock()
	l.changing = make(chan struct{})
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.changing)
		l.changing = nil
	}()
	deadline := l.Deadline()
	switch {
	case l.state != open:
		return ErrSettled
	case !time.Now().Before(deadline): // The broker would agree, and later deliver one more copy.
		return ErrExpired
	}
	return persist(ctx, deadline, func() error {
		sent := time.Since(l.poppedAt)
		err := l.receipt.Change(ctx, d, uncounted)
		switch {
		case err == nil:
			l.term.Store(sent + d)
			l.setState(next)
		case errors.Is(err, transport.ErrLeaseEnded): // The broker knows better than our clock.
			l.term.Store(0)
			l.setState(open)
			err = errors.Join(ErrExpired, err)
		}
		l.lastErr.Store(err)
		return err
	})
}

// setState also follows each change of term.
func (l *Lease) setState(s state) {
	if l.state = s; s == open {
		l.hold.until.Store(l.Deadline().UnixNano())
	} else {
		l.hold.until.Store(0)
	}
}
