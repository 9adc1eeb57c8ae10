package lease

import (
	"cmp"
	"errors"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// maxStartsInFlight bounds the queues of one broker whose start is being found at a time.
const maxStartsInFlight = 32

var errRetriesUsedUp = errors.New("its leases ran out more often than its retries allow")

// prepare applies the start rule to a target's queues. One that is left without an offset is popped
// from its oldest message. Storing that offset could only undo another member's pops.
func (s *Source) prepare(t *target, request transport.PopRequest) error {
	m := s.client.member
	if err := m.Transport.CheckPopAt(s.ctx, request); err != nil || t.sub != s.Sub || s.client.serverStarts {
		return err
	}
	s.mu.Lock()
	queues := slices.DeleteFunc(slices.Clone(s.queues), func(q rocketmq.Queue) bool { return q.Broker != t.broker })
	s.mu.Unlock()
	_, errs := syncx.Map(maxStartsInFlight, queues, func(q rocketmq.Queue) (none struct{}, _ error) {
		position, err := s.Sub.Starter.Find(s.ctx, q)
		if err != nil || !position.Stored {
			return none, err
		}
		// A pop would skip what has expired without saying so.
		first, err := m.Transport.Queues().OffsetOf(s.ctx, q, transport.Start{First: true})
		if err == nil && position.Offset < first {
			m.Events.Expired(q, position.Offset, first)
		}
		return none, err
	})
	return cmp.Or(errs...)
}

// sift makes leases of a reply, and returns those to hand out. It settles the others, or passes them to their topic's source.
func (s *Source) sift(f *flight, reply transport.PopReply) (leases []*Lease, holds []hold) {
	c, n := s.client, len(reply.Messages)
	if n == 0 {
		return nil, nil
	}
	s.Sub.Meters.AddPull(f.began, n)
	// A parked request looks like a reply that was held up. Without order, a wrong guess only repeats a message.
	term := c.invisible - reply.Took
	if !c.ordered {
		term = max(term, c.invisible-c.invisible/20)
	}
	slab, now := make([]Lease, n), time.Now()
	leases, holds = make([]*Lease, 0, n), make([]hold, n)
	for i, m := range reply.Messages {
		l := &slab[i]
		l.Delivery, l.client, l.from, l.poppedAt, l.receipt, l.hold = m.Delivery, c, f.target, now, m.Receipt, &holds[i]
		l.term.Store(term)
		if m.Fate == transport.TooLarge {
			l.GiveBack()
			continue
		}
		l.queue, l.hold.size, origin.Of(m.Delivery).Lease = m.Delivery.Queue, len(m.Delivery.Body), l
		l.setState(open)
		switch owner := s.siftOne(l, m, i == 0 || !sameRun(&slab[i-1], l)); owner {
		case nil:
		case s:
			leases = append(leases, l)
		default:
			owner.mu.Lock()
			owner.keep(l)
			owner.mu.Unlock()
		}
	}
	return leases, holds
}

// siftOne settles a message that nobody should get, or else returns the source that hands it out.
// leads is set for a run's first message.
func (s *Source) siftOne(l *Lease, m transport.PoppedMessage, leads bool) *Source {
	c, d := s.client, l.Delivery
	switch {
	case m.Fate == transport.BadBytes:
		c.member.Events.Undecodable(d.Queue, d.Offset, m.Err, "goes to the dead-letter queue")
		l.Redeliver(d, retry.Verdict{Action: retry.DeadLetter, Cause: m.Err}, nil)
	case m.Fate == transport.Unwanted:
		l.Ack(nil)
	case l.from.sub.Inherited: // A redriven dead letter comes this way too, and gets one more attempt.
		if owner := c.Source(d.Topic); owner != nil {
			return owner
		}
		l.Redeliver(d, c.member.Retries.Judge(s.ctx, d, retry.Orphan(d)), nil)
	case s.usedUp(d, leads):
		l.Redeliver(d, retry.Verdict{Action: retry.DeadLetter, Cause: errRetriesUsedUp}, nil)
	default:
		return s
	}
	return nil
}

// usedUp reports whether a message arrives with all of its attempts behind it.
func (s *Source) usedUp(d *rocketmq.Delivery, leads bool) bool {
	switch {
	case d.Attempt == 1:
	case s.client.ordered && (s.Sub.Handler != nil || !leads):
		// An ordered pop also counts attempts for messages that merely waited behind another.
		// A handler's retries are counted as it makes them.
	case s.Sub.Topic.Kind == transport.DeadLetters:
		// A dead letter arrives with the attempts of the group that gave up on it.
	default:
		return d.Attempt-1 > s.client.member.Retries.Limit(s.ctx, d) && s.ctx.Err() == nil
	}
	return false
}
