package dispatch

import (
	"context"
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

// failure is a message that a call has left unfinished. It has no error if it only follows one of its line that has.
type failure struct {
	message
	err error
}

// settle takes the handler's result. Messages with outcomes of their own fail one by one, unless an order ties them together.
func (c *call) settle(result error) {
	if result == nil {
		for _, m := range c.messages {
			m.line.stream.finish(m)
		}
		return
	}
	each, interrupted := c.outcomes(result), context.Cause(c.parent) // The loss of one stream ends the call for all.
	together := map[*line][]failure{}
	for i, m := range c.messages {
		f, s := failure{m, result}, m.line.stream
		if each != nil {
			f.err = each.At(i)
		}
		if f.err != nil && interrupted != nil {
			f.err = &retry.Verdict{Action: retry.Wait, Cause: interrupted}
		}
		switch {
		case f.err == nil && together[m.line] == nil:
			s.finish(m)
		case each != nil && !s.backlog.ordered:
			s.fail([]failure{f}, true)
		default:
			together[m.line] = append(together[m.line], f)
		}
	}
	for l, failures := range together {
		l.stream.fail(failures, each != nil)
	}
}

func (s *Stream) finish(m message) {
	m.batch.Done(m.index)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.failures, m.number)
	// Under ByQueue, the worker goes on by itself.
	if s.backlog.release(m.line, 1, nil) && (s.dispatcher.config.Order != ByQueue || s.collector() != nil) {
		s.offer(1)
	}
	s.noteIdle()
}

// note takes a nil error for a message that has been settled.
func (s *Stream) note(f failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case f.err == nil:
		delete(s.failures, f.number)
	case s.failures == nil:
		s.failures = map[int64]failure{f.number: f}
	default:
		s.failures[f.number] = f
	}
}

// fail deals with failures of one line, off the workers. With own, each has an outcome of its own.
func (s *Stream) fail(failures []failure, own bool) {
	l := failures[0].line
	for _, f := range failures {
		s.note(f)
	}
	s.mu.Lock()
	l.failing = true
	s.mu.Unlock()
	go s.dispatcher.config.Owner.Do("RetryService", func() {
		again, abandoned := s.retry(failures, own)
		s.mu.Lock()
		defer s.mu.Unlock()
		if l.failing = abandoned; abandoned {
			l.begun++ // Nothing may overtake the message, which goes to the queue's next reader.
		}
		s.backlog.release(l, len(failures), again)
		s.offer(max(len(again), 1))
		s.noteIdle()
	})
}

// retry returns the messages that stay here once they are due, unless the stream ends first.
func (s *Stream) retry(failures []failure, own bool) (again []message, abandoned bool) {
	failedAt := time.Now()
	var delay time.Duration
	passable := true // The handler itself gave up on each failure so far, so it may have gone on.
	for i, f := range failures {
		passable = passable && len(again) == 0 && (f.err == nil || retry.IsDeadLetter(f.err))
		next := *f.delivery // The handler may have kept the old one.
		switch {
		case s.Err() != nil:
			return nil, true
		case own && i > 0 && !passable: // The handler has left it undone, behind the one that is to blame.
			s.note(failure{message: f.message})
		case f.err == nil:
			f.batch.Done(f.index)
			s.note(f)
			continue
		default:
			v := s.dispatcher.config.Retries.Judge(s.calls, f.delivery, f.err)
			// A retry for a dropped subscription can never succeed in place.
			orphan := s.config.Handler == nil && errors.Is(f.err, retry.ErrNotSubscribed)
			inPlace := v.Action == retry.Wait || v.Action == retry.Again && s.backlog.ordered && !orphan
			if !inPlace && s.redeliver(f.message, v, failedAt) {
				continue
			}
			delay = max(delay, s.localDelay(v, next.Attempt))
			if v.Action != retry.Wait {
				next.Attempt++
			}
		}
		f.delivery = &next
		again = append(again, f.message)
	}
	if len(again) > 0 && !s.pause(again[0], failedAt.Add(delay)) {
		return nil, true
	}
	return again, false
}

// pause waits for m's next try, and reports whether it should be made. A drain under ByKey
// goes on with a message that others have passed, since the next reader would repeat those.
func (s *Stream) pause(m message, until time.Time) bool {
	if syncx.Sleep(s.config.Open, time.Until(until)) == nil {
		return true
	}
	s.mu.Lock()
	passed := s.dispatcher.config.Order == ByKey && m.number < s.backlog.highest
	s.mu.Unlock()
	return passed && syncx.Sleep(s.calls, time.Until(until)) == nil
}

func (s *Stream) localDelay(v retry.Verdict, attempt int) time.Duration {
	switch {
	case v.Delay != retry.DefaultDelay:
		return max(v.Delay, minLocalDelay)
	case s.backlog.ordered:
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
		if err == nil {
			s.note(failure{message: m})
			return true
		}
		s.note(failure{m, errors.Join(v.Cause, err)})
		if !s.pause(m, time.Now().Add(backoff.Next())) || v.Action == retry.Again && time.Since(failedAt) >= patience {
			return false
		}
	}
}
