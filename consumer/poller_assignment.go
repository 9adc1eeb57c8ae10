package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
)

var errMixedModes = errors.New("consumer: a poller uses either Subscribe or Assign, not both")

// pollerMode is decided once, by the first Subscribe or Assign.
type pollerMode int

const (
	undecided pollerMode = iota
	subscribing
	assigning
)

// Subscribe joins the group, in the background, and takes a share of the
// topic's queues. A topic that does not exist yet is waited for.
func (p *Poller) Subscribe(topic string, filter rocketmq.Filter) error {
	return p.reassign(subscribing, func() error {
		sub, err := p.member.Subscribe(topic, filter, nil)
		if err != nil {
			return err
		}
		if err := p.member.Join(); err != nil {
			_, _ = p.member.Unsubscribe(sub.Topic.Name) // It was added just above.
			return err
		}
		p.start(subscribing)
		return nil
	})
}

// Unsubscribe stops reading the topic at once. Its queues are revoked, and
// committed if that is automatic, when the application next polls or closes.
func (p *Poller) Unsubscribe(topic string) error {
	return p.reassign(subscribing, func() error { return p.drop(topic) })
}

func (p *Poller) drop(topic string) error {
	sub, err := p.member.Unsubscribe(topic)
	if err == nil {
		p.cursors.Release(sub)
	}
	return err
}

// Assign adds queues of the application's choice, without joining the group.
// Each starts at the group's stored offset, or else as [Start] describes.
// All queues of a topic need the same filter.
func (p *Poller) Assign(filter rocketmq.Filter, queues ...rocketmq.Queue) error {
	return p.reassign(assigning, func() error {
		for _, q := range queues {
			_, err := p.member.Transport.Topic(q.Topic, filter)
			if err = cmp.Or(checkQueue(q), err); err != nil {
				return err
			}
			if sub := p.member.Subscription(q.Topic); sub != nil && sub.Filter != filter {
				return errOtherFilter(sub, filter)
			}
		}
		p.start(assigning)
		for _, q := range queues {
			if sub, err := p.member.Subscribe(q.Topic, filter, nil); err == nil { // It fails for a topic that has a queue already.
				sub.SetFailure(nil)
			}
		}
		p.setAssigned(append(p.Assignment(), queues...))
		return nil
	})
}

func errOtherFilter(sub *group.Subscription, filter rocketmq.Filter) error {
	return fmt.Errorf("%w to topic %s with filter %q: a second one, %q, would make the group skip messages",
		ErrAlreadySubscribed, sub.Topic.Name, sub.Filter, filter)
}

// Unassign undoes Assign for the queues, as Unsubscribe does for a topic.
func (p *Poller) Unassign(queues ...rocketmq.Queue) error {
	return p.reassign(assigning, func() error {
		if err := p.change(queues, func(*polledQueue) {}); err != nil {
			return err
		}
		p.setAssigned(slices.DeleteFunc(p.Assignment(), func(q rocketmq.Queue) bool { return slices.Contains(queues, q) }))
		return nil
	})
}

func (p *Poller) setAssigned(queues []rocketmq.Queue) {
	queues = slices.Compact(slices.SortedFunc(slices.Values(queues), rocketmq.Queue.Compare))
	for _, sub := range p.member.Subscriptions() {
		own := slices.DeleteFunc(slices.Clone(queues), func(q rocketmq.Queue) bool { return q.Topic != sub.Topic.Name })
		if p.cursors.Assign(sub, own); len(own) == 0 {
			_ = p.drop(sub.Topic.Name) // It was listed just above.
		}
	}
}

// Queues lists the topic's readable queues, by broker and id, for Assign.
func (p *Poller) Queues(ctx context.Context, topic string) ([]rocketmq.Queue, error) {
	return p.core.readableQueues(ctx, topic)
}

// Assignment lists the queues that the poller reads just now, in order.
func (p *Poller) Assignment() []rocketmq.Queue {
	p.mu.Lock()
	defer p.mu.Unlock()
	return namesOf(slices.DeleteFunc(slices.Clone(p.queues), func(q *polledQueue) bool { return q.queue.Leaving() }))
}

// reassign makes one change of topics or queues at a time, if the poller's mode allows it.
func (p *Poller) reassign(mode pollerMode, change func() error) error {
	p.reassigning.Lock()
	defer p.reassigning.Unlock()
	if err := p.member.Life.Err(); err != nil {
		return err
	}
	if p.mode != undecided && p.mode != mode {
		return errMixedModes
	}
	return change()
}

func (p *Poller) start(mode pollerMode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mode != undecided {
		return
	}
	p.mode, p.lastPolled = mode, time.Now()
	go p.member.Owner.Do("RebalanceService", p.handOverQueues)
	if mode == assigning {
		go p.member.Owner.Do("StallWatchService", func() { p.member.WatchStalls(p.member.Life.Context()) })
	}
}
