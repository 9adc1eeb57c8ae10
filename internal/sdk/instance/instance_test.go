package instance

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// start returns an instance whose regular timers never fire, so that a test passes only if it reacts by itself.
func start(t *testing.T, change func(*Config), nameServers ...*scripted.Peer) *MQClientInstance {
	t.Parallel()
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	config := Config{
		ClientID: "me", Log: logrus.NewEntry(logger), RequestTimeout: 10 * time.Second, RouteInterval: time.Hour, HeartbeatInterval: time.Hour,
		Transport: remoting.Config{SilenceTimeout: time.Hour},
		Resolve: func(context.Context) (addrs []string, _ error) {
			for _, ns := range nameServers {
				addrs = append(addrs, ns.Addr)
			}
			return addrs, nil
		},
	}
	if change != nil {
		change(&config)
	}
	in := New(config)
	t.Cleanup(func() { assert.NoError(t, in.Close(context.Background())) })
	return in
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	require.Eventually(t, done, 30*time.Second, 5*time.Millisecond)
}

func routeTo(masters ...string) scripted.Script {
	return scripted.Answer(protocol.EncodeBody(scripted.Route(2, masters...)))
}

func noTopic(*remoting.Command) *remoting.Command {
	return protocol.Refusal(protocol.TopicNotExist, "no such topic")
}

func mustRoute(t *testing.T, in *MQClientInstance, topic string) *Route {
	t.Helper()
	route, err := in.Route(t.Context(), topic)
	require.NoError(t, err)
	return route
}

type member struct {
	Consumer   // No test here plays an operator.
	group      string
	rebalances atomic.Int32
}

func (m *member) HeartbeatData() protocol.ConsumerData { return protocol.ConsumerData{Group: m.group} }
func (m *member) Rebalance()                           { m.rebalances.Inc() }

func join(t *testing.T, in *MQClientInstance, group string) (*member, *Membership) {
	m := &member{group: group}
	membership, err := in.RegisterConsumer(group, m)
	require.NoError(t, err)
	return m, membership
}

func TestAHungOrEmptyNameServerIsPassedOver(t *testing.T) {
	broker := scripted.Start(t, scripted.Accept)
	hung, empty, good := scripted.Start(t, scripted.Silent), scripted.Start(t, noTopic), scripted.Start(t, routeTo(broker.Addr))
	in := start(t, func(c *Config) { c.RequestTimeout = time.Hour }, hung, empty, good)
	in.nameServers.addrs, in.nameServers.resolvedAt = []string{hung.Addr, empty.Addr, good.Addr}, time.Now()
	require.Equal(t, broker.Addr, mustRoute(t, in, "first").Brokers[0].Master)
	require.Equal(t, good.Addr, in.nameServers.addrs[0], "the one that answered is asked first from now on")

	good.Follow(noTopic)
	_, err := in.RefreshRoute(t.Context(), "first")
	require.ErrorIs(t, err, ErrTopicNotFound)
	require.NotNil(t, in.CachedRoute("first"), "a NameServer that has just restarted must not stop the traffic")
}

func TestTheResolverIsAskedAgainWhenNoNameServerAnswers(t *testing.T) {
	busy := scripted.Start(t, func(*remoting.Command) *remoting.Command { return protocol.Refusal(protocol.GoAway, "") })
	moved := scripted.Start(t, routeTo(scripted.Start(t, scripted.Accept).Addr))
	addr := atomic.NewString(busy.Addr)
	in := start(t, func(c *Config) {
		c.Resolve = func(context.Context) ([]string, error) { return []string{addr.Load()}, nil }
	})
	_, err := in.Route(t.Context(), "t")
	require.ErrorContains(t, err, busy.Addr)
	addr.Store(moved.Addr)
	defer in.Watch("t", func() {})()
	eventually(t, func() bool { return in.CachedRoute("t") != nil && busy.Connections() == 0 })
}

func TestAWatchedTopicIsFoundWhenItAppears(t *testing.T) {
	ns := scripted.Start(t, noTopic)
	in := start(t, nil, ns)
	var changes atomic.Int32
	defer in.Watch("t", func() { changes.Inc() })()
	eventually(t, func() bool { return ns.Count(protocol.ReqRoute) > 0 })
	ns.Follow(routeTo(scripted.Start(t, scripted.Accept).Addr))
	eventually(t, func() bool { return changes.Load() == 1 })

	before := in.CachedRoute("t")
	same, err := in.RefreshRoute(t.Context(), "t")
	require.NoError(t, err)
	require.Same(t, before, same)
}

func TestAWatchedRouteGainsABrokerThatWasAwayAtTheStart(t *testing.T) {
	present, away := scripted.Start(t, scripted.Accept), scripted.Start(t, scripted.Accept)
	ns := scripted.Start(t, routeTo(present.Addr))
	in := start(t, nil, ns)
	mustRoute(t, in, "t")
	defer in.Watch("t", func() {})()
	ns.Follow(routeTo(present.Addr, away.Addr))
	eventually(t, func() bool { return len(in.CachedRoute("t").Brokers) == 2 })
}

func TestGroupsFollowABrokerThatMovesWhileItsOldAddressHangs(t *testing.T) {
	old, moved := scripted.Start(t, scripted.Accept), scripted.Start(t, scripted.Accept)
	ns := scripted.Start(t, routeTo(old.Addr))
	in := start(t, func(c *Config) { c.RequestTimeout = time.Hour }, ns)
	var members []*member
	for i := range 50 {
		mustRoute(t, in, fmt.Sprint("topic", i))
		m, _ := join(t, in, fmt.Sprint("group", i))
		members = append(members, m)
	}
	old.Follow(scripted.Silent)
	var resumed atomic.Int32
	for i := range members {
		go func() {
			for t.Context().Err() == nil {
				addr, _ := in.Master(t.Context(), protocol.Queue{Topic: fmt.Sprint("topic", i), BrokerName: "broker-a"})
				if _, err := in.CallWithin(t.Context(), addr, protocol.NewRequest(protocol.ReqPull, nil, nil), time.Hour); err == nil {
					resumed.Inc()
					return
				}
			}
		}()
	}
	eventually(t, func() bool { return old.Count(protocol.ReqPull) == 50 })
	ns.Follow(routeTo(moved.Addr))
	eventually(t, func() bool { return resumed.Load() == 50 && old.Connections() == 0 })
	eventually(t, func() bool {
		return !slices.ContainsFunc(members, func(m *member) bool { return m.rebalances.Load() == 0 })
	})
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	broker := scripted.Start(t, scripted.Silent)
	events := make(chan Event, 100)
	in := start(t, func(c *Config) {
		c.Transport.SilenceTimeout, c.RequestTimeout = 500*time.Millisecond, time.Hour
		c.OnEvent = func(e Event) { events <- e }
	}, scripted.Start(t, routeTo(broker.Addr)))
	join(t, in, "g")
	mustRoute(t, in, "t")
	e := <-events
	require.Equal(t, EventBrokerUnreachable, e.Kind)
	require.ErrorIs(t, e.Err, remoting.ErrSilentPeer)
	require.True(t, in.Unreachable(broker.Addr))

	broker.Follow(scripted.Accept)
	for e.Kind != EventBrokerRecovered {
		e = <-events
	}
	require.Equal(t, broker.Addr, e.Address)
}

func TestEveryNewConnectionGetsAHeartbeatAndADeadBrokerDelaysNothing(t *testing.T) {
	var last protocol.Heartbeat
	var mu sync.Mutex
	live := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		if request.Code == protocol.ReqHeartbeat {
			mu.Lock()
			defer mu.Unlock()
			last = protocol.Heartbeat{}
			assert.NoError(t, protocol.DecodeBody(request.Body, &last))
		}
		return scripted.Accept(request)
	})
	in := start(t, func(c *Config) { c.RequestTimeout = time.Hour }, scripted.Start(t, routeTo(scripted.Start(t, scripted.Silent).Addr, live.Addr)))
	mustRoute(t, in, "t")
	m, membership := join(t, in, "g")
	require.NoError(t, membership.Heartbeat(t.Context()))
	require.EqualValues(t, 1, m.rebalances.Load())
	_, err := in.RegisterConsumer("g", m)
	require.ErrorContains(t, err, "already runs a member of group g")

	live.HangUp()
	eventually(t, func() bool { return m.rebalances.Load() == 2 })

	sharing, err := in.RegisterProducer("p", nil)
	require.NoError(t, err)
	staying, err := in.RegisterProducer("p", nil)
	require.NoError(t, err)
	sharing.Leave(t.Context())
	membership.Leave(t.Context())
	require.Equal(t, 1, live.Count(protocol.ReqUnregisterClient), "a group that another producer shares stays")
	require.NoError(t, staying.Heartbeat(t.Context()))
	mu.Lock()
	defer mu.Unlock()
	require.Empty(t, last.Consumers)
	require.Equal(t, []protocol.ProducerData{{Group: "p"}}, last.Producers)
}

func TestGroupsThatJoinTogetherShareHeartbeats(t *testing.T) {
	const groups = 200
	var listed atomic.Int64
	broker := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		var beat protocol.Heartbeat
		if request.Code == protocol.ReqHeartbeat && assert.NoError(t, protocol.DecodeBody(request.Body, &beat)) {
			listed.Store(int64(len(beat.Consumers)))
			time.Sleep(10 * time.Millisecond) // a distant broker
		}
		return scripted.Accept(request)
	})
	in := start(t, func(c *Config) { c.RequestTimeout = time.Hour }, scripted.Start(t, routeTo(broker.Addr)))
	mustRoute(t, in, "t")
	require.Equal(t, time.Second, in.Stretch(time.Second))
	var joining sync.WaitGroup
	for i := range int64(groups) {
		_, membership := join(t, in, fmt.Sprint("g", i))
		joining.Go(func() {
			assert.NoError(t, membership.Heartbeat(t.Context()))
			assert.Greater(t, listed.Load(), i, "the broker knows of the group")
		})
	}
	joining.Wait()
	require.Less(t, broker.Count(protocol.ReqHeartbeat), groups/2)
	require.Equal(t, maxIntervals*time.Second, in.Stretch(time.Second))
}

func TestCloseStopsConsumersFirstAndConnectionsLast(t *testing.T) {
	ns := scripted.Start(t, scripted.Accept)
	in := start(t, nil, ns)
	var order []Stage
	for _, stage := range []Stage{StageProducers, StageConsumers} {
		_, err := in.OnClose(stage, func(ctx context.Context) error {
			order = append(order, stage)
			_, err := in.Do(ctx, ns.Addr, pingRequest())
			return err
		})
		require.NoError(t, err)
	}
	require.NoError(t, in.Close(t.Context()))
	require.Equal(t, []Stage{StageConsumers, StageProducers}, order)
	_, err := in.Do(t.Context(), ns.Addr, pingRequest())
	require.ErrorIs(t, err, ErrClosed)
	_, err = in.Route(t.Context(), "t")
	require.ErrorIs(t, err, ErrClosed)
}

func TestClosingAPrivatePoolIsNoFaultOfTheBroker(t *testing.T) {
	broker := scripted.Start(t, scripted.Silent)
	in := start(t, func(c *Config) { c.RequestTimeout = time.Hour }, scripted.Start(t, routeTo(broker.Addr)))
	mustRoute(t, in, "t")
	private, outcome := in.NewPrivatePool(), make(chan error)
	go func() {
		_, err := private.CallWithin(t.Context(), broker.Addr, protocol.NewRequest(protocol.ReqPop, nil, nil), time.Hour)
		outcome <- err
	}()
	eventually(t, func() bool { return broker.Count(protocol.ReqPop) == 1 })
	private.Close()
	require.Error(t, <-outcome)
	require.False(t, in.Unreachable(broker.Addr))
}

func TestRebalanceServiceTiming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs []time.Duration
		begin := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 22*time.Second)
		defer cancel()
		service := new(MQClientInstance).NewRebalanceService(20*time.Second, func(context.Context) bool {
			runs = append(runs, time.Since(begin)/time.Millisecond)
			return len(runs) > 2
		})
		time.AfterFunc(time.Second, service.Wake)
		service.Run(ctx)
		require.Equal(t, []time.Duration{0, 100, 300, 1000, 21000}, runs)
	})
}

func TestManyGroupsRebalanceMoreRarelyOnlyWhereChangesAreAnnounced(t *testing.T) {
	for proxy, want := range map[bool]time.Duration{false: 3 * time.Second, true: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			in := new(MQClientInstance)
			in.groups.consumers = map[string]Consumer{}
			for i := range 2 * groupsPerInterval {
				in.groups.consumers[fmt.Sprint("g", i)] = nil
			}
			if proxy {
				in.proxies.Store("proxy:8080", struct{}{})
			}
			var runs []time.Time
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			in.NewRebalanceService(time.Second, func(context.Context) bool {
				runs = append(runs, time.Now())
				return true
			}).Run(ctx)
			require.Equal(t, want, runs[1].Sub(runs[0]), "behind a proxy: %v", proxy)
		})
	}
}
