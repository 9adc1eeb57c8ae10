package direct

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// memberAdapter answers the brokers' requests to a member. It implements [instance.Consumer].
type memberAdapter struct {
	group  *consumerGroup
	member transport.Member
}

func (a memberAdapter) Rebalance() { a.member.Rebalance() }

func (a memberAdapter) HeartbeatData() protocol.ConsumerData {
	profile := a.member.Profile()
	types := [...]string{transport.Pushed: protocol.ConsumeTypePush, transport.Polled: protocol.ConsumeTypePull, transport.Popped: protocol.ConsumeTypePop}
	data := protocol.ConsumerData{Group: a.group.name, ConsumeType: types[profile.Kind], Model: protocol.ModelClustering, From: protocol.FromLastOffset}
	if profile.Broadcast {
		data.Model = protocol.ModelBroadcasting
	}
	switch {
	case profile.Start.First:
		data.From = protocol.FromFirstOffset
	case !profile.Start.Time.IsZero():
		data.From = protocol.FromTimestamp
	}
	for _, sub := range profile.Subscriptions {
		data.Subscriptions = append(data.Subscriptions, wireSubscription(sub.Topic.FullName, sub.Filter, sub.Version))
	}
	return data
}

// RunningInfo answers mqadmin consumerStatus and the consoles.
func (a memberAdapter) RunningInfo(ctx context.Context, stacks bool) *protocol.RunningInfo {
	g, report, data := a.group, a.member.Report(stacks), a.HeartbeatData()
	info := &protocol.RunningInfo{
		Properties: a.properties(ctx, data, report), Subscriptions: data.Subscriptions, Stacks: report.Stacks,
		Queues: protocol.QueueMap[protocol.QueueInfo]{}, Status: map[string]protocol.ConsumeRates{},
	}
	for _, r := range report.Rates {
		info.Status[g.ns.Wrap(r.Topic)] = protocol.ConsumeRates{
			PullRT: r.PullTime.Seconds() * 1000, PullTPS: r.PullRate, ConsumeRT: r.HandlerTime.Seconds() * 1000,
			OKTPS: r.SuccessRate, FailedTPS: r.FailureRate, Failed: r.Failures,
		}
	}
	if data.ConsumeType == protocol.ConsumeTypePop {
		info.PopQueues = protocol.QueueMap[protocol.PopQueueInfo]{}
	}
	for _, q := range report.Queues {
		if info.PopQueues != nil {
			info.PopQueues[g.wireQueue(q.Queue)] = protocol.PopQueueInfo{Unacknowledged: int32(q.Buffered), LastPopTime: epochMillis(q.LastPull)}
		} else {
			info.Queues[g.wireQueue(q.Queue)] = queueInfo(q)
		}
	}
	for _, w := range report.Workers {
		if w.Messages > 0 {
			info.Workers = append(info.Workers, protocol.WorkerInfo{
				Name: w.Name, Queue: g.wireQueue(w.Queue), Offset: w.Offset, MessageID: w.MessageID, BusyMillis: w.Elapsed.Milliseconds(),
			})
		}
	}
	return info
}

func queueInfo(q status.Queue) protocol.QueueInfo {
	info := protocol.QueueInfo{
		CommitOffset: q.Offset, Buffered: int32(q.Buffered), BufferedMiB: int32(q.BufferedBytes >> 20),
		Locked: q.Locked, LastLockTime: epochMillis(q.LastLock), Dropped: q.State == status.Releasing, LastPullTime: epochMillis(q.LastPull),
		// mqadmin would take 0 for a queue that has been blocked since 1970.
		LastConsumeTime: cmp.Or(epochMillis(q.LastHandled), epochMillis(q.Since)),
	}
	if q.Buffered > 0 {
		info.BufferedMin, info.BufferedMax = q.Offset, max(q.Next-1, q.Offset)
	}
	if q.Err != nil || q.State == status.Paused || q.Stalled {
		info.Stalled = q.String()
	}
	return info
}

func epochMillis(t time.Time) int64 { return max(t.UnixMilli(), 0) }

func (a memberAdapter) properties(ctx context.Context, data protocol.ConsumerData, report transport.Report) map[string]protocol.Scalar {
	nameServers, _ := a.group.in.NameServers(ctx) // The rest is useful without them.
	number := func(n float64) protocol.Scalar { return protocol.Scalar(strconv.FormatFloat(n, 'f', -1, 64)) }
	p := map[string]protocol.Scalar{
		protocol.InfoConsumeType:   protocol.Scalar(data.ConsumeType),
		protocol.InfoStartTime:     number(float64(report.JoinedAt.UnixMilli())),
		protocol.InfoOrdered:       protocol.Scalar(strconv.FormatBool(a.member.Profile().Ordered)),
		protocol.InfoNameServers:   protocol.Scalar(strings.Join(nameServers, ";") + ";"),
		protocol.InfoClientVersion: protocol.Scalar(protocol.VersionName(protocol.Version)),
		"consumerGroup":            protocol.Scalar(data.Group),
		"messageModel":             protocol.Scalar(data.Model),
		"consumeFromWhere":         protocol.Scalar(data.From),
	}
	if report.MaxWorkers > 0 {
		most := number(float64(report.MaxWorkers))
		p[protocol.InfoWorkers], p["consumeThreadMin"], p["consumeThreadMax"] = most, number(float64(report.MinWorkers)), most
	}
	for _, s := range report.Settings {
		p[s.Name] = number(s.Value)
	}
	return p
}

func (a memberAdapter) Offsets(wireTopic string) map[protocol.Queue]int64 {
	offsets := map[protocol.Queue]int64{}
	for _, q := range a.member.Report(false).Queues {
		if wire := a.group.wireQueue(q.Queue); wire.Topic == wireTopic && q.Offset >= 0 {
			offsets[wire] = q.Offset
		}
	}
	return offsets
}

// ResetOffsets obeys a reset that a 4.9 broker relays.
func (a memberAdapter) ResetOffsets(offsets map[protocol.Queue]int64) {
	for q, offset := range offsets {
		a.member.ResetOffset(convert.Queue(a.group.ns, q), max(offset, 0))
	}
}

func (a memberAdapter) ConsumeDirectly(ctx context.Context, broker string, record []byte) (*protocol.ConsumedDirectly, error) {
	deliveries, err := convert.Deliveries(a.group.ns, broker, record)
	if err != nil || len(deliveries) == 0 {
		return nil, cmp.Or(err, errors.New("the request holds no message"))
	}
	d := &deliveries[0]
	if first := d.SystemProperty(protocol.PropRetryTopic); first != "" && protocol.IsDeadLetterTopic(d.Topic) {
		d.Topic = a.group.ns.Unwrap(first)
	}
	handled, err := a.member.Handle(ctx, d)
	result := &protocol.ConsumedDirectly{Result: protocol.ConsumeSuccess, Ordered: a.member.Profile().Ordered, AutoCommit: true, SpentMillis: handled.Took.Milliseconds()}
	if handled.Err != nil {
		result.Result, result.Remark = protocol.ConsumeLater, handled.Err.Error()
	}
	if handled.Panicked {
		result.Result = protocol.ConsumeThrew
	}
	return result, err
}
