package consumer

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

// starter finds where a group begins to read a queue.
type starter struct {
	reader *fetch.Reader
	store  OffsetStore
	group  string
	start  Start
}

// startPosition is a starter's answer.
type startPosition struct {
	offset int64
	// doubt, unless empty, says why the start was set aside in favour of the
	// queue's beginning. It deserves an event.
	doubt string
	// unsaved comes with the store's error: the offset is known, but not stored.
	unsaved bool
}

// resolve returns the stored offset. Where there is none it applies the start
// and stores the result, so that a successor cannot pick a later one.
func (s starter) resolve(ctx context.Context, q rocketmq.Queue, appearedLater bool) (startPosition, error) {
	start := s.start
	if appearedLater || protocol.IsRetryTopic(q.Topic) {
		start = FromFirst()
	}
	stored, found, err := s.load(ctx, q)
	if err != nil || found && stored > 0 {
		return startPosition{offset: stored}, err
	}
	var server fetch.Server
	if _, onBroker := s.store.(*BrokerOffsetStore); onBroker {
		if server, err = s.reader.Server(ctx, q); err != nil {
			return startPosition{}, err
		}
	}
	if found && !server.Before5 {
		return startPosition{}, nil
	}

	var position startPosition
	if position.offset, err = offsetOf(ctx, s.reader, q, start); err != nil {
		return startPosition{}, fmt.Errorf("find the start of %v: %w", q, err)
	}
	if found || server.Replica {
		if position, err = s.setAside(ctx, q, position.offset, found); err != nil {
			return startPosition{}, err
		}
	}

	// Another member may have begun meanwhile. Looking again after the choice
	// means that ours, if it does overwrite theirs, predates their readiness.
	again, foundNow, err := s.load(ctx, q)
	if err != nil || foundNow && (!found || again > 0) {
		return startPosition{offset: again}, err
	}
	err = s.store.Save(ctx, s.group, map[rocketmq.Queue]int64{q: position.offset})
	position.unsaved = err != nil
	return position, err
}

// setAside replaces the wanted start by the queue's beginning when the broker
// cannot say whether the group has read before: repeating beats losing.
func (s starter) setAside(ctx context.Context, q rocketmq.Queue, wanted int64, answeredZero bool) (startPosition, error) {
	first, reason := int64(0), `a 4.9 broker answers offset 0 both for "none" and for a group that has consumed nothing yet`
	if !answeredZero {
		var err error
		if first, err = s.reader.MinOffset(ctx, q); err != nil {
			return startPosition{}, err
		}
		reason = "the master is away, and its replica may not have copied the group's offset yet"
	}
	if wanted <= first {
		return startPosition{offset: first}, nil
	}
	return startPosition{offset: first, doubt: fmt.Sprintf("starting at offset %d rather than %d (%v): %s", first, wanted, s.start, reason)}, nil
}

func (s starter) load(ctx context.Context, q rocketmq.Queue) (int64, bool, error) {
	offset, found, err := s.store.Load(ctx, s.group, q)
	if err == nil && found && offset < 0 {
		err = fmt.Errorf("the offset store holds the negative offset %d for %v", offset, q)
	}
	return offset, found, err
}

// offsetOf asks the broker which offset a Start stands for just now.
func offsetOf(ctx context.Context, reader *fetch.Reader, q rocketmq.Queue, start Start) (int64, error) {
	switch {
	case start.first:
		return reader.MinOffset(ctx, q)
	case start.atTime:
		return reader.OffsetAt(ctx, q, start.time)
	}
	return reader.MaxOffset(ctx, q)
}
