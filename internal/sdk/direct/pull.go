package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// otherReplicaHold caps a long poll on a member that stands in for a failing one,
// so that the first choice is soon tried again.
const otherReplicaHold = time.Second

type pullRequest struct {
	transport.PullRequest
	subVersion int64
	brokerID   int64 // the member of the replica group to ask first
	parts      int   // see pullStride; Max is a multiple of it
}

// queueReader implements [transport.Queues].
type queueReader struct {
	*consumerGroup
	service *instance.PullMessageService

	mu        sync.Mutex
	accepted  map[filterAt]struct{}
	suggested sync.Map // queue → the broker id that Pull asks next
}

func (r *queueReader) Pull(ctx context.Context, req transport.PullRequest) (transport.Pulled, error) {
	suggested, _ := r.suggested.LoadAndDelete(req.Queue)
	id, _ := suggested.(int64)
	result, err := r.pull(ctx, pullRequest{PullRequest: req, brokerID: id})
	if result.suggestedID != protocol.MasterID {
		r.suggested.Store(req.Queue, result.suggestedID)
	}
	return result.Pulled, err
}

func (r *queueReader) pull(ctx context.Context, req pullRequest) (pullResult, error) {
	result, err := r.pullRouted(ctx, req)
	if err != nil {
		return pullResult{}, classify(fmt.Errorf("pull %v: %w", req.Queue, err))
	}
	return result, nil
}

// pullRouted turns to another member of the replica group when the first choice
// fails. A long poll starts afresh as soon as the route points elsewhere.
func (r *queueReader) pullRouted(ctx context.Context, req pullRequest) (pullResult, error) {
	q := r.wireQueue(req.Queue)
	route, err := r.in.Route(ctx, q.Topic)
	if err != nil {
		return pullResult{}, err
	}
	addr, id, err := route.Reader(route.Host(q), req.brokerID)
	if err != nil {
		r.in.Suspect(q.Topic)
		return pullResult{}, err
	}

	routed, stop := r.whileRouted(ctx, q.Topic, func(route *instance.Route) bool {
		current, _, _ := route.Reader(route.Host(q), req.brokerID)
		return current == addr
	})
	defer stop()
	result, err := r.pullFrom(routed, addr, id, q, req)
	if err != nil && routed.Err() == nil && otherReplicaMayServe(err) {
		r.in.Suspect(q.Topic)
		if addr, id, found := otherReplica(route, route.Host(q), addr); found {
			req.Hold = min(req.Hold, otherReplicaHold)
			if result, second := r.pullFrom(routed, addr, id, q, req); second == nil {
				return result, nil
			}
		}
	}
	if err != nil && ctx.Err() == nil && routed.Err() != nil {
		return r.pullRouted(ctx, req)
	}
	return result, err
}

func (r *queueReader) pullFrom(ctx context.Context, addr string, id int64, q protocol.Queue, req pullRequest) (pullResult, error) {
	if err := r.checkWithBroker(ctx, addr, q.Topic, req.Filter); err != nil {
		return pullResult{}, err
	}
	header := protocol.PullRequest{
		Group: r.name, Topic: q.Topic, QueueID: q.ID, BrokerName: q.BrokerName,
		Offset: req.Offset, MaxMessages: int32(req.Max), MaxBytes: int32(req.MaxBytes),
		SysFlag: protocol.PullFlagExpression, Expression: req.Filter.String(), ExpressionType: expressionType(req.Filter),
		SubVersion: cmp.Or(req.subVersion, time.Now().UnixMilli()),
	}
	if req.Hold >= time.Millisecond {
		header.SysFlag |= protocol.PullFlagHold
		header.HoldMillis = req.Hold.Milliseconds()
	}
	reply, laterBodies, err := r.askInParts(ctx, addr, q, req, header)
	if err != nil {
		return pullResult{}, err
	}
	result := pullResult{Pulled: transport.Pulled{Server: addr, FromReplica: id != protocol.MasterID}}
	result.interpret(r.ns, req, reply, laterBodies...)
	return result, nil
}

// otherReplicaMayServe reports whether another member of the replica group may do better.
func otherReplicaMayServe(err error) bool {
	var refusal *remoting.ResponseError
	if !errors.As(err, &refusal) {
		return !errors.Is(err, rocketmq.ErrClosed) && !errors.Is(err, rocketmq.ErrUnsupported)
	}
	return refusal.Code == protocol.SystemBusy || refusal.Code == protocol.ServiceNotAvailable || refusal.Code == protocol.GoAway
}

// otherReplica returns the member with the lowest id, other than the one that failed.
func otherReplica(route *instance.Route, broker, failed string) (addr string, id int64, found bool) {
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
