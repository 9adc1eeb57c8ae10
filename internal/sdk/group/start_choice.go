package group

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// choose stores the application's start for every queue, unless it finds a trace of the group.
func (s *Starter) choose(ctx context.Context) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-s.choosing }()
	if hasRead, _ := s.state(); hasRead {
		return nil
	}
	queues, err := s.config.Reader.Queues(ctx, s.topic)
	if err != nil {
		return err
	}
	if _, hasRead, err := s.survey(ctx, queues); hasRead || err != nil {
		return err
	}
	starts, err := s.startsOf(ctx, queues)
	if err != nil {
		return err
	}
	if s.config.Home == OnBrokers && starts.skipped(nil) > 0 && s.config.OthersHaveRead(ctx, s.topic) {
		s.note(true)
		return nil
	}
	// Another member may have begun meanwhile. Looking again after the choice
	// means that our start, if it does overwrite theirs, predates their readiness.
	answers, hasRead, err := s.survey(ctx, queues)
	if hasRead || err != nil {
		return err
	}
	return s.store(ctx, starts, answers)
}

// survey asks the store about every queue. One offset is a trace of the group, whatever the other queues answer.
func (s *Starter) survey(ctx context.Context, queues []rocketmq.Queue) (_ map[rocketmq.Queue]answer, hasRead bool, _ error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	answers, err := lookUp(queues, func(q rocketmq.Queue) (answer, error) {
		stored, err := s.load(ctx, q)
		if err == nil && stored.answer == storedOffset {
			s.note(true)
			stop()
		}
		return stored.answer, err
	})
	if hasRead, _ = s.state(); hasRead {
		return nil, true, nil
	}
	if err != nil {
		err = fmt.Errorf("find out whether the group has read %s before: %w", s.topic, err)
	}
	return answers, false, err
}

type queueStart struct{ oldest, wanted int64 }

type queueStarts map[rocketmq.Queue]queueStart

func (s *Starter) startsOf(ctx context.Context, queues []rocketmq.Queue) (queueStarts, error) {
	return lookUp(queues, func(q rocketmq.Queue) (start queueStart, err error) {
		if start.wanted, err = s.config.Choose(ctx, q); err == nil {
			start.oldest, err = s.config.Reader.MinOffset(ctx, q)
		}
		if err != nil {
			err = fmt.Errorf("find the start of %v: %w", q, err)
		}
		return start, err
	})
}

// skipped counts the messages before the starts, leaving out queues whose store is in doubt.
func (starts queueStarts) skipped(answers map[rocketmq.Queue]answer) (messages int64) {
	for q, start := range starts {
		if a, asked := answers[q]; !asked || a == none {
			messages += max(start.wanted-start.oldest, 0)
		}
	}
	return messages
}

// store leaves what the store refuses to saveAgain, so that one broker's failure holds up only its own queues.
func (s *Starter) store(ctx context.Context, starts queueStarts, answers map[rocketmq.Queue]answer) error {
	offsets := make(map[rocketmq.Queue]int64, len(starts))
	for q, start := range starts {
		switch answers[q] {
		case none:
			offsets[q] = start.wanted
		case noneOnReplica:
			offsets[q] = start.oldest
			if err := s.reportDoubt(ctx, q, start.oldest, noneOnReplica); err != nil {
				return err
			}
		}
	}
	// A rebalance must not cut the write short, or the queues' next owner would take the missing offsets for lost ones.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	unsaved := maps.Clone(offsets)
	if s.config.Store.Save(ctx, s.config.Group, offsets) == nil {
		unsaved = nil
	}
	s.mu.Lock()
	s.unsaved = unsaved
	s.mu.Unlock()
	s.note(true)
	if n := starts.skipped(answers); n > 0 {
		s.config.Report.Skipped(s.topic, n)
	}
	return nil
}

// saveAgain stores q's part of the start, if that is still to do.
func (s *Starter) saveAgain(ctx context.Context, q rocketmq.Queue) (_ Position, chosen bool, _ error) {
	s.mu.Lock()
	offset, chosen := s.unsaved[q]
	s.mu.Unlock()
	if !chosen {
		return Position{}, false, nil
	}
	err := s.config.Store.Save(ctx, s.config.Group, map[rocketmq.Queue]int64{q: offset})
	if err != nil && s.config.Home != InOwnStore { // No other member depends on a store of its own.
		return Position{}, true, err
	}
	s.forget(q)
	return Position{Offset: offset, Stored: err == nil}, true, nil
}

func (s *Starter) forget(q rocketmq.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unsaved, q)
}

// lookUp asks about all of the queues, several at a time, and returns the first error.
func lookUp[T any](queues []rocketmq.Queue, ask func(rocketmq.Queue) (T, error)) (map[rocketmq.Queue]T, error) {
	var (
		asking  errgroup.Group
		mu      sync.Mutex
		results = make(map[rocketmq.Queue]T, len(queues))
	)
	asking.SetLimit(maxLookUps)
	for _, q := range queues {
		asking.Go(func() error {
			result, err := ask(q)
			mu.Lock()
			defer mu.Unlock()
			results[q] = result
			return err
		})
	}
	return results, asking.Wait()
}
