package interop

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// proxied is a cluster whose topics are made directly, and whose clients go through a proxy's remoting port.
type proxied struct {
	direct, proxy *testbed.Bed
}

func (p proxied) topic(t *testing.T, messageType string) string {
	return p.direct.Topic(t, 2, "message.type="+messageType)
}

func TestAProxysRemotingPort(t *testing.T) {
	t.Parallel()
	bed := apacheBed(t, apache.V5)
	proxied{bed, testbed.At(sharedProxy(t, bed).Addr, testbed.Apache5)}.checkRules(t)
}

func TestLongTheRemotingPortOfTwoProxiesBehindNAT(t *testing.T) {
	testbed.Long(t)
	cluster := startApache(t, apache.Config{Version: apache.V5, Masters: 2, Proxies: 2, BrokerSettings: apache.Settings{
		"enableShutdownGracefully": "true", "shutdownWaitTimeSeconds": "3", // For that long it answers GO_AWAY.
	}, ProxySettings: apache.Settings{
		"remotingAccessAddr": "127.0.0.2", // Nothing listens there.
		// These are Apache's defaults, with which a proxy is slow to learn of a topic.
		"topicRouteServiceCacheRefreshSeconds": "20",
	}})
	p := proxied{bedOf(cluster), testbed.At(cluster.Proxies[0].Addr, testbed.Apache5)}
	t.Run("rules", func(t *testing.T) {
		p.checkRules(t)
		t.Run("wrong ports", func(t *testing.T) {
			require.ErrorContains(t, testbed.At(cluster.Proxies[0].GRPCAddr, testbed.Apache5).Client(t).Ping(t.Context()), "rmqgrpc.NewClient")
			require.ErrorContains(t, testbed.At(cluster.Masters[0].Addr, testbed.Apache5).Client(t).Ping(t.Context()), "is a broker")
		})
	})
	t.Run("a stopping proxy fails no send", func(t *testing.T) {
		topic := p.topic(t, "NORMAL")
		both := testbed.At(cluster.Proxies[0].Addr+";"+cluster.Proxies[1].Addr, testbed.Apache5)
		var using atomic.Value
		load := startLoad(oursOn(t, both, rocketmq.WithHooks(rocketmq.Hooks{
			AfterSend: func(_ context.Context, _ *rocketmq.SendInfo, outcome rocketmq.SendOutcome) {
				using.Store(outcome.Address)
			},
		})), topic)
		load.next(t, 20)
		stopping := cluster.Proxies[slices.IndexFunc(cluster.Proxies, func(s *apache.Server) bool { return s.Addr == using.Load() })]
		require.NoError(t, stopping.Signal(syscall.SIGTERM))
		both.Eventually(t, "sends through the other proxy", func() bool { return using.Load() != stopping.Addr })
		load.next(t, 20)
		load.stop(t)
	})
	t.Run("a stopping broker fails no send, and is told from the live one", func(t *testing.T) {
		topic := p.topic(t, "NORMAL")
		sender := oursOn(t, testbed.At(cluster.Proxies[0].Addr+";"+cluster.Proxies[1].Addr, testbed.Apache5)).producer()
		_, err := sender.Send(t.Context(), keyedMessage(topic, 0))
		require.NoError(t, err)
		load := startLoad(oursOn(t, p.direct), topic)
		load.next(t, 20)
		require.NoError(t, cluster.Masters[0].Signal(syscall.SIGTERM))
		<-cluster.Masters[0].Exited()
		load.stop(t)
		for range 8 {
			result, err := sender.Send(t.Context(), &rocketmq.Message{Topic: topic, Body: []byte("x")})
			require.NoError(t, err)
			require.Equal(t, "broker-b", result.Queue.Broker)
		}
	})
}

func (p proxied) checkRules(t *testing.T) {
	for name, rule := range map[string]func(*testing.T){
		"keys": p.keysPassWhereTheyCan, "types": p.aRefusalNamesTheType, "retry": p.aFirstRetryIsOnTime, "no retry queues": p.aGroupWithoutRetryQueuesLosesNothing,
		"commit": p.aCommitComesByCheckBack, "unsupported": p.whatItLacksIsNamed, "timers and readers": p.timersAndOtherReadersWork, "cause": p.aDeadLetterHasItsCause,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rule(t)
		})
	}
}

func (p proxied) keysPassWhereTheyCan(t *testing.T) {
	o := oursOn(t, p.proxy)
	require.NoError(t, o.Ping(t.Context()))
	for _, messageType := range []string{"NORMAL", "FIFO"} {
		topic, sender := p.topic(t, messageType), o.producer()
		message := func(n int) *rocketmq.Message {
			return &rocketmq.Message{Topic: topic, ShardingKey: "k", Body: []byte(strconv.Itoa(n))}
		}
		require.NoError(t, sender.SendOneway(t.Context(), message(0)), messageType)
		o.send(sender, *message(1))
		_, err := o.producer().SendBatch(t.Context(), []*rocketmq.Message{message(2), message(3)})
		require.NoError(t, err, messageType)
		got := o.await(o.join(p.direct.Group(t), topic, nil, consumer.WithOrderedByKey()), 4)
		require.Equal(t, []string{"0", "1", "2", "3"}, mapped(got, bodyOf), messageType)
		require.Equal(t, []string{"k"}, slices.Compact(mapped(got, func(d *rocketmq.Delivery) string { return d.ShardingKey })), messageType)
	}
}

func (p proxied) aRefusalNamesTheType(t *testing.T) {
	sender := oursOn(t, p.proxy).producer()
	_, err := sender.Send(t.Context(), &rocketmq.Message{Topic: p.topic(t, "NORMAL"), Body: []byte("x"), Delay: time.Second})
	require.ErrorContains(t, err, "whose type is NORMAL; use a topic with the attribute message.type=DELAY")
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}

// The proxy would not list a retry topic for 20 s after it has first missed it.
func (p proxied) aFirstRetryIsOnTime(t *testing.T) {
	o, topic := oursOn(t, p.proxy), p.topic(t, "NORMAL")
	m := o.join(p.direct.Group(t), topic, func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return consumer.RetryAfter(time.Second, nil)
		}
		return nil
	})
	masters := len(p.direct.Masters(t))
	impatient := *p.proxy
	impatient.Patience = 10 * time.Second
	impatient.Eventually(t, "the retry queues, before any retry", func() bool { return len(m.Status().Queues) == 3*masters })
	sender := o.producer()
	for range 2 * masters {
		o.send(sender, rocketmq.Message{Topic: topic, Body: []byte("x")})
	}
	for _, d := range o.await(m, 4*masters) {
		assert.Equal(t, d.Attempt == 2, protocol.IsRetryTopic(d.Queue.Topic))
	}
}

func (p proxied) aGroupWithoutRetryQueuesLosesNothing(t *testing.T) {
	o, topic, config := oursOn(t, p.proxy), p.topic(t, "NORMAL"), protocol.NewGroupConfig(testbed.Name(t))
	config.RetryQueues = 0
	for _, master := range p.direct.Masters(t) {
		_, err := p.direct.Call(t, master, protocol.NewRequest(protocol.ReqCreateGroup, nil, protocol.EncodeBody(config)))
		require.NoError(t, err)
	}
	o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte("x")})
	o.await(o.join(config.Name, topic, func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return consumer.RetryAfter(time.Second, errors.New("once"))
		}
		return nil
	}), 2)
}

func (p proxied) aDeadLetterHasItsCause(t *testing.T) {
	o, topic, group := oursOn(t, p.proxy), p.topic(t, "NORMAL"), p.direct.Group(t)
	o.join(group, topic, func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return consumer.RetryAfter(time.Second, nil)
		}
		return consumer.DeadLetter(errors.New("no stock"))
	})
	o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte("x")})
	adm := admin.New(p.direct.Client(t))
	var letter *admin.Letter
	p.direct.Eventually(t, "a dead letter", func() bool {
		for letter = range adm.Letters(t.Context(), group, admin.LetterFilter{}) {
			break
		}
		return letter != nil
	})
	assert.Equal(t, []any{"no stock", 2, topic, "x"}, []any{letter.Cause, letter.Attempts, letter.Topic, string(letter.Body)})
}

func (p proxied) aCommitComesByCheckBack(t *testing.T) {
	o, topic := oursOn(t, p.proxy), p.topic(t, "TRANSACTION")
	sender, err := producer.NewTransactional(o.Client, testbed.Name(t), []string{topic}, func(context.Context, *rocketmq.Delivery) (producer.State, error) {
		return producer.Commit, nil
	})
	require.NoError(t, err)
	o.run(new(member), sender.Run)
	result, err := sender.Send(t.Context(), &rocketmq.Message{Topic: topic, Body: []byte("x")}, func(context.Context, producer.Result) (producer.State, error) {
		return producer.Commit, nil
	})
	require.NoError(t, err)
	require.Equal(t, producer.Commit, result.State)
	require.False(t, result.Settled)
	require.Equal(t, result.ID, o.await(o.join(p.direct.Group(t), topic, nil), 1)[0].ID)
}

func (p proxied) whatItLacksIsNamed(t *testing.T) {
	ctx, topic := p.proxy.Context(t), p.topic(t, "NORMAL")
	lacks := func(instead string, call func(ours) error) {
		t.Helper()
		err := call(oursOn(t, p.proxy))
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
		require.ErrorContains(t, err, instead)
	}
	lacks("a push consumer", func(o ours) error {
		pop, err := consumer.NewPop(o.Client, p.direct.Group(t))
		require.NoError(t, err)
		_, err = pop.Receive(ctx, topic, rocketmq.All(), 1)
		return err
	})
	lacks("a topic of your own", func(o ours) error {
		_, err := o.producer().Request(ctx, &rocketmq.Message{Topic: topic, Body: []byte("x")})
		return err
	})
	lacks("the NameServers' address", func(o ours) error { return admin.New(o.Client).CreateTopic(ctx, "t", admin.TopicConfig{}) })
	lacks("the NameServers' address", func(o ours) error { return admin.New(o.Client).DeleteTopic(ctx, topic) })
	lacks("the NameServers' address", func(o ours) error {
		_, err := admin.New(o.Client).Topics(ctx)
		return err
	})
}

func (p proxied) timersAndOtherReadersWork(t *testing.T) {
	o, topic := oursOn(t, p.proxy), p.topic(t, "DELAY")
	sender := o.producer(producer.WithCompression(producer.Zstd, 1))
	recalled := o.send(sender, rocketmq.Message{Topic: topic, Body: []byte("recalled"), Delay: time.Hour})
	require.NoError(t, sender.Recall(t.Context(), recalled.RecallHandle))
	body := strings.Repeat("due", 1000)
	o.send(sender, rocketmq.Message{Topic: topic, Body: []byte(body), DelayLevel: 1})
	for _, m := range []*member{o.joinPolling(p.direct.Group(t), topic), o.join(p.direct.Group(t), topic, nil, consumer.WithBroadcast())} {
		require.Equal(t, []string{body}, mapped(o.await(m, 1), bodyOf))
	}
}

func TestRmqSendsAndConsumesThroughAProxysRemotingPort(t *testing.T) {
	t.Parallel()
	bed := apacheBed(t, apache.V5)
	topic, program, proxy := bed.Topic(t, 1), rmqProgram(t), sharedProxy(t, bed)
	run := func(args ...string) string {
		out, err := exec.CommandContext(bed.Context(t), program, append(args, "-n", proxy.Addr)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	run("send", topic, "first", "--sharding-key", "k")
	assert.Equal(t, "first\n", run("consume", topic, "--from", "first", "--count", "1"))
	assert.Equal(t, "first\n", run("consume", topic, "--from", "first", "--count", "1", "--group", bed.Group(t)))
}

func TestLongApachesProxyInFrontOfTheBundledBroker(t *testing.T) {
	testbed.Long(t)
	bed := testbed.StartBundled(t)
	bed.GRPC = startApache(t, apache.Config{Version: apache.V5, Join: bed.NameServer, NoBrokers: true, Proxies: 1}).Proxies[0].GRPCAddr
	topic, client, ctx := bed.Topic(t, 1, "message.type=NORMAL"), bed.GRPCClient(t), bed.Context(t)
	sender, err := producer.New(client, producer.WithTimeout(bed.Patience), producer.WithAttemptTimeout(bed.Patience))
	require.NoError(t, err)
	_, err = sender.Send(ctx, &rocketmq.Message{Topic: topic, Body: []byte("x")})
	require.NoError(t, err)
	group := bed.Group(t)
	pop, err := consumer.NewPop(client, group)
	require.NoError(t, err)
	got, err := pop.Receive(ctx, topic, rocketmq.All(), 1)
	require.NoError(t, err)
	require.NoError(t, pop.Extend(ctx, got[0], time.Minute))
	require.NoError(t, pop.Ack(ctx, got...))
	lag, err := admin.New(bed.Client(t)).Lag(ctx, group)
	require.NoError(t, err)
	require.Zero(t, lag.Total)
}
