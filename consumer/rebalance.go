package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	// memberListBrokers is how many brokers are asked for the member list.
	memberListBrokers = 3
	// stragglerWait is how long a rebalance waits for brokers that lag behind the first to answer.
	stragglerWait = 300 * time.Millisecond
	// routeWait and heartbeatWait keep a hung server from holding a rebalance up.
	routeWait     = time.Second
	heartbeatWait = time.Second
	// rejoinGrace is how long after an outage the other members get to
	// reconnect, before their absence from a restarted broker's list counts.
	rejoinGrace = 1500 * time.Millisecond
)

// errGroupForming means that the member list is known to be incomplete.
var errGroupForming = errors.New("the broker's member list is not complete yet")

func (m *member) sharesQueues() bool {
	return !m.broadcast && m.consumeType != protocol.ConsumeTypePop
}

// noteOutage records that a broker just failed to answer.
func (m *member) noteOutage() { m.lastOutage.Store(time.Now()) }

// rebalance works out the share of every topic, and reports whether it could.
func (m *member) rebalance(ctx context.Context) (settled bool) {
	subs := m.subscriptions()
	type outcome struct {
		sub *subscription
		a   Allocation
		err error
	}
	surveyed := make(chan outcome)
	for _, sub := range subs {
		go func() {
			a, err := m.survey(ctx, sub)
			surveyed <- outcome{sub, a, err}
		}()
	}
	settled = true
	for range subs {
		o := <-surveyed
		if o.err == nil && ctx.Err() == nil {
			o.err = m.take(ctx, o.sub, o.a)
		}
		if o.err != nil && ctx.Err() == nil {
			m.reportRebalance(o.sub, o.err)
			// The route watch polls for a missing topic.
			settled = settled && errors.Is(o.err, rocketmq.ErrTopicNotFound)
		}
	}
	return settled
}

func (m *member) reportRebalance(sub *subscription, err error) {
	if errors.Is(err, errGroupForming) {
		return
	}
	state := stateOf(err)
	news := sub.setState(state, err)
	if sub.inherited {
		return
	}
	if sub.retry {
		// Its absence is normal until a message has been handed back.
		due := m.retryRouteDue.Load()
		if news = due != 0 && time.Now().UnixNano() > due; news {
			m.retryRouteDue.Store(0)
		}
	}
	if !news {
		return
	}
	e := rocketmq.Event{Kind: EventRebalanceFailed, Topic: sub.topic, Err: err, Detail: "cannot work out this member's queues; trying again"}
	if state == StateTopicMissing {
		e.Kind, e.Detail = EventTopicMissing, "the topic does not exist; waiting for it"
	}
	m.emit(e)
}

// stateOf names the kind of a failure.
func stateOf(err error) State {
	switch {
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		return StateTopicMissing
	case errors.Is(err, rocketmq.ErrQueueUnavailable), errors.Is(err, remoting.ErrNotSent),
		errors.Is(err, remoting.ErrClosed), errors.Is(err, context.DeadlineExceeded):
		return StateBrokerUnreachable
	}
	return StateRefused
}

// survey gathers a topic's queues and the group's members.
func (m *member) survey(ctx context.Context, sub *subscription) (Allocation, error) {
	a := Allocation{Group: m.group, FullTopic: sub.wireTopic, Member: m.in.ClientID()}
	route, err := m.refreshRoute(ctx, sub)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		sub.starter.TopicMissing()
		if sub.inherited {
			return a, nil // It has been deleted with its topic or its group.
		}
	}
	if err != nil {
		// Brokers work on without a NameServer, and so does a group.
		if route = m.in.CachedRoute(sub.wireTopic); route == nil {
			return a, err
		}
	}
	a.Queues = convert.Queues(m.in.Namespace(), route.Readable)
	if !sub.announced {
		// Where it fails, the member list or the first pull says why.
		sub.announced = m.heartbeat(ctx) == nil
		m.comparison.Raise()
	}
	if m.sharesQueues() {
		a.Members, err = m.currentMembers(ctx, sub, route)
		return a, err
	}
	return a, nil
}

func (m *member) refreshRoute(ctx context.Context, sub *subscription) (*instance.Route, error) {
	if sub.announced || sub.retry {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, routeWait)
		defer cancel()
	}
	return m.in.RefreshRoute(ctx, sub.wireTopic)
}

func (m *member) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatWait)
	defer cancel()
	return m.membership.Heartbeat(ctx)
}

func (m *member) currentMembers(ctx context.Context, sub *subscription, route *instance.Route) ([]string, error) {
	members, err := m.listMembers(ctx, route)
	if !slices.Contains(members, m.in.ClientID()) {
		m.noteOutage()
		if err := m.heartbeat(ctx); err != nil {
			return nil, fmt.Errorf("join group %s: %w", m.group, err)
		}
		members, err = m.listMembers(ctx, route)
	}
	if err != nil {
		return nil, fmt.Errorf("list the members of group %s: %w", m.group, err)
	}
	if !slices.Contains(members, m.in.ClientID()) {
		return nil, fmt.Errorf("the brokers do not list this client in group %s", m.group)
	}
	missing := func(id string) bool { return !slices.Contains(members, id) }
	if time.Since(m.lastOutage.Load()) < rejoinGrace && slices.ContainsFunc(sub.members(), missing) {
		if sub.shortSince.IsZero() {
			sub.shortSince = time.Now()
		}
		if time.Since(sub.shortSince) < rejoinGrace {
			return nil, errGroupForming
		}
	}
	sub.shortSince = time.Time{}
	return members, nil
}

// listMembers unites the lists of a few brokers, since one that has just
// restarted knows only some members. A member that has reconnected can be
// listed twice, which would leave a share unread, so each id counts once.
func (c *core) listMembers(ctx context.Context, route *instance.Route) ([]string, error) {
	var wg sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	brokers := slices.DeleteFunc(slices.Clone(route.Brokers), func(b instance.Broker) bool {
		addr, _, _ := route.Reader(b.Name, protocol.MasterID)
		return c.in.Unreachable(addr)
	})
	if len(brokers) == 0 {
		brokers = route.Brokers
	}
	brokers = brokers[:min(len(brokers), memberListBrokers)]
	if len(brokers) == 0 {
		return nil, rocketmq.ErrQueueUnavailable
	}
	straggling := time.AfterFunc(c.in.RequestTimeout()*2, cancel)
	defer straggling.Stop()
	lists, errs := make([][]string, len(brokers)), make([]error, len(brokers))
	for i, broker := range brokers {
		wg.Go(func() {
			if lists[i], errs[i] = c.membersAt(ctx, route, broker.Name); errs[i] == nil {
				straggling.Reset(stragglerWait)
			}
		})
	}
	wg.Wait()
	if !slices.Contains(errs, nil) {
		return nil, errs[0]
	}
	members := slices.Concat(lists...)
	slices.Sort(members)
	return slices.Compact(members), nil
}

func (c *core) membersAt(ctx context.Context, route *instance.Route, broker string) ([]string, error) {
	addr, _, err := route.Reader(broker, protocol.MasterID)
	if err != nil {
		return nil, err
	}
	response, err := c.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqGroupMembers, &protocol.GroupRequest{Group: c.wireGroup}, nil))
	if err != nil {
		return nil, err
	}
	var list protocol.GroupMembers
	err = protocol.DecodeBody(response.Body, &list)
	return list.ClientIDs, err
}

// take works out the member's share and hands it to the delegate.
func (m *member) take(ctx context.Context, sub *subscription, a Allocation) error {
	queues := a.Queues
	if m.sharesQueues() {
		var err error
		if queues, err = share(m.allocator, a); err != nil {
			return err
		}
	}
	if !slices.Equal(a.Members, sub.members()) {
		defer m.comparison.Raise()
	}
	changed := sub.setShare(a, queues)
	if len(queues) == 0 {
		sub.starter.Standby()
	}
	if len(a.Queues) > 0 {
		sub.setState(StateRunning, nil)
	} else {
		m.reportRebalance(sub, fmt.Errorf("%w: no broker lets topic %s be read", rocketmq.ErrPermissionDenied, sub.topic))
	}
	if sub.retry && !sub.inherited {
		m.retryRouteDue.Store(0)
	}
	m.delegate.assign(ctx, sub, queues)
	if changed && !sub.retry {
		m.inform(rocketmq.Event{
			Kind: EventAssigned, Topic: sub.topic, Count: int64(len(queues)),
			Detail: fmt.Sprintf("this member reads %d of %d queues", len(queues), len(a.Queues)),
		})
	}
	return nil
}

// expectRetries looks for the retry topic on a broker that may just have created it.
func (m *member) expectRetries(broker string) {
	topic := protocol.RetryTopic(m.wireGroup)
	if route := m.in.CachedRoute(topic); route != nil {
		if _, err := route.Master(broker); err == nil {
			return
		}
	}
	m.retryRouteDue.CompareAndSwap(0, time.Now().Add(m.stallThreshold).UnixNano())
	m.in.Suspect(topic)
}
