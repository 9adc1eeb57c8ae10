package guarantees

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/cluster"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// minBacklog is how many messages pile up before a master with a slave is killed.
const minBacklog = 200

func (r *run) awaitReplicas(ctx context.Context) error {
	last := workload.Topic(r.env.Streams[len(r.env.Streams)-1])
	return await(ctx, "every broker to be in the routes and in sync", func() error { return r.cluster.Replicated(ctx, last) })
}

// awaitConfirmedWrites keeps the seconds in which an Apache slave connects out of the steady phase and the calms.
// Its master then stores sends, retries and dead letters but lets them time out, so they are repeated.
func (r *run) awaitConfirmedWrites(ctx context.Context) error {
	return await(ctx, "every master to confirm writes", func() error {
		queues, _, err := r.routed(ctx, r.env.Streams[0])
		for _, q := range queues {
			err = errors.Join(err, r.producers.Probe(ctx, q))
		}
		return err
	})
}

// master returns one of the brokers that the routes name as masters.
func (in *injection) master(ctx context.Context) (node cluster.Node, err error) {
	err = await(ctx, "a master", func() error {
		_, masters, err := in.routed(ctx, history.Push)
		if err == nil {
			nodes := in.cluster.Nodes()
			node = nodes[slices.Index(cluster.Addrs(nodes), pick(masters, in.victim))]
		}
		return err
	})
	return node, err
}

// failLeader keeps a master out until every queue works on its successor.
func (in *injection) failLeader(ctx context.Context) error {
	leader, err := in.master(ctx)
	if err != nil {
		return err
	}
	return in.failNode(ctx, leader, func(ctx context.Context) error {
		return in.calm(ctx, cmp.Or(in.FailoverLimit, resumeLimit), leader.Addr)
	})
}

// drainSlave holds the consumers back, kills the master, and lets them catch up before it returns.
func (in *injection) drainSlave(ctx context.Context) error {
	master, err := in.master(ctx)
	if err != nil {
		return err
	}
	halt, release := (*slot).Freeze, (*slot).Thaw
	if in.kind == history.DrainSlaveAfterStart {
		halt, release = (*slot).kill, in.startMember
	}
	if err := in.eachMember(halt); err != nil {
		return err
	}
	// A master acknowledges nothing until its slave has reconnected.
	err = await(ctx, "a backlog", func() error {
		if backlog := in.slaveBacklog(); backlog < minBacklog {
			return fmt.Errorf("only %d messages wait", backlog)
		}
		return nil
	})
	if err != nil {
		return errors.Join(err, in.eachMember(release))
	}
	return in.failNode(ctx, master, func(ctx context.Context) error {
		backlog := in.slaveBacklog()
		in.fault.Detail += fmt.Sprintf(", with a backlog of %d", backlog)
		return errors.Join(in.eachMember(release), await(ctx, "the slave to be drained", func() error {
			if left := in.slaveBacklog(); left > 0 {
				return fmt.Errorf("%d of %d messages are left", left, backlog)
			}
			return nil
		}))
	})
}

// slaveBacklog counts what can be read without a master. Locks, pops, timers and transactions need one.
func (r *run) slaveBacklog() int {
	return r.recorder.count(func(s history.Send, p progress) bool {
		readable := s.Kind == history.Plain && !s.Queue.Stream.IsOrdered() && !s.Queue.Stream.IsPopped()
		return readable && s.Outcome == history.Acknowledged && p == undelivered
	})
}
