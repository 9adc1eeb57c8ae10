package interop

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

func TestAdminAgreesWithMQAdmin(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, v apache.Version) {
		bed, ctx := apacheBed(t, v), t.Context()
		o, adm := oursOn(t, bed), admin.New(bed.Client(t))
		topic, group, p := bed.Topic(t, 3), bed.Group(t), o.producer()
		for i := range 10 {
			o.send(p, rocketmq.Message{Topic: topic, Tag: "t", Keys: []string{fmt.Sprint("k", i%2)}, Body: []byte("body")})
		}
		var found []*rocketmq.Delivery
		bed.Eventually(t, "the index", func() bool {
			found, _ = adm.FindByKey(ctx, topic, "k1")
			return len(found) == 5
		})
		_, err := adm.ResetOffsets(ctx, group, topic, admin.AtOffset(1))
		require.NoError(t, err)

		routes, err := adm.Routes(ctx, topic)
		require.NoError(t, err)
		var theirs protocol.Route
		require.NoError(t, protocol.DecodeBody([]byte(mqadmin(t, v, bed, "topicRoute", "-t", topic)), &theirs))
		assert.Equal(t, theirs.Brokers[0].Addrs[0], routes[0].Members[0].Address)
		assert.Equal(t, admin.TopicConfig{WriteQueues: int(theirs.Queues[0].WriteQueues), ReadQueues: int(theirs.Queues[0].ReadQueues)}, routes[0].Config)

		detail, err := adm.DescribeTopic(ctx, topic)
		require.NoError(t, err)
		require.Len(t, detail.Queues, 3)
		status := mqadmin(t, v, bed, "topicStatus", "-t", topic)
		for _, q := range detail.Queues {
			assert.Regexp(t, fmt.Sprintf(`%s +%d +%d +%d `, q.Queue.Broker, q.Queue.ID, q.MinOffset, q.MaxOffset), status)
		}

		lag, err := adm.Lag(ctx, group)
		require.NoError(t, err)
		require.EqualValues(t, 7, lag.Total)
		progress := mqadmin(t, v, bed, "consumerProgress", "-g", group)
		assert.Contains(t, progress, "Diff Total: 7")
		for _, q := range lag.Queues {
			assert.Regexp(t, fmt.Sprintf(`%s +%d +%d +%d +%d `, q.Queue.Broker, q.Queue.ID, q.MaxOffset, q.Offset, q.Lag), progress)
		}

		byKey := mqadmin(t, v, bed, "queryMsgByKey", "-t", topic, "-k", "k1")
		assert.Len(t, regexp.MustCompile(`(?m)^[0-9A-F]{32} `).FindAllString(byKey, -1), len(found))
		for _, d := range found {
			assert.Regexp(t, fmt.Sprintf(`%s +%d +%d`, d.ID, d.Queue.ID, d.Offset), byKey)
		}
		d := found[4]
		operator{foreign: foreign{t: t}}.bodyFile(peer.Receipt{ID: d.ID})
		assert.Contains(t, mqadmin(t, v, bed, "queryMsgByUniqueKey", "-t", topic, "-i", d.ID), "Queue Offset:        "+strconv.FormatInt(d.Offset, 10))
		assert.Contains(t, mqadmin(t, v, bed, "queryMsgByOffset", "-t", topic, "-b", d.Queue.Broker, "-i", strconv.Itoa(d.Queue.ID), "-o", strconv.FormatInt(d.Offset, 10)), d.OffsetID())
	})
}

func TestAdminLooksAfterForeignConsumers(t *testing.T) {
	eachClient(t, onApache, func(t *testing.T, f foreign) {
		adm, ctx := admin.New(f.bed.Client(t)), t.Context()
		topic, group := f.bed.Topic(t, 1), f.bed.Group(t)
		f.send(messagesOf(topic, "a", "b", "c")...)
		c := f.consumer(peer.ConsumerConfig{Topic: topic, Group: group})
		f.await(c, 3)
		f.bed.Eventually(t, "the commit", func() bool { return f.bed.Committed(t, group, topic) == 3 })

		members, err := adm.Members(ctx, group)
		require.NoError(t, err)
		require.Len(t, members.Connections, 1)
		id := members.Connections[0].ClientID
		var info admin.RunningInfo
		// rocketmq-client-go cannot encode its rates while it has only one sample of them.
		f.bed.Await(func() bool {
			info, err = adm.RunningInfo(ctx, group, id)
			return err == nil
		})
		require.NoError(t, err)
		assert.Contains(t, info.Subscriptions, admin.Subscription{Topic: topic, Expression: "*"})
		assert.True(t, slices.ContainsFunc(info.Queues, func(q admin.HeldQueue) bool { return q.Queue.Topic == topic && q.Offset == 3 }), info.Queues)
		assert.Regexp(t, "goroutine|TID", info.Stacks)
		findings, err := adm.DiagnoseGroup(ctx, group)
		require.NoError(t, err)
		assert.False(t, slices.ContainsFunc(findings, func(found admin.Finding) bool { return found.Serious || f.isJava() }), findings)

		first, err := adm.FindByOffset(ctx, rocketmq.Queue{Topic: topic, Broker: info.Queues[0].Queue.Broker}, 0)
		require.NoError(t, err)
		result, err := adm.ConsumeDirectly(ctx, group, id, first)
		require.NoError(t, err)
		assert.True(t, result.OK)

		_, err = adm.ResetOffsets(ctx, group, topic, admin.AtOffset(2))
		require.NoError(t, err)
		f.send(messagesOf(topic, "d")...)
		f.bed.Eventually(t, "c to be repeated", func() bool { return slices.Contains(bodiesOf(c.Deliveries()[4:]), "c") })
		assert.NotContains(t, bodiesOf(c.Deliveries()[4:]), "b")
	})
}

func TestAdminRedrivesToForeignConsumers(t *testing.T) {
	eachClient(t, onApache, func(t *testing.T, f foreign) {
		adm, topic, group := admin.New(f.bed.Client(t)), f.bed.Topic(t, 1), f.bed.Group(t)
		c := f.consumer(peer.ConsumerConfig{Topic: topic, Group: group, Failures: 2, MaxRetries: 1})
		f.send(messagesOf(topic, "dies")...)
		var letter *rocketmq.Delivery
		f.bed.Eventually(t, "the dead letter", func() bool {
			for letter = range adm.DeadLetters(t.Context(), group, time.Time{}, time.Time{}) {
				break
			}
			return letter != nil
		})
		assert.Equal(t, topic, letter.Topic)
		_, err := adm.Redrive(t.Context(), group, letter)
		require.NoError(t, err)
		assert.Equal(t, []string{"dies", "dies", "dies"}, bodiesOf(f.await(c, 3)))
	})
}

// manageAccess needs a cluster with access control, from asAdministrator.
func manageAccess(t *testing.T, bed *testbed.Bed) {
	adm, ctx := admin.New(bed.Client(t)), t.Context()
	user := admin.User{Name: "newcomer"}
	err := adm.PutUser(ctx, user, "first-secret")
	if bed.Kind == testbed.Apache4 {
		require.ErrorIs(t, err, rocketmq.ErrUnsupported)
		return
	}
	require.NoError(t, err)
	require.NoError(t, adm.PutUser(ctx, user, "second-secret"))
	rules := []admin.Rule{
		{User: user.Name, Resource: "Topic:closed", Actions: []string{"Pub", "Sub"}, Deny: true},
		{User: user.Name, Resource: "Topic:unlisted", Actions: []string{"Pub"}, SourceIPs: []string{"127.0.0.0/8"}},
	}
	for _, rule := range rules {
		require.NoError(t, adm.PutRule(ctx, rule))
	}
	users, err := adm.Users(ctx)
	require.NoError(t, err)
	assert.Subset(t, users, []admin.User{user, {Name: "administrator", Admin: true}})
	listed, err := adm.Rules(ctx)
	require.NoError(t, err)
	assert.Subset(t, listed, rules)

	send := func(topic string) error { return trySend(t, withKeys(bed, user.Name, "second-secret"), topic) }
	require.NoError(t, send("unlisted"))
	require.ErrorIs(t, send("closed"), rocketmq.ErrPermissionDenied)
	require.NoError(t, adm.DeleteRule(ctx, user.Name, "Topic:unlisted"))
	require.ErrorIs(t, send("unlisted"), rocketmq.ErrPermissionDenied)
	require.NoError(t, adm.DeleteUser(ctx, user.Name))
	users, err = adm.Users(ctx)
	require.NoError(t, err)
	assert.NotContains(t, users, user)
}

// 5.x can page these listings at 2,000 entries.
func TestLongAdminListsALargeApacheCluster(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		const size = 2300
		bed := bedOf(startApache(t, apache.Config{Version: v}))
		master := bed.Masters(t)[0]
		for i := range size {
			name := fmt.Sprint("n", i)
			_, topicErr := bed.Call(t, master, protocol.NewRequest(protocol.ReqCreateTopic,
				&protocol.CreateTopicRequest{Topic: name, DefaultTopic: protocol.TemplateTopic, ReadQueues: 1, WriteQueues: 1, Perm: 6, FilterType: protocol.SingleTag}, nil))
			_, groupErr := bed.Call(t, master, protocol.NewRequest(protocol.ReqCreateGroup, nil, protocol.EncodeBody(protocol.NewGroupConfig(name))))
			require.NoError(t, errors.Join(topicErr, groupErr))
		}
		adm, start := admin.New(bed.Client(t)), time.Now()
		topics, topicsErr := adm.Topics(t.Context())
		groups, groupsErr := adm.Groups(t.Context())
		require.NoError(t, errors.Join(topicsErr, groupsErr))
		t.Log("both listings took", time.Since(start))
		assert.Len(t, slices.DeleteFunc(topics, func(t admin.Topic) bool { return t.System }), size)
		assert.GreaterOrEqual(t, len(groups), size)
	})
}
