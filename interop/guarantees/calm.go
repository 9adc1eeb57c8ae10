package guarantees

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/cluster"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

const (
	probePause  = 50 * time.Millisecond
	settlePause = 250 * time.Millisecond
)

// routed returns a stream's writable queues and its masters, if all NameServers agree on them and lack none.
func (r *run) routed(ctx context.Context, stream history.Stream) (queues []history.Queue, masters []string, err error) {
	for i, ns := range cluster.NameServers(r.cluster) {
		route, err := cluster.Route(ctx, ns.Addr, workload.Topic(stream))
		if err != nil {
			return nil, nil, err
		}
		q, m, err := r.readRoute(stream, route)
		if err != nil {
			return nil, nil, fmt.Errorf("the route of %v at %s: %w", stream, ns.Addr, err)
		}
		if i > 0 && !(slices.Equal(q, queues) && slices.Equal(m, masters)) { //nolint:staticcheck // reads better undistributed
			return nil, nil, fmt.Errorf("the NameServers disagree on the route of %v", stream)
		}
		queues, masters = q, m
	}
	return queues, masters, nil
}

func (r *run) readRoute(stream history.Stream, route protocol.Route) (queues []history.Queue, masters []string, err error) {
	for _, node := range cluster.Brokers(r.cluster) {
		b := slices.IndexFunc(route.Brokers, func(b protocol.BrokerData) bool { return b.BrokerName == node.Broker })
		q := slices.IndexFunc(route.Queues, func(q protocol.QueueData) bool { return q.BrokerName == node.Broker })
		if b < 0 || q < 0 || route.Brokers[b].Addrs[protocol.MasterID] == "" {
			return nil, nil, fmt.Errorf("%s has no master", node.Broker)
		}
		if route.Brokers[b].Addrs[protocol.MasterID] == node.Addr {
			masters = append(masters, node.Addr)
			for id := range route.Queues[q].WriteQueues {
				queues = append(queues, history.Queue{Stream: stream, Broker: workload.Letter(node.Broker), ID: uint8(id)})
			}
		}
	}
	return queues, masters, nil
}

// calm waits for routes that name no deposed master, and then until every queue has carried a new
// message. Without a limit it is not recorded, since servers that have just started may be slow.
func (r *run) calm(ctx context.Context, limit time.Duration, deposed ...string) error {
	calm := history.Calm{Limit: limit}
	for i, stream := range r.env.Streams {
		if len(deposed) > 0 && stream.IsPopped() && r.cluster.Traits().FailoverForgetsPops {
			continue // it reads its topic again from the start, which the next calm waits for
		}
		attempts := 0
		err := await(ctx, "complete routes", func() error {
			attempts++
			queues, masters, err := r.routed(ctx, stream)
			if err == nil && slices.ContainsFunc(masters, func(addr string) bool { return slices.Contains(deposed, addr) }) {
				err = errors.New("no replica has taken over")
			}
			if err == nil {
				calm.Queues = append(calm.Queues, queues...)
			}
			return err
		})
		if err != nil {
			return err
		}
		if i == 0 || attempts > 1 {
			calm.Began = r.env.Clock.Now()
		}
	}
	var probes []func(context.Context)
	for _, q := range calm.Queues {
		probes = append(probes, func(ctx context.Context) {
			for r.producers.Probe(ctx, q) != nil && workload.Sleep(ctx, probePause) {
			}
		})
	}
	stopProbes := inBackground(ctx, probes...)
	defer stopProbes()
	var last []history.Queue
	err := await(ctx, "every queue to resume", func() error {
		if waiting := r.recorder.idleSince(calm.Began, calm.Queues); len(waiting) > 0 {
			last = waiting
			return fmt.Errorf("%v have not", waiting)
		}
		return nil
	})
	if calm.Ended = r.env.Clock.Now(); limit > 0 {
		r.recorder.add(func(h *history.History) { h.Calms = append(h.Calms, calm) })
	}
	r.logf("%v: calm, %d acknowledged; last to resume: %v", calm.Span, r.producers.Ledger.Acknowledged(), last)
	return err
}

// settle waits until nothing is owed of what has been sent so far.
func (r *run) settle(ctx context.Context) error {
	now := r.env.Clock.Now()
	return await(ctx, "the messages sent so far", func() error {
		workload.Sleep(ctx, settlePause)
		err := r.readDeadLetters(ctx)
		if owed := r.recorder.owed(now); owed > 0 {
			return errors.Join(err, fmt.Errorf("%d are owed", owed))
		}
		return err
	})
}

// drain settles the run, or lets its patience end. What is missing then is for the checker to report.
func (r *run) drain(ctx context.Context) error {
	if err := r.settle(ctx); err != nil {
		r.logf("%v", err)
	}
	return errors.Join(r.readDeadLetters(ctx), ctx.Err())
}
