package broker

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func queue(topic string, id int32) protocol.Queue {
	return protocol.Queue{Topic: topic, BrokerName: "broker-a", ID: id}
}

func TestTopicUpdates(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	edit := func(attributes string) *remoting.Command {
		request := topicRequest("orders", 2, 3, readWrite)
		request.Fields.Add("attributes", attributes)
		return request
	}
	r.expect(protocol.Success, edit("+message.type=PRIORITY,+queue.type=SimpleCQ"))
	r.expect(protocol.Success, edit("-queue.type"))
	r.refused(protocol.InvalidParameter, "BatchCQ", edit("+queue.type=BatchCQ"))
	r.refused(protocol.InvalidParameter, "colour", edit("+colour=red"))
	r.refused(protocol.InvalidParameter, "maxQueuesPerTopic", topicRequest("orders", 1025, 1, readWrite))
	r.refused(protocol.InvalidParameter, "-1", topicRequest("orders", 1, -1, readWrite))
	r.refused(protocol.InvalidParameter, "perm", topicRequest("orders", 1, 1, 8))
	r.refused(protocol.InvalidParameter, "holds ' '", topicRequest("a b", 1, 1, readWrite))
	for _, name := range []string{protocol.TemplateTopic, protocol.ScheduleTopic, "broker-a"} {
		r.refused(protocol.InvalidParameter, "system topic", topicRequest(name, 1, 1, readWrite))
		r.refused(protocol.InvalidParameter, "system topic", protocol.NewRequest(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: name}, nil))
	}

	require.NoError(t, r.broker.Close())
	r.start()
	require.Equal(t, protocol.TopicConfig{
		Name: "orders", ReadQueues: 2, WriteQueues: 3, Perm: 6, FilterType: protocol.SingleTag, Attributes: map[string]string{"message.type": "PRIORITY"},
	}, bodyOf[protocol.TopicTable](t, r.ok(protocol.ReqAllTopicConfigs, nil)).Topics["orders"])
	system := bodyOf[protocol.TopicList](t, r.ok(protocol.ReqBrokerSystemTopics, nil)).Topics
	require.Contains(t, system, protocol.TraceTopic)
	require.NotContains(t, system, "orders")
}

func TestDeletionsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	for _, topic := range []string{"gone", "kept"} {
		r.send(topic, 0, "old")
		for _, group := range []string{"g", "cleaned", "deleted"} {
			r.commit(group, topic, 0, 1)
		}
	}
	r.ok(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: "gone"})
	r.ok(protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: "cleaned", DeleteOffsets: true})
	r.ok(protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: "deleted"})
	r.broker.Crash()
	r.start()

	r.send("gone", 0, "new")
	require.Equal(t, pulled{protocol.Success, 1, "new"}, r.pull(pullHeader("gone", 0, 0)))
	require.Equal(t, []int64{-1, 1, -1, 1},
		[]int64{r.committed("g", "gone", 0), r.committed("g", "kept", 0), r.committed("cleaned", "kept", 0), r.committed("deleted", "kept", 0)})
	groups := bodyOf[protocol.GroupTable](t, r.ok(protocol.ReqAllGroupConfigs, nil)).Groups
	require.Len(t, groups, 1)
	require.EqualValues(t, 16, groups["g"].MaxRetries)
}

func TestPopRetriesGoWithTheirTopicOrGroup(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	for _, pair := range [][2]string{{"g", "gone"}, {"g", "kept"}, {"left", "kept"}} {
		r.createTopic(pair[1], 1)
		r.commit(pair[0], pair[1], 0, 0)
		r.createTopic(protocol.PopRetryV1.Topic(pair[0], pair[1]), 1)
	}
	r.ok(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: "gone"})
	r.ok(protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: "left", DeleteOffsets: true})
	require.Equal(t, []string{"%RETRY%g_kept", "kept"}, slices.Sorted(maps.Keys(r.broker.catalog.metadata.Topics())))
}

func TestShrinkingDeletesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	for id := range int32(4) {
		r.send("orders", id, "x")
		r.commit("g", "orders", id, 1)
	}
	r.commit("slow", "orders", 3, 1)
	r.createTopic("orders", 1)
	r.commit("slow", "orders", 2, 0)
	r.createTopic("orders", 4)
	r.send("orders", 3, "after")
	bounds := func(id int32) store.Bounds { return r.broker.store.Bounds(store.QueueID{Topic: "orders", ID: id}) }
	require.Equal(t, []store.Bounds{{Max: 1}, {Max: 1}, {Max: 2}}, []store.Bounds{bounds(1), bounds(2), bounds(3)})
	require.Equal(t, []int64{1, 1}, []int64{r.committed("g", "orders", 2), r.committed("g", "orders", 3)})
}

func TestCountersAreExact(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("orders", 2)
	item := protocol.BatchItem{Body: []byte("x")}
	r.sent(batchRequest(sendHeader("orders", 0), item, item, item, item))
	r.send("orders", 0, "x")
	h := pullHeader("orders", 0, 0)
	h.MaxMessages = 3
	fetched := r.ok(protocol.ReqPull, h)
	r.commit("g", "orders", 0, 1)

	figures := r.broker.Snapshot()
	require.Equal(t, Traffic{5, figures.Store.MessageBytes}, figures.In)
	require.Equal(t, map[string]Traffic{"orders": figures.In}, figures.Topics)
	require.Equal(t, map[stats.Subscription]SubscriptionFigures{
		{Group: "g", Topic: "orders"}: {Out: Traffic{3, int64(len(fetched.Body))}, Lag: 4, InFlight: 2},
	}, figures.Subscriptions)
	require.Equal(t, []uint64{2, 2}, []uint64{figures.PutLatency.Count, figures.StoreWait.Count})

	table := bodyOf[protocol.KVTable](t, r.ok(protocol.ReqBrokerRuntime, nil)).Table
	require.Equal(t, []string{"5", "3", "V5_5_0"}, []string{table["msgPutTotalTodayNow"], table["msgGetTotalTodayNow"], table["brokerVersionDesc"]})
	// Apache's exporter gives no figure at all unless it can parse each of these.
	for name := range strings.FieldsSeq(`dispatchMaxBuffer getMessageEntireTimeMax putMessageEntireTimeMax sendThreadPoolQueueCapacity
		pullThreadPoolQueueCapacity queryThreadPoolQueueSize queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills
		remainTransientStoreBufferNumbs startAcceptSendRequestTimeStamp`) {
		require.Regexp(t, `^\d+$`, table[name], name)
	}
	require.Regexp(t, `^\d+ B$`, table["remainHowManyDataToFlush"])
	require.Regexp(t, `^\[<=0ms]:\d+( \[\S+]:\d+){12}$`, table["putMessageDistributeTime"])
	statistics := func(name, key string) protocol.Statistics {
		return bodyOf[protocol.Statistics](t, r.ok(protocol.ReqStatistics, &protocol.StatisticsRequest{Name: name, Key: key}))
	}
	require.Equal(t, protocol.StatisticsWindow{Sum: 5, TPS: 5.0 / 3600, Average: 2.5}, statistics("TOPIC_PUT_NUMS", "orders").Hour)
	require.EqualValues(t, 3, statistics("GROUP_GET_NUMS", "orders@g").Day.Sum)
	r.expect(protocol.SystemError, protocol.NewRequest(protocol.ReqStatistics, &protocol.StatisticsRequest{Name: "TOPIC_PUT_NUMS", Key: "none"}, nil))

	records := r.records("orders", 0)
	first, last := records[0].StoreTime, records[4].StoreTime
	require.Equal(t, protocol.TopicOffsets{
		Queues: protocol.QueueMap[protocol.QueueRange]{queue("orders", 0): {MaxOffset: 5, LastTime: last}, queue("orders", 1): {}}, PutTPS: 5.0 / 60,
	}, bodyOf[protocol.TopicOffsets](t, r.ok(protocol.ReqTopicOffsets, &protocol.TopicRequest{Topic: "orders"})))
	require.Equal(t, protocol.QueueMap[protocol.QueueProgress]{queue("orders", 0): {MaxOffset: 5, Committed: 1, PullOffset: 5, LastTime: first}, queue("orders", 1): {}},
		bodyOf[protocol.GroupProgress](t, r.ok(protocol.ReqGroupProgress, &protocol.GroupProgressRequest{Group: "g"})).Queues)
	span := bodyOf[protocol.TimeSpans](t, r.ok(protocol.ReqTimeSpan, &protocol.TopicGroupRequest{Topic: "orders", Group: "g"})).Spans[0]
	require.Equal(t, []int64{first, last, first}, []int64{span.MinTime, span.MaxTime, span.ConsumeTime})
}

func TestWhoReadsWhat(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("orders", 1)
	r.commit("offline", "orders", 0, 0)
	online := protocol.NewRequest(protocol.ReqConsumerConnections, &protocol.GroupRequest{Group: "online"}, nil)
	r.expect(protocol.ConsumerNotOnline, online)
	r.join("c", consumerData("online", tagged("orders", "paid", 1)))

	me := []protocol.Connection{{ClientID: "c", Addr: r.conn.LocalAddr().String(), Language: "GO", Version: int32(protocol.Version)}}
	require.Equal(t, protocol.Connections{
		Connections: me, Subscriptions: map[string]protocol.Subscription{"orders": tagged("orders", "paid", 1)},
		ConsumeType: protocol.ConsumeTypePush, Model: protocol.ModelClustering, From: protocol.FromFirstOffset,
	}, bodyOf[protocol.Connections](t, r.expect(protocol.Success, online)))
	require.Equal(t, me, bodyOf[protocol.Connections](t, r.ok(protocol.ReqProducerConnections, &protocol.ProducerGroupRequest{Group: "producers"})).Connections)
	require.Equal(t, "c", bodyOf[protocol.AllProducers](t, r.ok(protocol.ReqAllProducers, nil)).Groups["producers"][0].ClientID)
	require.Equal(t, []string{"offline", "online"}, bodyOf[protocol.GroupList](t, r.ok(protocol.ReqGroupsOfTopic, &protocol.TopicRequest{Topic: "orders"})).Groups)
	require.Equal(t, []string{"orders"}, bodyOf[protocol.TopicList](t, r.ok(protocol.ReqTopicsOfGroup, &protocol.GroupNameRequest{Group: "offline"})).Topics)
}

func TestFindingMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	sent := r.send("orders", 0, "a", "KEYS", "k shared", "UNIQ_KEY", "A")
	r.send("orders", 1, "b", "KEYS", "shared A", "UNIQ_KEY", "B")
	query := func(key, index string) *remoting.Command {
		return protocol.NewRequest(protocol.ReqQueryByKey,
			&protocol.QueryByKeyRequest{Topic: "orders", Key: key, IndexType: index, MaxMessages: 64, EndTime: 1<<63 - 1}, nil)
	}
	require.Equal(t, "b a", bodiesOf(t, r.expect(protocol.Success, query("shared", ""))))
	require.Equal(t, "a", bodiesOf(t, r.expect(protocol.Success, query("A", "U"))))
	r.expect(protocol.QueryNotFound, query("none", "K"))
	r.expect(protocol.NotSupported, query("paid", "X"))
	r.send("orders", 0, "c", "TAGS", "Aa")
	r.send("orders", 0, "same hash", "TAGS", "BB")
	r.send("orders", 1, "d", "TAGS", "Aa")
	require.Equal(t, "c d", bodiesOf(t, r.expect(protocol.Success, query("Aa", "T"))))
	r.expect(protocol.QueryNotFound, protocol.NewRequest(protocol.ReqQueryByKey,
		&protocol.QueryByKeyRequest{Topic: "orders", Key: "Aa", IndexType: "T", MaxMessages: 64, EndTime: 1}, nil))
	require.Equal(t, "a", bodiesOf(t, r.ok(protocol.ReqViewMessage, &protocol.ViewMessageRequest{LogOffset: logOffsetOf(t, sent.OffsetIDs)})))
	r.refused(protocol.SystemError, "no message", protocol.NewRequest(protocol.ReqViewMessage, &protocol.ViewMessageRequest{LogOffset: -1}, nil))
}

func resetRequest(millis int64, force bool, queueID int32, offset int64) *remoting.Command {
	return protocol.NewRequest(protocol.ReqResetOffsets,
		&protocol.ResetOffsetsRequest{Topic: "orders", Group: "g", Time: millis, Force: force, QueueID: queueID, Offset: offset}, nil)
}

func rigWithBacklog(t *testing.T, settings string) *rig {
	r := newRig(t, settings)
	r.createTopic("orders", 1)
	for body := range strings.FieldsSeq("a b c") {
		r.send("orders", 0, body)
	}
	r.commit("g", "orders", 0, 2)
	return r
}

func TestResetOnTheBroker(t *testing.T) {
	t.Parallel()
	r := rigWithBacklog(t, "")
	reset := func(request *remoting.Command) int64 {
		return bodyOf[protocol.OffsetTable](t, r.expect(protocol.Success, request)).Offsets[queue("orders", 0)]
	}
	committing := func(offset int64) *protocol.PullRequest {
		h := pullHeader("orders", 0, offset)
		h.SysFlag, h.CommitOffset = h.SysFlag|protocol.PullFlagCommit, offset
		return h
	}
	waiting := r.begin(pullRequest(held(pullHeader("orders", 0, 3), time.Hour)))
	r.awaitParked(1)
	require.Zero(t, reset(resetRequest(0, true, -1, -1)))
	require.Equal(t, pulled{protocol.PullOffsetMoved, 0, ""}, pulledFrom(t, receive(t, waiting)), "a long poll hears at once")

	require.Zero(t, reset(resetRequest(-1, false, -1, -1)), "it moves forward only by force")
	require.EqualValues(t, 1, reset(resetRequest(0, false, 0, 1)))
	r.commit("g", "orders", 0, 3)
	require.Equal(t, pulled{protocol.PullOffsetMoved, 1, ""}, r.pull(committing(3)))
	require.EqualValues(t, 1, r.committed("g", "orders", 0), "commits from before the consumer knew do not undo it")

	require.EqualValues(t, 2, reset(resetRequest(0, false, 0, 2)))
	require.Equal(t, pulled{protocol.Success, 3, "c"}, r.pull(committing(2)), "a consumer that starts from it is not interrupted")
	r.refused(protocol.SystemError, "0 to 3", resetRequest(0, true, 0, 4))

	require.EqualValues(t, 3, reset(resetRequest(-1, true, -1, -1)))
	r.broker.Crash()
	r.start()
	require.EqualValues(t, 3, r.committed("g", "orders", 0))
}

func TestResetByTheConsumers(t *testing.T) {
	t.Parallel()
	for settings, model := range map[string]string{"useServerSideResetOffset=false": protocol.ModelClustering, "": protocol.ModelBroadcasting} {
		r := rigWithBacklog(t, settings)
		if model == protocol.ModelClustering {
			r.expect(protocol.ConsumerNotOnline, resetRequest(0, true, -1, -1))
		}
		data := consumerData("g")
		data.Model = model
		members := []*peer{r.dial(), r.dial()}
		members[0].join("a", data)
		members[1].join("b", data)
		r.expect(protocol.Success, resetRequest(-1, true, -1, -1))
		for _, m := range members {
			require.Equal(t, protocol.QueueMap[int64]{queue("orders", 0): 3}, bodyOf[protocol.OffsetTable](t, m.nextAsked(protocol.ReqResetClientOffsets)).Offsets)
		}
	}
}

func TestLatenciesFallIntoApachesSteps(t *testing.T) {
	t.Parallel()
	var h stats.Histogram
	h.Observe(time.Microsecond, 3)
	h.Observe(time.Minute, 1)
	h.Observe(40*time.Millisecond, 2)
	require.Equal(t, time.Minute, h.Distribution().Max)
	require.Equal(t, "[<=0ms]:3 [0~10ms]:0 [10~50ms]:2 [50~100ms]:0 [100~200ms]:0 [200~500ms]:0 [500ms~1s]:0 [1~2s]:0 [2~3s]:0 [3~4s]:0 [4~5s]:0 [5~10s]:0 [10s~]:1",
		distribution(h.Distribution()))
}

func TestAListOfTopicsIsStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	list := protocol.TopicConfigList{Topics: []protocol.TopicConfig{{Name: "good"}, {Name: "not good"}}}
	r.refused(protocol.InvalidParameter, "not good", protocol.NewRequest(protocol.ReqCreateTopics, nil, protocol.EncodeBody(list)))
	require.NotContains(t, bodyOf[protocol.TopicTable](t, r.ok(protocol.ReqAllTopicConfigs, nil)).Topics, "good")
}
