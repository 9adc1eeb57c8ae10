package dispatch

import (
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// redeliveryPatience stands for the broker's first retry delay. If the broker refuses a message for that long, it is retried in place.
	redeliveryPatience = 10 * time.Second

	// A retry in place waits a second. Where no order is held up, that doubles with each attempt.
	minLocalDelay   = 10 * time.Millisecond
	firstLocalDelay = time.Second
	lastLocalDelay  = 30 * time.Second
)

// settle takes the outcome of a call.
func (s *Stream) settle(messages []message, err error) {
	if err == nil {
		for _, m := range messages {
			m.batch.Done(m.index)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range messages {
		s.noteFailure(m, err)
	}
	if err != nil {
		s.resting++
		go s.dispatcher.config.Owner.Do("RetryService", func() { s.resume(s.retry(messages, err)) })
		return
	}
	s.running--
	s.closeIfIdle()
}

// noteFailure takes nil for a message that has been settled. It needs the lock.
func (s *Stream) noteFailure(m message, err error) {
	switch {
	case err == nil:
		delete(s.failures, m.number)
	case s.failures == nil:
		s.failures = map[int64]error{m.number: err}
	default:
		s.failures[m.number] = err
	}
}

// resume ends a rest, with the messages that are due for another attempt.
func (s *Stream) resume(again []message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.putBack(again)
	s.running--
	s.resting--
	s.closeIfIdle()
	s.offer(max(len(again), 1))
}

// retry deals with the messages of a failed call, off the workers. It returns those that stay here once they are due.
func (s *Stream) retry(messages []message, cause error) (again []message) {
	failedAt := time.Now()
	var delay time.Duration
	for _, m := range messages {
		if s.Err() != nil {
			return nil // The message is not to blame, and goes to the queue's next reader.
		}
		v := s.dispatcher.config.Retries.Judge(s.calls, m.delivery, cause)
		// A retry for a dropped subscription can never succeed in place.
		orphan := s.config.Handler == nil && errors.Is(cause, retry.ErrNotSubscribed)
		inPlace := v.Action == retry.Wait || v.Action == retry.Again && s.dispatcher.config.Order.retriesInPlace() && !orphan
		if !inPlace && s.redeliver(m, v, failedAt) {
			continue
		}
		delay = max(delay, s.localDelay(v, m.delivery.Attempt))
		next := *m.delivery // The handler may have kept the old one.
		if v.Action != retry.Wait {
			next.Attempt++
		}
		m.delivery = &next
		again = append(again, m)
	}
	if len(again) == 0 || syncx.Sleep(s.config.Open, delay-time.Since(failedAt)) != nil {
		return nil
	}
	return again
}

func (s *Stream) localDelay(v retry.Verdict, attempt int) time.Duration {
	switch {
	case v.Delay != retry.DefaultDelay:
		return max(v.Delay, minLocalDelay)
	case s.dispatcher.config.Order.retriesInPlace():
		return firstLocalDelay
	}
	return min(firstLocalDelay<<min(max(attempt-1, 0), 5), lastLocalDelay)
}

// redeliver reports whether the source has taken the message. It does not give up on a dead letter while the stream is open.
func (s *Stream) redeliver(m message, v retry.Verdict, failedAt time.Time) bool {
	patience := redeliveryPatience
	if v.Delay != retry.DefaultDelay {
		patience = v.Delay
	}
	var backoff retry.Backoff
	for first := true; ; first = false {
		err := m.batch.Redeliver(s.calls, m.index, m.delivery, v)
		if errors.Is(err, retry.ErrInPlace) {
			return false
		}
		if err != nil && first && s.Err() == nil {
			s.dispatcher.config.Events.Warn(status.About(m.delivery, status.EventHandBackFailed, err, "the broker did not take the failed message, so it stays unfinished"))
		}
		s.mu.Lock()
		if err == nil {
			s.noteFailure(m, nil)
		} else {
			s.noteFailure(m, errors.Join(v.Cause, err))
		}
		s.mu.Unlock()
		if err == nil || syncx.Sleep(s.config.Open, backoff.Next()) != nil || v.Action == retry.Again && time.Since(failedAt) >= patience {
			return err == nil
		}
	}
}
