package instance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Consumer is a member of a consumer group.
type Consumer interface {
	HeartbeatData() protocol.ConsumerData
	// Rebalance must not block. It is called when the members have changed, and after a reconnect.
	Rebalance()

	// These answer an operator's tools. Each call has its own goroutine.
	RunningInfo(ctx context.Context, stacks bool) *protocol.RunningInfo
	ConsumeDirectly(ctx context.Context, brokerName string, record []byte) (*protocol.ConsumedDirectly, error)
	ResetOffsets(offsets map[protocol.Queue]int64)
	Offsets(topic string) map[protocol.Queue]int64
}

// TransactionChecker answers a broker's question about a half message. It may block until ctx ends.
type TransactionChecker func(ctx context.Context, addr string, header *protocol.CheckTransactionRequest, record []byte)

type groupTable struct {
	mu        sync.Mutex
	consumers map[string]Consumer
	producers map[string]int // how many share the group
	checkers  map[string]TransactionChecker
}

func (t *groupTable) count() (producers, consumers int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.producers), len(t.consumers)
}

// A client with many groups makes each one's routine checks rarer, by one interval for so many groups, up to a limit.
const groupsPerInterval, maxIntervals = 30, 7

// Stretch returns how long a group waits between checks that nothing has asked for, given what it would alone.
func (in *MQClientInstance) Stretch(interval time.Duration) time.Duration {
	_, consumers := in.groups.count()
	return interval * time.Duration(min(1+consumers/groupsPerInterval, maxIntervals))
}

func (t *groupTable) consumer(group string) Consumer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.consumers[group]
}

func (t *groupTable) checker(group string) TransactionChecker {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkers[group]
}

func (t *groupTable) heartbeat(clientID string) (protocol.Heartbeat, []Consumer) {
	body := protocol.Heartbeat{ClientID: clientID}
	t.mu.Lock()
	for group := range t.producers {
		body.Producers = append(body.Producers, protocol.ProducerData{Group: group})
	}
	consumers := slices.Collect(maps.Values(t.consumers))
	t.mu.Unlock()
	for _, consumer := range consumers {
		body.Consumers = append(body.Consumers, consumer.HeartbeatData())
	}
	return body, consumers
}

// Membership is one producer's or consumer's place in the heartbeats.
type Membership struct {
	in      *MQClientInstance
	leaving protocol.UnregisterClientRequest
	remove  func() // needs groups.mu
	once    sync.Once
}

// RegisterConsumer adds a group to the heartbeats, which go to every broker of the cached routes.
func (in *MQClientInstance) RegisterConsumer(group string, consumer Consumer) (*Membership, error) {
	t := &in.groups
	t.mu.Lock()
	defer t.mu.Unlock()
	if in.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if t.consumers[group] != nil {
		return nil, fmt.Errorf("rocketmq: this client already runs a member of group %s; give the second one a Client of its own", in.Namespace().Unwrap(group))
	}
	if t.consumers == nil {
		t.consumers = make(map[string]Consumer)
	}
	t.consumers[group] = consumer
	m := &Membership{in: in, remove: func() { delete(t.consumers, group) }}
	m.leaving = protocol.UnregisterClientRequest{ClientID: in.ClientID(), ConsumerGroup: group}
	m.Announce()
	return m, nil
}

// RegisterProducer adds a group to the heartbeats. Producers can share a group, but only one of them can have a checker.
func (in *MQClientInstance) RegisterProducer(group string, checker TransactionChecker) (*Membership, error) {
	t := &in.groups
	t.mu.Lock()
	defer t.mu.Unlock()
	if checker != nil && t.checkers[group] != nil {
		return nil, fmt.Errorf("rocketmq: this client already answers the transaction checks of group %s", in.Namespace().Unwrap(group))
	}
	if t.producers == nil {
		t.producers, t.checkers = make(map[string]int), make(map[string]TransactionChecker)
	}
	if checker != nil {
		t.checkers[group] = checker
	}
	t.producers[group]++
	m := &Membership{in: in, remove: func() {
		if checker != nil {
			delete(t.checkers, group)
		}
		if t.producers[group]--; t.producers[group] == 0 {
			delete(t.producers, group)
		}
	}}
	m.leaving = protocol.UnregisterClientRequest{ClientID: in.ClientID(), ProducerGroup: group}
	m.Announce()
	return m, nil
}

// Announce has every broker sent a heartbeat soon.
func (m *Membership) Announce() {
	for _, p := range m.in.peers.all() {
		p.beatNow.Raise()
	}
}

// Heartbeat sends every broker a heartbeat now, and returns nil if at least one took it.
// Brokers that are down are tried only if all are.
func (m *Membership) Heartbeat(ctx context.Context) error {
	peers := slices.DeleteFunc(m.in.peers.all(), func(p *peer) bool { return !p.wantsHeartbeats() })
	if up := slices.DeleteFunc(slices.Clone(peers), func(p *peer) bool { return p.down.Load() }); len(up) > 0 {
		peers = up
	}
	return m.in.tellBrokers(ctx, peers, func(p *peer) error { return p.beat(p.ctx) })
}

// Leave takes the group out of the heartbeats and tells the brokers.
func (m *Membership) Leave(ctx context.Context) {
	m.once.Do(func() {
		in := m.in
		in.groups.mu.Lock()
		m.remove()
		in.groups.mu.Unlock()
		var up []*peer
		for _, p := range in.peers.all() {
			switch {
			case in.pool.Connected(p.addr) == nil:
			case p.down.Load():
				in.spawn(func() { _ = m.unregister(p) }) // not worth waiting for
			default:
				up = append(up, p)
			}
		}
		if err := in.tellBrokers(ctx, up, m.unregister); err != nil {
			in.Log().WithError(err).Debug("no broker took the unregistration")
		}
	})
}

const (
	// memberLifetime is how long a broker keeps a member that no heartbeat names, unless its connection ends.
	memberLifetime = 2 * time.Minute
	// lateHeartbeat is how long a broker may still get to a heartbeat that has timed out.
	lateHeartbeat = 30 * time.Second
)

// unregister goes on in the background if the broker has missed it, or a late heartbeat may undo it.
// Nobody reads a member's share while that is listed.
func (m *Membership) unregister(p *peer) error {
	missed := func(err error) bool {
		if err == nil {
			return time.Since(p.beatLostAt.Load()) < lateHeartbeat
		}
		return !errors.As(err, new(*remoting.ResponseError)) || errors.Is(err, &remoting.ResponseError{Code: protocol.SystemBusy})
	}
	err := m.tryToUnregister(p)
	if began := time.Now(); missed(err) {
		m.in.spawn(func() {
			for syncx.Sleep(p.ctx, reconnectLimit) == nil && time.Since(began) < memberLifetime && m.in.pool.Connected(p.addr) != nil {
				if !missed(m.tryToUnregister(p)) {
					return
				}
			}
		})
	}
	return err
}

func (m *Membership) tryToUnregister(p *peer) error {
	return p.inTurn(p.ctx, func() error {
		t := &m.in.groups
		t.mu.Lock()
		taken := t.consumers[m.leaving.ConsumerGroup] != nil || t.producers[m.leaving.ProducerGroup] > 0
		t.mu.Unlock()
		if taken {
			return nil // Another member of this client has the group now.
		}
		_, err := m.in.Do(p.ctx, p.addr, protocol.NewRequest(protocol.ReqUnregisterClient, &m.leaving, nil))
		return err
	})
}
