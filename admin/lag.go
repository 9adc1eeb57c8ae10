package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Lag is how far a group is behind, by the offsets that it has committed.
// A broadcast group commits none. Apache's brokers do not report what [QueueLag.Held] counts.
type Lag struct {
	// Total is the sum over the queues.
	Total int64 `json:"total"`
	// Rate is the messages per second that the group has recently fetched.
	Rate float64 `json:"rate"`
	// Queues has the position in each queue.
	Queues []QueueLag `json:"queues"`
}

// QueueLag is a group's position in one queue.
type QueueLag struct {
	// Queue may belong to a retry topic.
	Queue rocketmq.Queue `json:"queue"`
	// Offset is the next that the group will read, and MaxOffset the next to be written. Where the group has no offset,
	// or one that the queue does not have, Offset is the oldest message's.
	Offset    int64 `json:"offset"`
	MaxOffset int64 `json:"maxOffset"`
	// Held counts the messages that are popped and not acknowledged, and the retries that wait for their delay.
	Held int64 `json:"held,omitempty"`
	// Lag is the difference of the offsets, plus Held. It counts messages that the group's filter will skip.
	Lag int64 `json:"lag"`
	// LastStoredAt is when the last message that the group consumed was stored, or zero.
	LastStoredAt time.Time `json:"lastStoredAt,omitzero"`
}

// Lag returns a group's position in every queue of its topics, on every broker, the retry topics included.
// A group that has committed nothing has no queues.
func (a *Admin) Lag(ctx context.Context, group string, options ...Option) (Lag, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return Lag{}, err
	}
	header := &protocol.GroupProgressRequest{Group: a.ns.Wrap(group)}
	reports, reportErr := gather(brokers.readers(), func(b Broker) ([]progressReport, error) {
		progress, err := query[protocol.GroupProgress](ctx, a, b.Address, protocol.ReqGroupProgress, header)
		return one(progressReport{b, progress}, err)
	})
	var lag Lag
	answering, reported := make([]Broker, len(reports)), make(protocol.QueueMap[protocol.QueueProgress])
	for i, report := range reports {
		answering[i] = report.broker
		lag.Rate += report.progress.ConsumeTPS
		maps.Copy(reported, report.progress.Queues)
	}
	routes, routeErr := a.routesRead(ctx, header.Group, reported)
	lag.Queues, err = gather(answering, func(b Broker) ([]QueueLag, error) { return a.lagOn(ctx, b, header.Group, reported, routes) })
	for _, q := range lag.Queues {
		lag.Total += q.Lag
	}
	slices.SortFunc(lag.Queues, func(a, b QueueLag) int { return a.Queue.Compare(b.Queue) })
	return lag, merge(reportErr, routeErr, err)
}

type progressReport struct {
	broker   Broker
	progress protocol.GroupProgress
}

// routesRead returns the routes of the topics in which some broker reported progress, and of the group's retry topics.
func (a *Admin) routesRead(ctx context.Context, wireGroup string, reported protocol.QueueMap[protocol.QueueProgress]) (map[string][]protocol.QueueData, error) {
	routes := make(map[string][]protocol.QueueData)
	for q := range reported {
		routes[q.Topic], routes[protocol.RetryTopic(wireGroup)] = nil, nil
		for _, source := range popRetrySources() {
			if !protocol.IsRetryTopic(q.Topic) {
				routes[source.Topic(wireGroup, q.Topic)] = nil
			}
		}
	}
	topics := slices.Collect(maps.Keys(routes))
	found, errs := syncx.Map(maxParallel, topics, func(topic string) ([]protocol.QueueData, error) {
		_, queues, err := a.currentRoute(ctx, topic)
		if errors.Is(err, rocketmq.ErrTopicNotFound) {
			err = nil
		}
		return queues, err
	})
	for i, topic := range topics {
		routes[topic] = found[i]
	}
	return routes, cmp.Or(errs...)
}

// lagOn adds what a broker leaves out of its report: the topics in which the group has no offset there,
// and on Apache's brokers the retry topics that its members do not subscribe to.
func (a *Admin) lagOn(ctx context.Context, b Broker, wireGroup string, reported protocol.QueueMap[protocol.QueueProgress],
	routes map[string][]protocol.QueueData,
) (lags []QueueLag, _ error) {
	for topic, route := range routes {
		for id := range int32(maxQueues) {
			q := protocol.Queue{Topic: topic, BrokerName: b.Name, ID: id}
			progress, counts := reported[q]
			var err error
			if !counts {
				if id >= queuesOn(route, b).ReadQueues {
					break
				}
				progress, counts, err = a.unreportedProgress(ctx, b, wireGroup, q)
			}
			// A known time shows that the queue holds the message before the offset.
			var oldest int64
			if err == nil && counts && progress.MaxOffset > 0 && (progress.LastTime <= 0 || progress.Committed > progress.MaxOffset) {
				progress, oldest, err = a.recheck(ctx, b, q, progress)
			}
			if err != nil {
				return lags, err
			}
			if counts {
				offset := protocol.ResumeAt(progress.Committed, oldest, progress.MaxOffset)
				lags = append(lags, QueueLag{
					Queue: convert.Queue(a.ns, q), Offset: offset, MaxOffset: progress.MaxOffset, Held: progress.Held,
					Lag: progress.MaxOffset - offset + progress.Held, LastStoredAt: timeOf(progress.LastTime),
				})
			}
		}
	}
	return lags, nil
}

// recheck reads a queue's range afresh, because a commit may have overtaken the end that the broker reported.
func (a *Admin) recheck(ctx context.Context, b Broker, q protocol.Queue, p protocol.QueueProgress) (_ protocol.QueueProgress, oldest int64, _ error) {
	held, err := a.queueRange(ctx, b, q)
	p.MaxOffset = held.MaxOffset
	return p, held.MinOffset, err
}

// unreportedProgress does not count a retry queue that is empty, or that only other groups read.
func (a *Admin) unreportedProgress(ctx context.Context, b Broker, wireGroup string, q protocol.Queue) (p protocol.QueueProgress, counts bool, err error) {
	if p.Committed, err = a.committed(ctx, b, wireGroup, q); err != nil {
		return p, false, err
	}
	p.MaxOffset, err = a.offset(ctx, b, protocol.ReqMaxOffset, &protocol.QueueRequest{Topic: q.Topic, QueueID: q.ID})
	if err != nil || !protocol.IsRetryTopic(q.Topic) || p.MaxOffset == 0 {
		return p, !protocol.IsRetryTopic(q.Topic), err
	}
	readers, err := a.groupsOfTopic(ctx, b, q.Topic)
	return p, len(readers) == 0 || slices.Contains(readers, wireGroup), err
}

// committed returns a group's stored offset, or noOffset.
func (a *Admin) committed(ctx context.Context, b Broker, wireGroup string, q protocol.Queue) (int64, error) {
	header := &protocol.QueryOffsetRequest{Group: wireGroup, Topic: q.Topic, QueueID: q.ID, OnlyStored: true}
	offset, err := a.offset(ctx, b, protocol.ReqQueryOffset, header)
	if hasCode(err, protocol.QueryNotFound) {
		return noOffset, nil
	}
	return offset, err
}

const noOffset = -1
