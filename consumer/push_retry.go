package consumer

import (
	"errors"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/window"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	maxHandBacks = 16 // in flight per queue
	// handBackPatience stands for the broker's first retry delay: while the
	// broker refuses a message for that long, it is retried from memory instead.
	handBackPatience = 10 * time.Second

	minLocalDelay     = 10 * time.Millisecond
	orderedRetryDelay = time.Second
	maxBroadcastDelay = 30 * time.Second
)

// retry deals with the messages of a failed call, off the workers. A message
// is finished only once the broker has a copy of it or a broadcast gives it up.
func (s *session) retry(items []window.Item, cause error) {
	failedAt := time.Now()
	var again []window.Item
	var delay time.Duration
	for _, item := range items {
		v := s.judge(s.calls, cause, item.Delivery)
		if s.dispose(item, v, failedAt) {
			s.mu.Lock()
			s.finish(item)
			s.mu.Unlock()
			continue
		}
		again, delay = append(again, item), max(delay, s.localDelay(v, item.Delivery))
	}
	due := len(again) > 0 && syncx.Sleep(s.active, delay-time.Since(failedAt)) == nil

	s.mu.Lock()
	defer s.mu.Unlock()
	if due {
		for i, item := range again {
			next := *item.Delivery // the handler may have kept the old one
			if !untried(cause) {
				next.Attempt++
			}
			again[i].Delivery = &next
		}
		s.window.Return(again...)
	}
	s.running--
	s.closeIfIdle()
	s.offer(max(len(again), 1))
}

func (s *session) localDelay(v verdict, d *rocketmq.Delivery) time.Duration {
	switch {
	case v.delay != defaultDelay:
		return max(v.delay, minLocalDelay)
	case (s.broadcast || s.mislabelsRetry(d)) && !s.ordered:
		return min(time.Second<<min(max(d.Attempt-1, 0), 5), maxBroadcastDelay)
	}
	return orderedRetryDelay
}

// mislabelsRetry reports whether a broker's retry of d would name another topic, and so miss d's handler.
// Brokers keep the topic that a message first failed in, which dead letters and copies of them still carry.
func (s *session) mislabelsRetry(d *rocketmq.Delivery) bool {
	first := d.SystemProperty(protocol.PropRetryTopic)
	return first != "" && !s.sub.retry && first != s.sub.wireTopic
}

// dispose reports whether the message has left this session's care.
func (s *session) dispose(item window.Item, v verdict, failedAt time.Time) bool {
	// A retry for a dropped subscription can never succeed in place.
	orphan := s.sub.retry && errors.Is(v.cause, ErrNotSubscribed)
	switch {
	case s.calls.Err() != nil:
		return false // the call was cancelled, and the queue's next reader gets the message
	case s.broadcast && v.dead:
		s.emit(messageEvent(EventDropped, item.Delivery, v.cause, "given up after attempt %d; a broadcast has no dead-letter queue", item.Delivery.Attempt))
		return true
	case s.broadcast, v.untried, !v.dead && (s.ordered && !orphan || s.mislabelsRetry(item.Delivery)):
		return false
	}
	patience := handBackPatience
	if v.delay != defaultDelay {
		patience = v.delay
	}
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		err := s.handBack(item, v)
		if err == nil {
			return true
		}
		if backoff == firstBackoff && s.calls.Err() == nil {
			s.emit(messageEvent(EventHandBackFailed, item.Delivery, err, "the broker did not take the failed message; the offset stays before it"))
		}
		s.mu.Lock()
		s.window.Fail(item, errors.Join(v.cause, err))
		s.mu.Unlock()
		if syncx.Sleep(s.active, backoff) != nil || !v.dead && time.Since(failedAt) >= patience {
			return false
		}
	}
}

func (s *session) handBack(item window.Item, v verdict) error {
	select {
	case s.handBacks <- struct{}{}:
		defer func() { <-s.handBacks }()
	case <-s.calls.Done():
		return s.calls.Err()
	}
	if err := s.sendBack(s.calls, item.Delivery, v); err != nil {
		return err
	}
	if !v.dead {
		s.member.expectRetries(s.queue.Broker)
	}
	return nil
}
