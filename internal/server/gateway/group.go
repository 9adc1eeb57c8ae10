package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

const (
	// maxIdleReceivers is how many of a member's connections for pops stay open between receives.
	maxIdleReceivers = 8
	// answerGrace is how long a pop outlives its caller. An answer that was on its way would else stay hidden for a whole lease.
	answerGrace = 500 * time.Millisecond
)

// group is a client's place in a consumer group. It implements [transport.Member], so that operators see the client there.
type group struct {
	direct.RelayedGroup
	client *client
	name   string
	ctx    context.Context // ends when the client leaves
	cancel context.CancelFunc
	// lastConfig is the latest that a broker gave.
	lastConfig   atomic.Pointer[readConfig]
	missingTopic sync.Once // warns
	// toldOrdered is what the client's Settings say. It relies on that, even where a broker's settings differ.
	toldOrdered atomic.Bool

	mu            sync.Mutex
	membership    transport.Membership // nil until it has a subscription
	joinedAt      time.Time
	subscriptions map[string]transport.Subscription
	receivers     []receiver // idle
}

type readConfig struct {
	protocol.GroupConfig
	broker string
	at     time.Time
}

func (c *client) group(resource *rmqpb.Resource) (*group, error) {
	name := resource.GetName()
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.groups[name]; g != nil {
		return g, nil
	}
	relayed, err := c.cluster.RelayedGroup(name)
	if err != nil {
		return nil, refuse(rmqpb.Code_ILLEGAL_CONSUMER_GROUP, "%v", err)
	}
	if len(c.groups) == maxGroupsPerClient {
		return nil, refuse(rmqpb.Code_TOO_MANY_REQUESTS, "one client id can use %d groups", maxGroupsPerClient)
	}
	g := &group{RelayedGroup: relayed, client: c, name: name, subscriptions: make(map[string]transport.Subscription)}
	g.ctx, g.cancel = context.WithCancel(c.ctx)
	c.groups[name] = g
	return g, nil
}

// subscription checks a topic and a filter, which may be nil.
func (g *group) subscription(topic *rmqpb.Resource, expression *rmqpb.FilterExpression) (sub transport.Subscription, err error) {
	if sub.Filter = rocketmq.Tags(expression.GetExpression()); expression.GetType() == rmqpb.FilterType_SQL {
		sub.Filter = rocketmq.SQL(expression.GetExpression())
	}
	if err := protocol.CheckTopic(topic.GetName()); err != nil {
		return sub, refuse(rmqpb.Code_ILLEGAL_TOPIC, "%v", err)
	}
	if sub.Topic, err = g.Topic(topic.GetName(), sub.Filter); err != nil {
		return sub, refuse(rmqpb.Code_ILLEGAL_FILTER_EXPRESSION, "%v", err)
	}
	if err := g.CheckPop(sub.Topic); err != nil {
		return sub, refuse(rmqpb.Code_ILLEGAL_TOPIC, "%v", err)
	}
	return sub, nil
}

// subscribe has the brokers list the client with these subscriptions, and without its others if they are all.
func (g *group) subscribe(all bool, subs ...transport.Subscription) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.client.terminated.Load() || g.ctx.Err() != nil {
		return
	}
	known, changed := g.subscriptions, false
	if all {
		g.subscriptions, changed = make(map[string]transport.Subscription), len(subs) != len(known)
	}
	for _, sub := range subs {
		old, found := known[sub.Topic.Name]
		if !found && len(g.subscriptions) >= maxTopicsPerClient {
			continue
		}
		if !found || old.Filter != sub.Filter {
			old, changed = sub, true
			old.Version = time.Now().UnixMilli()
		}
		g.subscriptions[sub.Topic.Name] = old
	}
	if g.membership == nil {
		if membership, err := g.Join(g); err == nil { // It fails while an earlier one is leaving, and the next call tries again.
			g.membership, g.joinedAt = membership, time.Now()
		}
	} else if changed {
		g.membership.Announce()
	}
}

func (c *client) leaveGroups(ctx context.Context) {
	c.mu.Lock()
	groups := c.groups
	c.groups = make(map[string]*group)
	c.mu.Unlock()
	for _, g := range groups {
		g.cancel()
		g.mu.Lock()
		membership, receivers := g.membership, g.receivers
		g.receivers = nil
		g.mu.Unlock()
		for _, r := range receivers {
			g.closeReceiver(r)
		}
		if membership != nil {
			membership.Leave(ctx)
		}
	}
}

// receiver is a connection to one broker, which counts against Config.Sockets.
type receiver struct {
	transport.Receiver
	broker string
}

// pop gives each parked pop a connection of its own, because only closing that withdraws it when the caller gives up.
func (g *group) pop(ctx context.Context, request transport.PopRequest) (transport.PopReply, error) {
	r, err := g.takeReceiver(request.Broker)
	if err != nil {
		return transport.PopReply{}, err
	}
	popping, withdraw := context.WithCancel(g.client.gateway.ctx)
	defer withdraw()
	defer context.AfterFunc(ctx, func() {
		if g.mayRepeat(request) {
			withdraw()
		} else {
			time.AfterFunc(answerGrace, withdraw)
		}
	})()
	reply, err := r.Pop(popping, request)
	g.mu.Lock()
	keep := err == nil && g.ctx.Err() == nil && len(g.receivers) < maxIdleReceivers
	if keep {
		g.receivers = append(g.receivers, r)
	}
	g.mu.Unlock()
	if !keep {
		g.closeReceiver(r)
	}
	return reply, err
}

// mayRepeat reports whether the client can still ask for a broken call's messages. They must then be left to that repeat.
func (g *group) mayRepeat(request transport.PopRequest) bool {
	return request.Ordered && g.ctx.Err() == nil
}

func (g *group) takeReceiver(broker string) (receiver, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.receivers, func(r receiver) bool { return r.broker == broker }); i >= 0 {
		r := g.receivers[i]
		g.receivers = slices.Delete(g.receivers, i, i+1)
		return r, nil
	}
	if err := g.client.gateway.config.Sockets.Take(1); err != nil {
		return receiver{}, refuse(rmqpb.Code_TOO_MANY_REQUESTS, "%v", err)
	}
	return receiver{g.NewReceiver(), broker}, nil
}

func (g *group) closeReceiver(r receiver) {
	r.Close()
	g.client.gateway.config.Sockets.Release(1)
}

// configAt returns the group's settings on one of a topic's brokers, and asks again for those older than maxAge.
func (g *group) configAt(ctx context.Context, topic, broker string, maxAge time.Duration) (protocol.GroupConfig, error) {
	if last := g.lastConfig.Load(); last != nil && last.broker == broker && time.Since(last.at) < maxAge {
		return last.GroupConfig, nil
	}
	config, err := g.Config(ctx, topic, broker)
	if err == nil {
		g.lastConfig.Store(&readConfig{config, broker, time.Now()})
	}
	return config, err
}

// configFor returns the group's settings on a broker of the first topic that has one, or else of the cluster.
// It never guesses, since a consumer that is told the wrong order keeps it.
func (g *group) configFor(ctx context.Context, topics ...string) (config protocol.GroupConfig, err error) {
	const maxTried = 3
	for _, topic := range append(slices.Clone(topics[:min(len(topics), maxTried)]), g.client.gateway.config.Broker().ClusterName) {
		queues, found := g.LastReadable(topic)
		if !found {
			queues, err = g.Readable(ctx, topic)
		}
		for _, q := range queues {
			if q.ID > 0 {
				continue
			}
			if config, err = g.configAt(ctx, topic, q.Broker, 0); err == nil {
				return config, nil
			} else if errors.Is(err, rocketmq.ErrPermissionDenied) {
				return config, err
			}
		}
	}
	if last := g.lastConfig.Load(); last != nil {
		return last.GroupConfig, nil
	}
	return config, errors.Join(errors.New("no broker gives the settings of group "+g.name), err)
}

func (g *group) Profile() transport.Profile {
	g.mu.Lock()
	defer g.mu.Unlock()
	config := g.lastConfig.Load()
	return transport.Profile{
		Kind: transport.Popped, Ordered: config != nil && config.Ordered, Start: transport.Start{First: true},
		Subscriptions: slices.Collect(maps.Values(g.subscriptions)),
	}
}

func (g *group) Report(bool) transport.Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	return transport.Report{JoinedAt: g.joinedAt, Settings: []transport.Setting{{Name: protocol.InfoOverGRPC, Value: 1}}}
}

// A member that pops has no share of the queues and no offsets.

func (g *group) Rebalance()                        {}
func (g *group) ResetOffset(rocketmq.Queue, int64) {}

func (g *group) Handle(context.Context, *rocketmq.Delivery) (transport.Handled, error) {
	return transport.Handled{}, errors.New("a gRPC client cannot be handed a chosen message")
}
