package pop

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// The consumer package exports these and documents them.
var (
	ErrExpired = errors.New("consumer: the lease has run out, so the message will be delivered again")
	ErrSettled = errors.New("consumer: the message has already been acknowledged or handed back")
)

type state int

const (
	open state = iota
	acked
	returned
)

// Lease is this client's hold on one popped message.
type Lease struct {
	Delivery *rocketmq.Delivery
	// Undecodable, unless nil, says why Delivery has only its position.
	Undecodable error
	// Size is the length of the body.
	Size int

	client   *Client
	master   master
	batchAck bool // the broker takes ReqBatchAck
	poppedAt time.Time
	term     atomic.Duration // from poppedAt to the deadline
	renewing atomic.Bool
	lastErr  atomic.Error

	// mu is held across a change of invisible time, which kills the receipt:
	// an ack with the old one would succeed, and the message return anyway.
	mu      sync.Mutex
	receipt protocol.Receipt
	state   state
	hold    *hold // nil unless the Source counts it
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

// Topic names the topic that was popped.
func (l *Lease) Topic() string { return l.client.in.Namespace().Unwrap(l.master.wireTopic) }

// Source says whether the broker took the message from the popped topic or from a retry topic of that.
// Call it before the lease is handed out.
func (l *Lease) Source() protocol.PopSource { return l.receipt.Source }

// Broker names the broker that granted the lease.
func (l *Lease) Broker() string { return l.master.broker }

// Extend makes the lease end d from now. Like the other ways to settle a lease,
// it returns at once and tells done the outcome from another goroutine.
func (l *Lease) Extend(d time.Duration, done func(error)) {
	l.client.Go(func(ctx context.Context) { done(l.change(ctx, d, open, false)) })
}

// Renew extends the lease by the group's invisible time, unless that is under way or has failed for good.
func (l *Lease) Renew() {
	if l.renewing.CompareAndSwap(false, true) {
		l.Extend(l.client.config.Invisible, func(err error) { l.renewing.Store(err != nil) })
	}
}

// RenewalErr is why the latest attempt to change the lease failed, or ErrExpired if none did.
func (l *Lease) RenewalErr() error { return cmp.Or(l.lastErr.Load(), ErrExpired) }

// Unsettled returns ErrSettled after an ack or a hand-back. It waits for a change that is under way.
func (l *Lease) Unsettled() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != open {
		return ErrSettled
	}
	return nil
}

// Nack has the message delivered again after d.
func (l *Lease) Nack(d time.Duration, done func(error)) {
	l.client.Go(func(ctx context.Context) { done(l.change(ctx, d, returned, false)) })
}

// GiveBack returns a message that nobody has looked at, without counting an
// attempt on brokers that allow it. If that fails, the lease runs out instead.
func (l *Lease) GiveBack() {
	l.client.Go(func(ctx context.Context) { _ = l.change(ctx, 0, returned, true) })
}

// receiptGap puts a change in a later millisecond than the receipt that it replaces. Apache tells the two deliveries
// apart by that time alone, so otherwise its ack of the old one would end the new one too, and the message with it.
const receiptGap = 2 * time.Millisecond

func (l *Lease) change(ctx context.Context, d time.Duration, next state, uncounted bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != open {
		return ErrSettled
	}
	defer l.updateHold()
	time.Sleep(receiptGap)
	c, r := l.client, l.receipt
	request := protocol.ChangeInvisibleRequest{
		Group: c.group, Topic: r.Source.Topic(c.group, l.master.wireTopic), QueueID: r.QueueID, Offset: r.Offset,
		Receipt: r.String(), InvisibleMillis: max(d.Milliseconds(), 1), Suspend: uncounted, BrokerName: l.master.broker,
	}
	deadline := l.Deadline()
	if !time.Now().Before(deadline) {
		// The broker would agree, and later deliver one more copy.
		return ErrExpired
	}
	return Persist(ctx, deadline, func() error {
		err := c.onMaster(ctx, l.master, func(ctx context.Context, addr string) error {
			sent := time.Since(l.poppedAt)
			reply, err := c.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqChangeInvisible, &request, nil))
			if errors.Is(err, &remoting.ResponseError{Code: protocol.NoMessage}) {
				l.term.Store(0) // The broker knows better than our clock.
				return errors.Join(ErrExpired, err)
			}
			if err != nil {
				return err
			}
			var response protocol.ChangeInvisibleResponse
			if err := protocol.DecodeHeader(reply, &response); err != nil {
				return err
			}
			l.receipt, l.state = r.Renewed(&response), next
			l.term.Store(sent + d)
			return nil
		})
		l.lastErr.Store(err)
		return err
	})
}
