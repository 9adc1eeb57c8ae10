package consumer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// A new member asks so many others, for so long, whether they have read a topic.
	maxMembersAsked  = 8
	memberAnswerWait = 2 * time.Second
)

func (c *core) newStarter(topic string, fromOldest bool) *group.Starter {
	config := group.StartConfig{
		Group: c.group, Reader: c.reader, Store: c.offsetStore, Home: group.InSharedStore,
		OthersHaveRead: c.othersHaveRead, Report: startEvents{c},
	}
	if _, onBrokers := c.offsetStore.(*BrokerOffsetStore); onBrokers {
		config.Home = group.OnBrokers
	} else if c.broadcast {
		config.Home = group.InOwnStore
	}
	if !fromOldest && !c.start.first {
		config.Choose = func(ctx context.Context, q rocketmq.Queue) (int64, error) { return offsetOf(ctx, c.reader, q, c.start) }
	}
	return group.NewStarter(config, topic)
}

// findStart returns where a consumer that commits offsets goes on in q, and stores that for its successors.
func (c *core) findStart(ctx context.Context, sub *subscription, q rocketmq.Queue) (group.Position, error) {
	position, err := sub.starter.Find(ctx, q)
	if err != nil || position.Stored {
		return position, err
	}
	err = c.offsetStore.Save(ctx, c.group, map[rocketmq.Queue]int64{q: position.Offset})
	position.Stored = err == nil
	if c.broadcast {
		return position, nil // No other member depends on the store, and the next commit reports its failure.
	}
	return position, err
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

// othersHaveRead tells members that were running before from those that start together with this one.
// One that cannot be asked counts as new.
func (c *core) othersHaveRead(ctx context.Context, topic string) bool {
	ctx, cancel := context.WithTimeout(ctx, memberAnswerWait)
	defer cancel()
	wireTopic := c.in.Namespace().Wrap(topic)
	route, err := c.in.Route(ctx, wireTopic)
	if err != nil {
		return false
	}
	members, _ := c.listMembers(ctx, route) // Brokers refuse to list a group that has no member.
	members = slices.DeleteFunc(members, func(id string) bool { return id == c.in.ClientID() })
	var asking sync.WaitGroup
	var hasRead atomic.Bool
	for _, id := range members[:min(len(members), maxMembersAsked)] {
		asking.Go(func() {
			if info, err := c.runningInfoOf(ctx, route, id); err == nil && hasPosition(info, wireTopic) {
				hasRead.Store(true)
				cancel()
			}
		})
	}
	asking.Wait()
	return hasRead.Load()
}

func hasPosition(info protocol.RunningInfo, wireTopic string) bool {
	for q, held := range info.Queues {
		if q.Topic == wireTopic && (held.CommitOffset > 0 || held.Buffered > 0) {
			return true
		}
	}
	for q, popped := range info.PopQueues {
		if q.Topic == wireTopic && popped.LastPopTime > 0 {
			return true
		}
	}
	return false
}

// startEvents implements [group.StartReporter].
type startEvents struct{ core *core }

func (e startEvents) Skipped(topic string, messages int64) {
	e.core.emit(rocketmq.Event{
		Kind: EventSkipped, Topic: topic, Count: messages,
		Detail: fmt.Sprintf("the group has no offset in the topic, so it starts from %q and passes over %d stored messages", e.core.start, messages),
	})
}

func (e startEvents) StartUncertain(q rocketmq.Queue, offset int64, why string) {
	e.core.emit(rocketmq.Event{Kind: EventStartUncertain, Queue: q, Offset: offset, Detail: why})
}

func (e startEvents) StoredPastEnd(q rocketmq.Queue, stored, oldest int64) {
	e.core.reportMove(q, stored, fetch.Result{Status: fetch.PastEnd, Next: oldest})
}
