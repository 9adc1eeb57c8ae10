package direct

import (
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// memberListBrokers is how many brokers are asked for the member list.
	memberListBrokers = 3
	// memberListStraggle is how long the others get once one has answered.
	memberListStraggle = 300 * time.Millisecond
	// memberRelayTimeout outlasts the broker's wait for a silent member, so that the broker is not blamed.
	memberRelayTimeout = 15 * time.Second
)

type membership struct{ *instance.Membership }

func (m membership) Heartbeat(ctx context.Context) error {
	return classify(m.Membership.Heartbeat(ctx))
}

func (g *consumerGroup) Join(member transport.Member) (transport.Membership, error) {
	joined, err := g.in.RegisterConsumer(g.name, memberAdapter{g, member})
	g.member.Store(&member)
	return membership{joined}, err
}

// memberBrokers returns the addresses of a few of a topic's brokers, leaving out those that are down unless all are.
func (g *consumerGroup) memberBrokers(ctx context.Context, topic string) (addrs []string, _ error) {
	route, err := g.in.Route(ctx, g.ns.Wrap(topic))
	if err != nil {
		return nil, classify(err)
	}
	for _, b := range route.Brokers {
		if addr, _, err := route.Reader(b.Name, protocol.MasterID); err == nil && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if up := slices.DeleteFunc(slices.Clone(addrs), g.in.Unreachable); len(up) > 0 {
		addrs = up
	}
	if len(addrs) == 0 {
		return nil, classify(rocketmq.ErrQueueUnavailable)
	}
	return addrs[:min(len(addrs), memberListBrokers)], nil
}

// List unites the lists of a few brokers, since one that has just restarted knows only some members.
// A member that has reconnected can be listed twice, which would leave a share unread, so each id counts once.
func (g *consumerGroup) List(ctx context.Context, topic string) ([]string, error) {
	addrs, err := g.memberBrokers(ctx, topic)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	straggling := time.AfterFunc(g.in.RequestTimeout()*2, cancel)
	defer straggling.Stop()
	lists, errs := syncx.Map(len(addrs), addrs, func(addr string) ([]string, error) {
		var list protocol.GroupMembers
		err := query(ctx, g.in, addr, protocol.NewRequest(protocol.ReqGroupMembers, &protocol.GroupRequest{Group: g.name}, nil), &list)
		if err == nil {
			straggling.Reset(memberListStraggle)
		}
		return list.ClientIDs, err
	})
	if !slices.Contains(errs, nil) {
		return nil, classify(g.explainNoMembers(ctx, topic, errs[0]))
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...)))), nil
}

// explainNoMembers finds out whether the group exists. A 5.x broker takes the heartbeat of one that does not, and lists no member.
// Every broker checks a pull's group before its queue, and a pull of no queue changes nothing.
func (g *consumerGroup) explainNoMembers(ctx context.Context, topic string, cause error) error {
	queues, _ := g.LastReadable(topic)
	if len(queues) == 0 || !errors.As(cause, new(*rocketmq.ResponseError)) {
		return cause
	}
	none := rocketmq.Queue{Topic: topic, Broker: queues[0].Broker, ID: math.MaxInt32}
	if _, err := g.reader.peek(ctx, none, 0); errors.Is(err, rocketmq.ErrGroupNotFound) {
		return err
	}
	return cause
}

func (g *consumerGroup) Ask(ctx context.Context, topic, member string) (peer transport.Peer, _ error) {
	addrs, err := g.memberBrokers(ctx, topic)
	if err != nil {
		return peer, err
	}
	request := protocol.NewRequest(protocol.ReqRunningInfo, &protocol.RunningInfoRequest{Group: g.name, ClientID: member}, nil)
	response, err := g.in.CallWithin(ctx, addrs[0], request, memberRelayTimeout)
	if err == nil {
		err = g.in.Refusal(addrs[0], response)
	}
	if err != nil {
		return peer, classify(err)
	}
	info, err := protocol.DecodeRunningInfo(response.Body)
	peer.Subscriptions = g.subscriptionsOf(slices.Values(info.Subscriptions))
	for q, held := range info.Queues {
		if held.CommitOffset >= 0 || held.Buffered > 0 {
			peer.HasRead = peer.HasRead || q.Topic == g.ns.Wrap(topic)
			peer.Reads = append(peer.Reads, convert.Queue(g.ns, q))
		}
	}
	for q, popped := range info.PopQueues {
		peer.HasRead = peer.HasRead || q.Topic == g.ns.Wrap(topic) && popped.LastPopTime > 0
	}
	return peer, classify(err)
}

func (g *consumerGroup) Recorded(ctx context.Context, topic string) ([]transport.Subscription, error) {
	addrs, err := g.memberBrokers(ctx, topic)
	if err != nil {
		return nil, err
	}
	var group protocol.Connections
	err = query(ctx, g.in, addrs[0], protocol.NewRequest(protocol.ReqConsumerConnections, &protocol.GroupRequest{Group: g.name}, nil), &group)
	return g.subscriptionsOf(maps.Values(group.Subscriptions)), classify(err)
}

func (g *consumerGroup) subscriptionsOf(wire iter.Seq[protocol.Subscription]) (subs []transport.Subscription) {
	for s := range wire {
		filter := rocketmq.SQL(s.Expression)
		if s.ExpressionType != protocol.ExpressionSQL92 {
			filter = rocketmq.Tags(protocol.ParseTags(s.Expression)...)
		}
		subs = append(subs, transport.Subscription{Topic: g.describe(s.Topic), Filter: filter})
	}
	return subs
}
