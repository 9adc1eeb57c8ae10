package consumer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

var _ interface {
	instance.RunningInfoReporter
	instance.DirectConsumer
	instance.OffsetResetter
	instance.OffsetReporter
} = (*member)(nil)

// RunningInfo answers mqadmin consumerStatus and the consoles.
func (m *member) RunningInfo(ctx context.Context, stacks bool) *protocol.RunningInfo {
	status, data := m.snapshot(nil), m.HeartbeatData()
	info := &protocol.RunningInfo{
		Properties: m.properties(ctx, data), Subscriptions: data.Subscriptions,
		Queues: protocol.QueueMap[protocol.QueueInfo]{}, Status: map[string]protocol.ConsumeRates{},
	}
	for _, t := range status.Topics {
		info.Status[m.in.Namespace().Wrap(t.Topic)] = protocol.ConsumeRates{
			PullRT: t.PullTime.Seconds() * 1000, PullTPS: t.PullRate, ConsumeRT: t.HandlerTime.Seconds() * 1000,
			OKTPS: t.SuccessRate, FailedTPS: t.FailureRate, Failed: t.Failures,
		}
	}
	for _, q := range status.Queues {
		if m.consumeType != protocol.ConsumeTypePop {
			info.Queues[m.wireQueue(q.Queue)] = m.queueInfo(q)
			continue
		}
		if info.PopQueues == nil {
			info.PopQueues = protocol.QueueMap[protocol.PopQueueInfo]{}
		}
		info.PopQueues[m.wireQueue(q.Queue)] = protocol.PopQueueInfo{Unacknowledged: int32(q.Buffered), LastPopTime: epochMillis(q.LastPull)}
	}
	for _, w := range status.Workers {
		if w.Messages > 0 {
			info.Workers = append(info.Workers, protocol.WorkerInfo{
				Name: w.Name, Queue: m.wireQueue(w.Queue), Offset: w.Offset, MessageID: w.MessageID, BusyMillis: w.Elapsed.Milliseconds(),
			})
		}
	}
	if stacks {
		info.Stacks = m.owner.Stacks()
	}
	return info
}

func (m *member) queueInfo(q QueueStatus) protocol.QueueInfo {
	info := protocol.QueueInfo{
		CommitOffset: q.Offset, Buffered: int32(q.Buffered), BufferedMiB: int32(q.BufferedBytes >> 20),
		Locked: q.Locked, LastLockTime: epochMillis(q.lastLock), Dropped: q.State == StateReleasing,
		LastPullTime: epochMillis(q.LastPull), LastConsumeTime: epochMillis(q.LastHandled),
	}
	if q.Buffered > 0 {
		info.BufferedMin, info.BufferedMax = q.Offset, max(q.next-1, q.Offset)
	}
	if info.LastConsumeTime == 0 {
		// mqadmin would take 0 for a queue that has been blocked since 1970.
		info.LastConsumeTime = epochMillis(q.Since)
	}
	// A slow handler or a full buffer is normal for a while.
	if q.Err != nil || q.State == StatePaused || m.isStalled(q) {
		info.Stalled = q.String()
	}
	return info
}

func epochMillis(t time.Time) int64 { return max(t.UnixMilli(), 0) }

// properties lists the settings under the Java client's names, where it has them.
func (m *member) properties(ctx context.Context, data protocol.ConsumerData) map[string]protocol.Scalar {
	nameServers, _ := m.in.NameServers(ctx) // the rest is useful without them
	m.mu.Lock()
	joinedAt := m.joinedAt
	m.mu.Unlock()
	number := func(n int64) protocol.Scalar { return protocol.Scalar(strconv.FormatInt(n, 10)) }
	p := map[string]protocol.Scalar{
		protocol.InfoConsumeType:   protocol.Scalar(m.consumeType),
		protocol.InfoStartTime:     number(joinedAt.UnixMilli()),
		protocol.InfoOrdered:       protocol.Scalar(strconv.FormatBool(m.ordered)),
		protocol.InfoNameServers:   protocol.Scalar(strings.Join(nameServers, ";") + ";"),
		protocol.InfoClientVersion: protocol.Scalar(protocol.VersionName(protocol.Version)),
		"consumerGroup":            protocol.Scalar(m.wireGroup),
		"messageModel":             protocol.Scalar(data.Model),
		"consumeFromWhere":         protocol.Scalar(data.From),
		"pullBatchSize":            number(int64(m.pullBatch)),
		"pullThresholdForQueue":    number(int64(m.bufferMessages)),
		"bufferBytes":              number(int64(m.bufferBytes)),
		"commitIntervalMillis":     number(m.commitInterval.Milliseconds()),
	}
	if m.runner != nil {
		least, most := m.runner.pool.Bounds()
		p[protocol.InfoWorkers] = number(int64(least))
		p["consumeThreadMin"], p["consumeThreadMax"] = number(int64(least)), number(int64(most))
		p["consumeMessageBatchMaxSize"] = number(int64(m.batchSize))
		p["consumeConcurrentlyMaxSpan"] = number(m.offsetSpan)
		p["maxReconsumeTimes"] = number(int64(max(m.maxRetries, -1))) // -1 is the default, as in Java
		p["handlerTimeoutMillis"] = number(m.handlerTimeout.Milliseconds())
		p["rateLimit"] = protocol.Scalar(strconv.FormatFloat(m.rateLimit, 'g', -1, 64))
	}
	return p
}

// Offsets answers an operator who asks for this member's positions.
func (m *member) Offsets(wireTopic string) map[protocol.Queue]int64 {
	offsets := map[protocol.Queue]int64{}
	for _, q := range m.delegate.queueStatuses() {
		if wire := m.wireQueue(q.Queue); wire.Topic == wireTopic && q.Offset >= 0 {
			offsets[wire] = q.Offset
		}
	}
	return offsets
}

// offsetResetter is a delegate that obeys the resets that a 4.9 broker relays.
type offsetResetter interface {
	// resetOffset ignores a queue that the consumer does not hold.
	resetOffset(q rocketmq.Queue, offset int64)
}

// ResetOffsets passes an operator's reset on to the delegate.
func (m *member) ResetOffsets(_ context.Context, _ string, offsets map[protocol.Queue]int64) {
	if resetter, ok := m.delegate.(offsetResetter); ok {
		for q, offset := range offsets {
			resetter.resetOffset(convert.Queue(m.in.Namespace(), q), max(offset, 0))
		}
	}
}

// ConsumeDirectly runs the handler once on a message that an operator picked. Nothing is committed or retried.
func (m *member) ConsumeDirectly(ctx context.Context, broker string, record []byte) (*protocol.ConsumedDirectly, error) {
	deliveries, err := convert.Deliveries(m.in.Namespace(), broker, record)
	if err != nil {
		return nil, err
	}
	if len(deliveries) == 0 {
		return nil, errors.New("the request holds no message")
	}
	d := &deliveries[0]
	topic := d.Topic
	if original := d.SystemProperty(protocol.PropRetryTopic); original != "" && protocol.IsDeadLetterTopic(topic) {
		topic = m.in.Namespace().Unwrap(original)
		d.Topic = topic
	}
	sub := m.subscription(topic)
	if m.runner == nil || sub == nil || sub.size == 0 {
		return nil, fmt.Errorf("this member of group %s has no handler for topic %s", m.group, topic)
	}
	began, outcome := time.Now(), make(chan error, 1)
	m.runner.pool.Go(func(w *workpool.Worker) {
		if ctx.Err() == nil {
			handlerCtx := context.WithValue(ctx, coreKey{}, m.core)
			m.runner.invoke(handlerCtx, w, new(handlerCall), sub, []*rocketmq.Delivery{d}, settleFunc(func(err error) { outcome <- err }))
		}
	})
	select {
	case err := <-outcome:
		return m.directResult(err, time.Since(began)), nil
	case <-m.runner.pool.Closing():
		return nil, rocketmq.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (m *member) directResult(err error, took time.Duration) *protocol.ConsumedDirectly {
	result := &protocol.ConsumedDirectly{Result: protocol.ConsumeSuccess, Ordered: m.ordered, AutoCommit: true, SpentMillis: took.Milliseconds()}
	if err != nil {
		result.Result, result.Remark = protocol.ConsumeLater, err.Error()
	}
	if panicked := new(*PanicError); errors.As(err, panicked) {
		result.Result = protocol.ConsumeThrew
	}
	return result
}
