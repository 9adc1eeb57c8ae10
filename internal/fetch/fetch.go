// Package fetch is the one pull call behind every consumer that reads queues by
// offset. It takes and returns plain names, without the client's namespace.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// standInHold caps a long poll on a member that stands in for a failing one,
// so that the first choice is soon tried again.
const standInHold = time.Second

// Request asks for messages of one queue.
type Request struct {
	Queue      rocketmq.Queue
	Filter     rocketmq.Filter
	Offset     int64
	Max        int
	MaxBytes   int           // of bodies, once inflated; 0 for the default. Apache's brokers ignore it for those that are not compressed
	Hold       time.Duration // how long the broker may wait for a message
	SubVersion int64
	BrokerID   int64 // the previous Result.SuggestedID

	parts int // see stride; Max is a multiple of it
}

// Reader pulls for one group. It is safe for concurrent use.
type Reader struct {
	in      *instance.MQClientInstance
	group   string // wire name
	service *instance.PullMessageService

	mu       sync.Mutex
	accepted map[filterAt]struct{}
}

func NewReader(in *instance.MQClientInstance, group string) *Reader {
	group = in.Namespace().Wrap(group)
	return &Reader{in: in, group: group, service: in.NewPullMessageService(), accepted: make(map[filterAt]struct{})}
}

// Pull makes one pull. It turns to another member of the replica group when the
// first choice fails, and a long poll starts afresh as soon as the route points
// elsewhere. An SQL filter is checked with each broker before its first use there.
func (r *Reader) Pull(ctx context.Context, req Request) (Result, error) {
	q := convert.WireQueue(r.in.Namespace(), req.Queue)
	route, err := r.in.Route(ctx, q.Topic)
	if err != nil {
		return Result{}, fmt.Errorf("pull %v: %w", req.Queue, err)
	}
	addr, id, err := route.Reader(q.BrokerName, req.BrokerID)
	if err != nil {
		r.in.Suspect(q.Topic)
		return Result{}, fmt.Errorf("pull %v: %w", req.Queue, err)
	}

	routed, stop := WhileRouted(ctx, r.in, q.Topic, func(route *instance.Route) bool {
		current, _, _ := route.Reader(q.BrokerName, req.BrokerID)
		return current == addr
	})
	defer stop()
	result, err := r.pullFrom(routed, addr, id, q, req)
	if err != nil && routed.Err() == nil && another(err) {
		r.in.Suspect(q.Topic)
		if addr, id, found := standIn(route, q.BrokerName, addr); found {
			req.Hold = min(req.Hold, standInHold)
			if result, second := r.pullFrom(routed, addr, id, q, req); second == nil {
				return result, nil
			}
		}
	}
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() == nil && routed.Err() != nil:
		return r.Pull(ctx, req)
	}
	return Result{}, fmt.Errorf("pull %v: %w", req.Queue, err)
}

func (r *Reader) pullFrom(ctx context.Context, addr string, id int64, q protocol.Queue, req Request) (Result, error) {
	if err := r.checkWithBroker(ctx, addr, q.Topic, req.Filter); err != nil {
		return Result{}, err
	}
	header := protocol.PullRequest{
		Group: r.group, Topic: q.Topic, QueueID: q.ID, BrokerName: q.BrokerName,
		Offset: req.Offset, MaxMessages: int32(req.Max), MaxBytes: int32(req.MaxBytes),
		SysFlag: protocol.PullFlagExpression, Expression: req.Filter.String(), ExpressionType: ExpressionType(req.Filter),
		SubVersion: cmp.Or(req.SubVersion, time.Now().UnixMilli()),
	}
	if req.Hold >= time.Millisecond {
		header.SysFlag |= protocol.PullFlagHold
		header.HoldMillis = req.Hold.Milliseconds()
	}
	reply, laterBodies, err := r.askInParts(ctx, addr, q, req, header)
	if err != nil {
		return Result{}, err
	}
	result := Result{Address: addr, FromReplica: id != protocol.MasterID}
	result.interpret(r.in.Namespace(), req, reply, laterBodies...)
	return result, nil
}

// another reports whether another member of the replica group may do better.
func another(err error) bool {
	var refusal *remoting.ResponseError
	if !errors.As(err, &refusal) {
		return !errors.Is(err, rocketmq.ErrClosed) && !errors.Is(err, rocketmq.ErrUnsupported)
	}
	return refusal.Code == protocol.SystemBusy || refusal.Code == protocol.ServiceNotAvailable || refusal.Code == protocol.GoAway
}

// standIn returns the member with the lowest id, other than the one that failed.
func standIn(route *instance.Route, broker, failed string) (addr string, id int64, found bool) {
	for _, b := range route.Brokers {
		if b.Name != broker {
			continue
		}
		for candidateID, candidate := range b.Addrs {
			if candidate != failed && (!found || candidateID < id) {
				addr, id, found = candidate, candidateID, true
			}
		}
	}
	return addr, id, found
}

// WhileRouted returns a context that ends once the route of the topic, a wire
// name, no longer satisfies holds. Without it, a long poll on a frozen master
// would outlast the failover.
func WhileRouted(ctx context.Context, in *instance.MQClientInstance, topic string, holds func(*instance.Route) bool) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	check := func() {
		if route := in.CachedRoute(topic); route != nil && !holds(route) {
			cancel()
		}
	}
	unwatch := in.Watch(topic, check)
	check()
	return ctx, func() {
		unwatch()
		cancel()
	}
}
