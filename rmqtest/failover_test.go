package rmqtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// startGroup has an election timeout that a busy machine does not reach. A crash is noticed sooner anyway.
func startGroup(t *testing.T, options ...rmqtest.Option) *rmqtest.Cluster {
	return rmqtest.Start(t, append([]rmqtest.Option{
		rmqtest.WithReplicas(3), rmqtest.WithTopic("orders", 1), rmqtest.WithSetting("dLegerElectionTimeout", "1500"),
	}, options...)...)
}

func followerOf(cluster *rmqtest.Cluster) *rmqtest.Server {
	if first := cluster.Broker(0); first.Addr() != cluster.Leader().Addr() {
		return first
	}
	return cluster.Broker(1)
}

// ask sends a request to one replica, whatever the routes say.
func ask(t *testing.T, cluster *rmqtest.Cluster, to *rmqtest.Server, code int32, header protocol.Header, body []byte) (*remoting.Command, error) {
	response, err := convert.Instance(cluster.Client()).Call(t.Context(), to.Addr(), protocol.NewRequest(code, header, body))
	if err != nil {
		return nil, err
	}
	return response, protocol.ResponseErr(response, to.Addr())
}

// locks asks for the one queue of "orders" in the name of a client.
func locks(t *testing.T, cluster *rmqtest.Cluster, on *rmqtest.Server, client string) bool {
	response, err := ask(t, cluster, on, protocol.ReqLockQueues, nil, protocol.EncodeBody(protocol.LockQueues{
		Group: "billing", ClientID: client, Queues: []protocol.Queue{{Topic: "orders", BrokerName: "broker-a"}},
	}))
	var granted protocol.LockedQueues
	return err == nil && protocol.DecodeBody(response.Body, &granted) == nil && len(granted.Queues) == 1
}

func TestTopicsGroupsAndOffsetsFollowAFailover(t *testing.T) {
	t.Parallel()
	cluster, ctx := startGroup(t), t.Context()
	queue := rocketmq.Queue{Topic: "orders", Broker: "broker-a"}
	cluster.Seed("orders", "a", "b", "c")
	cluster.CreateTopic("late", 3)
	require.NoError(t, admin.New(cluster.Client()).CreateGroup(ctx, "billing", admin.GroupConfig{MaxRetries: 5}))
	require.NoError(t, consumer.NewBrokerOffsetStore(cluster.Client()).Save(ctx, "billing", map[rocketmq.Queue]int64{queue: 2}))

	cluster.Leader().Crash()
	client := cluster.Client()
	topic, err := admin.New(client).DescribeTopic(ctx, "late")
	require.NoError(t, err)
	assert.Len(t, topic.Queues, 3)
	response, err := ask(t, cluster, cluster.Leader(), protocol.ReqGroupConfig, &protocol.GroupNameRequest{Group: "billing"}, nil)
	require.NoError(t, err)
	assert.Contains(t, string(response.Body), `"retryMaxTimes":5`)
	offset, _, err := consumer.NewBrokerOffsetStore(client).Load(ctx, "billing", queue)
	require.NoError(t, err)
	assert.EqualValues(t, 2, offset)
}

func TestTimersAndTransactionsFollowAFailover(t *testing.T) {
	t.Parallel()
	cluster := startGroup(t, rmqtest.WithSetting("transactionTimeOut", "3600000"))
	cluster.SeedMessages(&rocketmq.Message{Topic: "orders", Body: []byte("delayed"), Delay: time.Hour})
	tx, err := producer.NewTransactional(cluster.Client(), "shop", []string{"orders"},
		func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Commit, nil })
	require.NoError(t, err)
	stopped := make(chan error)
	go func() { stopped <- tx.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-stopped) })
	_, err = tx.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("in doubt")},
		func(context.Context, producer.Result) (producer.State, error) { return producer.Unknown, nil })
	require.NoError(t, err)

	first := cluster.Leader()
	joined := cluster.On(rmqtest.Heartbeat).Count()
	first.Crash()
	joined.Wait(1)
	require.Empty(t, cluster.Messages("orders"))
	cluster.AdvanceUntil(time.Minute, func() bool { return len(cluster.Messages("orders")) >= 2 })

	first.Restart()
	cluster.Leader().Crash()
	cluster.Advance(2 * time.Hour)
	cluster.Seed("orders", "last")
	assert.ElementsMatch(t, []string{"delayed", "in doubt", "last"}, bodies(cluster.Messages("orders")))
}

func TestPopLeasesFollowAFailover(t *testing.T) {
	t.Parallel()
	cluster := startGroup(t)
	cluster.Seed("orders", "acknowledged before", "acknowledged after", "abandoned")
	pop, err := consumer.NewPop(cluster.Client(), "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithInvisibleTime(time.Hour))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	got, err := pop.Receive(ctx, "orders", rocketmq.All(), 3)
	require.NoError(t, err)
	require.Len(t, got, 3)
	require.NoError(t, pop.Ack(ctx, got[0]))

	cluster.Leader().Crash()
	require.Eventually(t, func() bool { return pop.Ack(ctx, got[1]) == nil }, time.Minute, 10*time.Millisecond)
	cluster.Advance(time.Hour + time.Second)
	again, err := pop.Receive(ctx, "orders", rocketmq.All(), 3)
	require.NoError(t, err)
	require.Equal(t, []string{"abandoned"}, bodies(again))
	assert.Equal(t, 2, again[0].Attempt)
}

func TestACutOffLeaderDoesNotConfirmAnUnknownReceipt(t *testing.T) {
	t.Parallel()
	cluster := startGroup(t)
	leader := cluster.Leader()
	ack := func() error {
		_, err := ask(t, cluster, leader, protocol.ReqAck, &protocol.AckRequest{Group: "billing", Topic: "orders", Receipt: "0 1 60000 0 0 broker-a 0 0"}, nil)
		return err
	}
	require.NoError(t, ack())
	leader.Isolate()
	require.Error(t, ack())
}

func TestAResendAcrossAFailoverIsStoredOnce(t *testing.T) {
	t.Parallel()
	cluster := startGroup(t)
	sender, err := producer.New(cluster.Client(), producer.WithIdempotence(), producer.WithRetries(100),
		producer.WithTimeout(2*time.Minute), producer.WithAttemptTimeout(time.Minute))
	require.NoError(t, err)
	leader := cluster.Leader()
	leader.On(rmqtest.Send).DropReply()
	sent := make(chan error)
	go func() {
		_, err := sender.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("once")})
		sent <- err
	}()
	cluster.WaitForMessages("orders", 1)
	leader.Crash()
	require.NoError(t, <-sent)
	assert.Equal(t, []string{"once"}, bodies(cluster.Messages("orders")))
}

func TestFollowersServeReadsAndRefuseWrites(t *testing.T) {
	t.Parallel()
	cluster := startGroup(t)
	require.NoError(t, admin.New(cluster.Client()).CreateGroup(t.Context(), "billing", admin.GroupConfig{}))
	cluster.Seed("orders", "a", "b")
	pull := func(from *rmqtest.Server, offset int64) (*remoting.Command, error) {
		return ask(t, cluster, from, protocol.ReqPull, &protocol.PullRequest{
			Group: "billing", Topic: "orders", Offset: offset, MaxMessages: 10, SysFlag: protocol.PullFlagExpression, Expression: "*",
		}, nil)
	}
	leader, follower := cluster.Leader(), followerOf(cluster)
	require.Eventually(t, func() bool { _, err := pull(follower, 1); return err == nil }, time.Minute, 5*time.Millisecond)
	_, err := ask(t, cluster, follower, protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: "billing", Topic: "orders", Offset: 1}, nil)
	require.ErrorContains(t, err, "not the master")

	follower.Isolate()
	cluster.Seed("orders", "c", "d")
	response, _ := pull(follower, 4)
	require.NotNil(t, response)
	assert.Equal(t, protocol.PullNotFound, response.Code, "a consumer that is ahead of a follower must not be moved back")
	assert.Equal(t, "4", response.Fields.Get("nextBeginOffset"))

	stats, err := admin.New(cluster.Client()).BrokerStats(t.Context())
	require.NoError(t, err)
	require.Len(t, stats, 3)
	for _, s := range stats {
		switch s.Broker.Address {
		case leader.Addr():
			assert.Equal(t, []any{0, "leader", int64(0)}, []any{s.Broker.ID, s.Replication.Role, s.Replication.Lag})
		case follower.Addr():
			assert.Equal(t, "follower", s.Replication.Role)
			assert.Positive(t, s.Replication.Lag)
		}
	}
}

func TestACutOffLeaderConfirmsAndKeepsNothing(t *testing.T) {
	t.Parallel()
	cluster := startGroup(t, rmqtest.WithSetting("dLegerElectionTimeout", "500"))
	cluster.Seed("orders", "a", "b", "c")
	queue := rocketmq.Queue{Topic: "orders", Broker: "broker-a"}
	commit := func(to *rmqtest.Server, offset int64) error {
		_, err := ask(t, cluster, to, protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: "billing", Topic: "orders", Offset: offset}, nil)
		return err
	}
	old := cluster.Leader()
	require.NoError(t, commit(old, 1))
	require.True(t, locks(t, cluster, old, "first"))

	old.Isolate()
	require.Error(t, commit(old, 3))
	require.NoError(t, commit(cluster.Leader(), 2))
	old.Rejoin()
	for cluster.Leader().Addr() != old.Addr() {
		leader := cluster.Leader()
		leader.Crash()
		leader.Restart()
	}
	offset, _, err := consumer.NewBrokerOffsetStore(cluster.Client()).Load(t.Context(), "billing", queue)
	require.NoError(t, err)
	assert.EqualValues(t, 2, offset)
	assert.False(t, locks(t, cluster, old, "second"), "the lock was confirmed, so every leader keeps it")
}
