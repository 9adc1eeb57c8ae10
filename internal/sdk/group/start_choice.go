package group

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// maxLookUps bounds the requests in flight about one topic's queues.
	maxLookUps  = 32
	saveTimeout = 10 * time.Second
	// maxMembersAsked is how many others a new member asks whether they have read a topic.
	maxMembersAsked = 8
)

type queueStart struct{ first, wanted int64 }

// choose stores the application's start for every queue, unless it finds a trace of the group.
func (s *Starter) choose(ctx context.Context) error {
	if err := s.choosing.Lock(ctx); err != nil {
		return err
	}
	defer s.choosing.Unlock()
	if hasRead, _ := s.state(); hasRead {
		return nil
	}
	queues, err := s.member.Transport.Readable(ctx, s.topic)
	if err != nil {
		return err
	}
	if _, hasRead, err := s.survey(ctx, queues); hasRead || err != nil {
		return err
	}
	starts, errs := syncx.Map(maxLookUps, queues, func(q rocketmq.Queue) (start queueStart, err error) {
		if start.wanted, err = s.offsetOf(ctx, q, s.member.Config.Start); err == nil {
			start.first, err = s.offsetOf(ctx, q, oldest())
		}
		return start, err
	})
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("find the start of %s: %w", s.topic, err)
	}
	skips := slices.ContainsFunc(starts, func(start queueStart) bool { return start.wanted > start.first })
	if skips && s.member.Home == OnBrokers {
		if hasRead, err := s.askOthers(ctx); hasRead || err != nil {
			return err
		}
	}
	// Another member may have begun meanwhile. Looking again after the choice
	// means that our start, if it does overwrite theirs, predates their readiness.
	presences, hasRead, err := s.survey(ctx, queues)
	if !hasRead && err == nil {
		s.store(ctx, queues, starts, presences)
	}
	return err
}

// survey asks the store about every queue. One offset is a trace of the group, whatever the other queues answer.
func (s *Starter) survey(ctx context.Context, queues []rocketmq.Queue) (_ []transport.Presence, hasRead bool, _ error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	presences, errs := syncx.Map(maxLookUps, queues, func(q rocketmq.Queue) (transport.Presence, error) {
		_, presence, err := s.member.Offsets.Load(ctx, q)
		if err == nil && presence == transport.Present {
			s.noteTrace()
			stop()
		}
		return presence, err
	})
	hasRead, _ = s.state()
	if err := cmp.Or(errs...); err != nil && !hasRead {
		return nil, false, fmt.Errorf("find out whether the group has read %s before: %w", s.topic, err)
	}
	return presences, hasRead, nil
}

// askOthers tells members that were running before from those that start together with this one.
// One that the broker refuses to ask counts as new, but silence is an error.
func (s *Starter) askOthers(ctx context.Context) (hasRead bool, _ error) {
	m := s.member
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	others, err := m.Transport.List(ctx, s.topic) // Brokers refuse to list a group that has no member.
	if transport.FailureOf(err) == transport.Unreachable {
		return false, fmt.Errorf("list the members that may have read %s: %w", s.topic, err)
	}
	others = slices.DeleteFunc(others, func(id string) bool { return id == m.Owner.Client })
	err = syncx.Each(maxMembersAsked, others[:min(len(others), maxMembersAsked)], func(id string) error {
		switch peer, err := m.Transport.Ask(ctx, s.topic, id); {
		case peer.HasRead:
			s.noteTrace()
			stop()
		case transport.FailureOf(err) == transport.Unreachable:
			return fmt.Errorf("ask member %s whether it has read %s: %w", id, s.topic, err)
		}
		return nil
	})
	if hasRead, _ = s.state(); hasRead {
		return true, nil
	}
	return false, cmp.Or(err, ctx.Err())
}

// store leaves what the store refuses to each queue, so that one broker's failure holds up no other.
func (s *Starter) store(ctx context.Context, queues []rocketmq.Queue, starts []queueStart, presences []transport.Presence) {
	offsets, skipped := make(map[rocketmq.Queue]int64, len(queues)), int64(0)
	for i, q := range queues {
		switch start := starts[i]; presences[i] {
		case transport.Absent:
			offsets[q] = start.wanted
			skipped += max(start.wanted-start.first, 0)
		case transport.AbsentOnReplica:
			offsets[q] = start.first
			s.reportDoubt(q, start.first, start.wanted, "the master is away, and its replica may not have copied the group's offset yet")
		}
	}
	// A rebalance must not cut the write short, or the queues' next owner would take the missing offsets for lost ones.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if s.member.Offsets.Save(ctx, maps.Clone(offsets)) != nil {
		s.mu.Lock()
		s.unsaved = offsets
		s.mu.Unlock()
	}
	s.noteTrace()
	if skipped > 0 {
		s.member.Events.Warn(rocketmq.Event{
			Kind: status.EventSkipped, Topic: s.topic, Count: skipped,
			Detail: fmt.Sprintf("the group has no offset in the topic, and its start passes over %d stored messages", skipped),
		})
	}
}
