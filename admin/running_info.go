package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// RunningInfo is a consumer's own account of its work.
type RunningInfo struct {
	// Settings has the names that the client's library uses.
	Settings map[string]string `json:"settings"`
	// Subscriptions are the member's own, which may differ from the group's.
	Subscriptions []Subscription `json:"subscriptions"`
	// Queues are those that the client holds.
	Queues []HeldQueue `json:"queues"`
	// Rates is keyed by topic.
	Rates map[string]Rates `json:"rates"`
	// Workers are those in a handler call, the longest first. Only this SDK reports them.
	Workers []Worker `json:"workers"`
	// Stacks is text for people. This SDK gives the group's own goroutines; other clients give the whole process.
	Stacks string `json:"stacks,omitempty"`
}

// HeldQueue is the state of one queue inside a consumer.
type HeldQueue struct {
	// Queue has the ID -1 where a pop consumer reads all queues of a broker.
	Queue rocketmq.Queue `json:"queue"`
	// Offset is the next to commit. Pop consumers have none.
	Offset int64 `json:"offset"`
	// Buffered counts the messages fetched and not yet finished.
	Buffered int `json:"buffered"`
	// Locked is true while the client holds the queue's lock.
	Locked bool `json:"locked"`
	// LastFetchedAt and LastConsumedAt are by the client's clock.
	LastFetchedAt  time.Time `json:"lastFetchedAt,omitzero"`
	LastConsumedAt time.Time `json:"lastConsumedAt,omitzero"`
	// Stalled says why the queue is not moving, if it is not. Only this SDK reports it.
	Stalled string `json:"stalled,omitempty"`
}

// Rates are means over the last minute. Rates are messages per second.
type Rates struct {
	// PullTime is the time of a pull, and PullRate counts the messages pulled.
	PullTime time.Duration `json:"pullTime"`
	PullRate float64       `json:"pullRate"`
	// HandlerTime is the time of a handler call. SuccessRate and FailureRate count its messages.
	HandlerTime time.Duration `json:"handlerTime"`
	SuccessRate float64       `json:"successRate"`
	FailureRate float64       `json:"failureRate"`
	// Failures counts the last hour's.
	Failures int64 `json:"failures"`
}

// Worker is a handler call in progress.
type Worker struct {
	// Name is ConsumeMessageThread_<group>_<n>.
	Name string `json:"name"`
	// Queue, Offset and MessageID are those of the call's first message.
	Queue     rocketmq.Queue `json:"queue"`
	Offset    int64          `json:"offset"`
	MessageID string         `json:"messageId"`
	// Busy is the time since the call began.
	Busy time.Duration `json:"busy"`
}

// RunningInfo asks one member of a group, through a broker, what it is doing. The answer includes its stacks.
func (a *Admin) RunningInfo(ctx context.Context, group, clientID string, options ...Option) (RunningInfo, error) {
	return a.askMember(ctx, &protocol.RunningInfoRequest{Group: a.ns.Wrap(group), ClientID: clientID, Stacks: true}, options)
}

// RunningSummary is [Admin.RunningInfo] without the stacks, which pause the client's process while it collects them.
func (a *Admin) RunningSummary(ctx context.Context, group, clientID string, options ...Option) (RunningInfo, error) {
	return a.askMember(ctx, &protocol.RunningInfoRequest{Group: a.ns.Wrap(group), ClientID: clientID}, options)
}

func (a *Admin) askMember(ctx context.Context, header *protocol.RunningInfoRequest, options []Option) (RunningInfo, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return RunningInfo{}, err
	}
	return a.runningInfo(ctx, brokers.readers(), header)
}

func (a *Admin) runningInfo(ctx context.Context, brokers []Broker, header *protocol.RunningInfoRequest) (RunningInfo, error) {
	reaching, err := gather(brokers, func(b Broker) ([]Broker, error) {
		view, err := a.consumerConnections(ctx, b, header.Group)
		if !slices.ContainsFunc(view.Connections, func(c protocol.Connection) bool { return c.ClientID == header.ClientID }) {
			return nil, err
		}
		return []Broker{b}, nil
	})
	if len(reaching) == 0 {
		return RunningInfo{}, cmp.Or(err, fmt.Errorf("%w: client %q in group %q", ErrNotFound, header.ClientID, a.ns.Unwrap(header.Group)))
	}
	response, err := a.doSlow(ctx, reaching[0].Address, protocol.ReqRunningInfo, header, nil)
	if err != nil {
		return RunningInfo{}, err
	}
	if len(response.Body) == 0 { // rocketmq-client-go reports its own failure as a success
		return RunningInfo{}, fmt.Errorf("rocketmq: client %q gave no running info: %q", header.ClientID, response.Remark)
	}
	wire, err := protocol.DecodeRunningInfo(response.Body)
	return a.runningInfoOf(&wire), err
}

func (a *Admin) runningInfoOf(wire *protocol.RunningInfo) RunningInfo {
	info := RunningInfo{
		Settings: map[string]string{}, Subscriptions: a.subscriptionsOf(wire.Subscriptions), Rates: map[string]Rates{}, Stacks: wire.Stacks,
	}
	for name, value := range wire.Properties {
		info.Settings[name] = string(value)
	}
	for q, held := range wire.Queues {
		if !held.Dropped {
			info.Queues = append(info.Queues, HeldQueue{
				Queue: convert.Queue(a.ns, q), Offset: held.CommitOffset, Buffered: int(held.Buffered), Locked: held.Locked,
				LastFetchedAt: timeOf(held.LastPullTime), LastConsumedAt: timeOf(held.LastConsumeTime), Stalled: held.Stalled,
			})
		}
	}
	for q, held := range wire.PopQueues {
		if !held.Dropped {
			info.Queues = append(info.Queues, HeldQueue{Queue: convert.Queue(a.ns, q), Buffered: int(held.Unacknowledged), LastFetchedAt: timeOf(held.LastPopTime)})
		}
	}
	slices.SortFunc(info.Queues, func(a, b HeldQueue) int { return a.Queue.Compare(b.Queue) })
	millis := func(n float64) time.Duration { return time.Duration(n * float64(time.Millisecond)) }
	for topic, r := range wire.Status {
		info.Rates[a.ns.Unwrap(topic)] = Rates{
			PullTime: millis(r.PullRT), PullRate: r.PullTPS, HandlerTime: millis(r.ConsumeRT),
			SuccessRate: r.OKTPS, FailureRate: r.FailedTPS, Failures: r.Failed,
		}
	}
	for _, w := range wire.Workers {
		info.Workers = append(info.Workers, Worker{
			Name: w.Name, Queue: convert.Queue(a.ns, w.Queue), Offset: w.Offset, MessageID: w.MessageID, Busy: millis(float64(w.BusyMillis)),
		})
	}
	slices.SortFunc(info.Workers, func(a, b Worker) int { return cmp.Compare(b.Busy, a.Busy) })
	return info
}

// DirectResult is how a handler did with a message that was handed to it directly.
type DirectResult struct {
	// OK is true if the handler succeeded.
	OK bool `json:"ok"`
	// Remark is the handler's error or panic, if the client reports it.
	Remark string `json:"remark,omitempty"`
	// Elapsed is how long it ran, in whole milliseconds.
	Elapsed time.Duration `json:"elapsed"`
}

// ConsumeDirectly has one member of a group run its handler once on a stored message, as one of the Find calls returned it.
// Nothing is committed or retried.
func (a *Admin) ConsumeDirectly(ctx context.Context, group, clientID string, message *rocketmq.Delivery, options ...Option) (DirectResult, error) {
	b, err := a.holder(ctx, message.Queue.Broker, replicaGroups.readers, options...)
	if err != nil {
		return DirectResult{}, err
	}
	result, err := decodeBody[protocol.ConsumedDirectly](a.doSlow(ctx, b.Address, protocol.ReqConsumeDirectly, &protocol.ConsumeDirectlyRequest{
		Group: a.ns.Wrap(group), ClientID: clientID, OffsetID: message.OffsetID(), Topic: a.ns.Wrap(message.Queue.Topic),
	}, nil))
	return DirectResult{
		OK:     result.Result == protocol.ConsumeSuccess || result.Result == protocol.ConsumeCommit,
		Remark: result.Remark, Elapsed: time.Duration(result.SpentMillis) * time.Millisecond,
	}, err
}
