package guarantees

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/cluster"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// ErrUnhealed ends a run without a history. What a server that stays down holds would look lost, and is not.
var ErrUnhealed = errors.New("a killed server did not start again, so nothing can be judged")

// injection is one step while it is carried out.
type injection struct {
	*run
	step
	fault history.Fault
	leave func() // lets other faults at the victim
}

// inject makes a fault, undoes it and records it.
func (r *run) inject(ctx context.Context, episode int, s step) (err error) {
	if !s.kind.IsAction() {
		workload.Sleep(ctx, s.after)
	}
	in := &injection{run: r, step: s, fault: history.Fault{Kind: s.kind, Episode: episode}}
	switch s.kind {
	case history.KillBroker, history.FreezeBroker:
		err = in.failNode(ctx, pick(cluster.Brokers(r.cluster), s.victim), in.wait)
	case history.KillNameServer, history.FreezeNameServer:
		err = in.failNode(ctx, pick(cluster.NameServers(r.cluster), s.victim), in.wait)
	case history.KillProxy, history.FreezeProxy:
		err = in.failNode(ctx, pick(cluster.Proxies(r.cluster), s.victim), in.wait)
	case history.KillMember, history.FreezeMember, history.StopMember:
		err = in.failMember(ctx)
	case history.Cut:
		err = in.failNetwork(ctx, proxy.Cut)
	case history.BlackHole:
		err = in.failNetwork(ctx, proxy.BlackHole)
	case history.DropReplies:
		err = in.failNetwork(ctx, proxy.HoldReplies)
	case history.Resize:
		in.resize(ctx)
	case history.KillLeader, history.FreezeLeader, history.IsolateLeader:
		err = in.failLeader(ctx)
	case history.DrainSlave, history.DrainSlaveAfterStart:
		err = in.drainSlave(ctx)
	default:
		err = in.operate(ctx)
	}
	if in.leave != nil {
		in.fault.Ended = r.env.Clock.Now()
		in.leave()
		r.recorder.add(func(h *history.History) { h.Faults = append(h.Faults, in.fault) })
		r.logf("%v", in.fault)
	}
	if err != nil {
		return fmt.Errorf("fault %s: %w", s.kind, err)
	}
	return nil
}

// begin waits until no other fault has the victim.
func (in *injection) begin(victim string) {
	value, _ := in.victims.LoadOrStore(victim, new(sync.Mutex))
	mu := value.(*sync.Mutex)
	mu.Lock()
	in.leave, in.fault.Detail, in.fault.Began = mu.Unlock, victim, in.env.Clock.Now()
}

func (in *injection) wait(ctx context.Context) error {
	workload.Sleep(ctx, in.hold)
	return ctx.Err()
}

// failNode keeps a server down, frozen or isolated during meanwhile.
func (in *injection) failNode(ctx context.Context, node cluster.Node, meanwhile func(context.Context) error) error {
	name := cmp.Or(node.Broker, "namesrv")
	if node.Proxy {
		name = "proxy"
	}
	in.begin(name + " at " + node.Addr)
	if node.Broker != "" {
		in.fault.Broker = workload.Letter(node.Broker)
	}
	switch in.kind {
	case history.FreezeBroker, history.FreezeNameServer, history.FreezeLeader, history.FreezeProxy:
		return errors.Join(node.Freeze(), meanwhile(ctx), node.Thaw())
	case history.IsolateLeader:
		if node.Isolate == nil {
			return errors.New("this cluster cannot isolate a replica")
		}
		node.Isolate(true)
		defer node.Isolate(false)
		return meanwhile(ctx)
	}
	node.Kill()
	err := meanwhile(ctx)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if restartErr := node.Restart(ctx); restartErr != nil {
		err = errors.Join(err, fmt.Errorf("%w: %w", ErrUnhealed, restartErr))
	}
	return err
}

func (in *injection) failMember(ctx context.Context) error {
	s := pick(in.members, in.victim)
	in.begin(s.name)
	in.fault.Member = s.member
	in.fault.Detail += fmt.Sprint(", member ", s.member)
	switch in.kind {
	case history.FreezeMember:
		return errors.Join(s.Freeze(), in.wait(ctx), s.Thaw())
	case history.KillMember:
		return errors.Join(s.kill(), in.wait(ctx), in.startMember(s))
	}
	return errors.Join(s.stop(), in.wait(ctx), in.startMember(s))
}

// failNetwork breaks the way from the producers or a member to one broker, or to every server.
func (in *injection) failNetwork(ctx context.Context, mode proxy.Mode) error {
	name, network := "the producers", in.network
	if in.victim%5 >= 2 {
		s := pick(in.members, in.victim)
		name, network = s.name, s.network
	}
	in.begin("the network of " + name)
	if brokers := cluster.Brokers(in.cluster); in.detail%2 == 0 && in.env.GRPC == "" {
		broker := pick(brokers, in.detail/2)
		network = proxy.Set{broker.Addr: network[broker.Addr]}
		in.fault.Detail += " to " + broker.Broker
	}
	network.Set(mode)
	defer network.Set(proxy.Pass)
	err := in.wait(ctx)
	if mode == proxy.HoldReplies {
		network.Set(proxy.Cut)
	}
	return err
}

// resize leaves the ordered topics alone, since their keys would move. Other faults may make it fail on some brokers.
func (in *injection) resize(ctx context.Context) {
	stream := pick(slices.DeleteFunc(slices.Clone(in.env.Streams), history.Stream.IsOrdered), in.victim)
	queues := queuesPerBroker - 1 + in.detail%3
	in.begin(workload.Topic(stream))
	draining, err := in.admin.ResizeTopic(ctx, workload.Topic(stream), queues)
	in.fault.Detail += fmt.Sprintf(" to %d queues, with %d draining", queues, len(draining))
	if err != nil {
		in.fault.Detail += ", in part at most"
	}
}
