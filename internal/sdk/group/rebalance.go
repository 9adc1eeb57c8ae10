package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// serverWait keeps a hung server from holding a rebalance up.
	serverWait = time.Second
	// rejoinGrace is how long after an outage the other members get to
	// reconnect, before their absence from a restarted broker's list counts.
	rejoinGrace = 1500 * time.Millisecond
)

var errGroupForming = errors.New("the broker's member list is not complete yet")

// Allocation is what a member knows when it works out its share of a topic. The consumer package documents it.
type Allocation struct {
	Group, FullTopic, Member string
	Members                  []string
	Queues                   []rocketmq.Queue
}

// NoteOutage records that a broker just failed to answer.
func (m *Member) NoteOutage() { m.lastOutage.Store(time.Now()) }

// ExpectRetries notes that a message was handed back, so that a retry topic which stays missing is reported.
func (m *Member) ExpectRetries() {
	m.retryRouteDue.CompareAndSwap(0, time.Now().Add(m.Config.StallThreshold).UnixNano())
}

// rebalance works out the share of every topic, and reports whether it could.
func (m *Member) rebalance(ctx context.Context) (settled bool) {
	var oneAtATime sync.Mutex // for the application's allocator
	subs := m.Subscriptions()
	unsettled := syncx.Each(len(subs), subs, func(sub *Subscription) error {
		a, err := m.survey(ctx, sub)
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		if err == nil && ctx.Err() == nil {
			err = m.take(sub, a)
		}
		if err != nil && ctx.Err() == nil {
			m.reportRebalance(sub, err)
		}
		if errors.Is(err, rocketmq.ErrTopicNotFound) {
			return nil // The route watch polls for a missing topic.
		}
		return err
	})
	return unsettled == nil
}

func (m *Member) reportRebalance(sub *Subscription, err error) {
	if errors.Is(err, errGroupForming) {
		return
	}
	news := sub.SetFailure(err)
	if sub.IsRetries() { // Its absence is normal until a message has been handed back.
		due := m.retryRouteDue.Load()
		news = !sub.Inherited && due != 0 && time.Now().UnixNano() > due && m.retryRouteDue.CompareAndSwap(due, 0)
	}
	if !news {
		return
	}
	e := rocketmq.Event{Kind: status.EventRebalanceFailed, Topic: sub.Topic.Name, Err: err, Detail: "cannot work out this member's queues; trying again"}
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		e.Kind, e.Detail = status.EventTopicMissing, "the topic does not exist; waiting for it"
	}
	m.Events.Warn(e)
}

// survey gathers a topic's queues and the group's members.
func (m *Member) survey(ctx context.Context, sub *Subscription) (a Allocation, err error) {
	a = Allocation{Group: m.Name, FullTopic: sub.Topic.FullName, Member: m.Owner.Client}
	a.Queues, err = m.readable(ctx, sub)
	if errors.Is(err, rocketmq.ErrTopicNotFound) {
		sub.Starter.readAll()
		if sub.Inherited {
			return a, nil // It has been deleted with its topic or its group.
		}
	}
	if err != nil {
		// Brokers work on without a NameServer, and so does a group.
		last, found := m.Transport.LastReadable(sub.Topic.Name)
		if !found {
			return a, err
		}
		a.Queues = last
	}
	if !sub.announced {
		// Where it fails, the member list or the first pull says why.
		sub.announced = m.heartbeat(ctx) == nil
		m.comparison.Raise()
	}
	if !m.SharesQueues() {
		return a, nil
	}
	a.Members, err = m.currentMembers(ctx, sub)
	return a, err
}

func (m *Member) readable(ctx context.Context, sub *Subscription) ([]rocketmq.Queue, error) {
	if sub.announced || sub.IsRetries() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, serverWait)
		defer cancel()
	}
	return m.Transport.Readable(ctx, sub.Topic.Name)
}

func (m *Member) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, serverWait)
	defer cancel()
	return m.joined().Heartbeat(ctx)
}

func (m *Member) currentMembers(ctx context.Context, sub *Subscription) ([]string, error) {
	members, err := m.Transport.List(ctx, sub.Topic.Name)
	if !slices.Contains(members, m.Owner.Client) {
		m.NoteOutage()
		if err := m.heartbeat(ctx); err != nil {
			return nil, fmt.Errorf("join group %s: %w", m.Name, err)
		}
		members, err = m.Transport.List(ctx, sub.Topic.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("list the members of group %s: %w", m.Name, err)
	}
	if !slices.Contains(members, m.Owner.Client) {
		return nil, fmt.Errorf("the brokers do not list this client in group %s", m.Name)
	}
	missing := func(id string) bool { return !slices.Contains(members, id) }
	if time.Since(m.lastOutage.Load()) < rejoinGrace && slices.ContainsFunc(sub.Members(), missing) {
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

// take works out the member's share and hands it to the source.
func (m *Member) take(sub *Subscription, a Allocation) (err error) {
	queues := a.Queues
	if len(a.Members) > 0 {
		if queues, err = m.Config.Allocate(a); err != nil {
			return err
		}
	}
	if !slices.Equal(a.Members, sub.Members()) {
		defer m.comparison.Raise()
	}
	changed := sub.setShare(a, queues)
	if len(queues) == 0 {
		sub.Starter.beginGrace() // The members that have the queues will store the start.
	}
	if len(a.Queues) > 0 {
		sub.SetFailure(nil)
	} else {
		m.reportRebalance(sub, fmt.Errorf("%w: no broker lets topic %s be read", rocketmq.ErrPermissionDenied, sub.Topic.Name))
	}
	m.Source.Assign(sub, queues)
	switch {
	case !sub.IsRetries() && changed:
		m.Events.Inform(rocketmq.Event{
			Kind: status.EventAssigned, Topic: sub.Topic.Name, Count: int64(len(queues)),
			Detail: fmt.Sprintf("this member reads %d of %d queues", len(queues), len(a.Queues)),
		})
	case sub.IsRetries() && !sub.Inherited:
		m.retryRouteDue.Store(0)
	}
	return nil
}
