package broker

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// guardedRig has an admin, "root". "shop" and "nosy" may use every group and topic, except that "nosy" may not use
// the topic "secret". "auditor" may read the dead letters of the group "g", and "worker" only "secret" as that group.
func guardedRig(t *testing.T, edits ...func(*rig)) (*rig, *clock.Adjustable) {
	const all = acl.Pub | acl.Sub
	policy, err := acl.New(
		acl.Account{AccessKey: "root", SecretKey: "secret", Admin: true},
		acl.Account{AccessKey: "shop", SecretKey: "secret", DefaultTopic: all, DefaultGroup: acl.Sub},
		acl.Account{AccessKey: "nosy", SecretKey: "secret", DefaultTopic: all, DefaultGroup: acl.Sub, Topics: map[string]acl.Right{"secret": acl.Deny, "ns%secret": acl.Deny}},
		acl.Account{AccessKey: "worker", SecretKey: "secret", Topics: map[string]acl.Right{"secret": acl.Sub}, Groups: map[string]acl.Right{"g": acl.Sub}},
		acl.Account{AccessKey: "auditor", SecretKey: "secret", DefaultGroup: acl.Sub, Topics: map[string]acl.Right{"%DLQ%g": acl.Sub}})
	require.NoError(t, err)
	testClock := new(clock.Adjustable)
	return newRig(t, "aclEnable=true", append(edits, func(r *rig) { r.env.ACL, r.env.Clock = policy, testClock })...), testClock
}

func as(account string, request *remoting.Command) *remoting.Command {
	request = request.Clone()
	protocol.Sign(request, account, "secret", "")
	return request
}

func viewRequest(logOffset int64) *remoting.Command {
	return protocol.NewRequest(protocol.ReqViewMessage, &protocol.ViewMessageRequest{LogOffset: logOffset}, nil)
}

func endRequest(logOffset int64, outcome int32) *remoting.Command {
	return protocol.NewRequest(protocol.ReqEndTransaction, &protocol.EndTransactionRequest{ProducerGroup: "producers", LogOffset: logOffset, Outcome: outcome}, nil)
}

func sendBackRequest(group string, logOffset int64, level int32) *remoting.Command {
	return protocol.NewRequest(protocol.ReqSendBack, sendBackHeader(group, logOffset, level, 16), nil)
}

func popAll(group, topic string) *remoting.Command {
	return protocol.NewRequest(protocol.ReqPop, &protocol.PopRequest{
		Group: group, Topic: topic, QueueID: protocol.AllQueues, MaxMessages: 32, InvisibleMillis: 60_000, InitMode: protocol.PopFromMin,
	}, nil)
}

// sendAs returns the message's log offset.
func (r *rig) sendAs(account string, request *remoting.Command) int64 {
	r.t.Helper()
	return logOffsetOf(r.t, r.sent(as(account, request)).OffsetIDs)
}

// firstOf waits for the first message of a topic.
func (r *rig) firstOf(topic string) protocol.Record {
	r.t.Helper()
	eventually(r.t, func() bool { return len(r.broker.store.Queues(topic)) > 0 })
	return recordsOf(r.t, r.expect(protocol.Success, as("root", pullRequest(pullHeader(topic, 0, 0)))))[0]
}

// waysToRead lists every request that could return a stored message with the key "k" and the tag "t", or copy it.
func waysToRead(record protocol.Record) map[string]*remoting.Command {
	topic := string(record.Topic)
	search := func(index, key string) *remoting.Command {
		return protocol.NewRequest(protocol.ReqQueryByKey, &protocol.QueryByKeyRequest{Topic: topic, Key: key, IndexType: index, MaxMessages: 8}, nil)
	}
	return map[string]*remoting.Command{
		"pull": pullRequest(pullHeader(topic, 0, 0)), "pop": popAll("another", topic), "view": viewRequest(record.LogOffset),
		"key": search("K", "k"), "tag": search("T", "t"), "id": search("U", propertyOf(record, protocol.PropUniqueKey)),
		"send back": sendBackRequest("another", record.LogOffset, -1),
	}
}

func (r *rig) requireReaders(record protocol.Record, allowed, refused string) {
	r.t.Helper()
	for way, request := range waysToRead(record) {
		response := receive(r.t, r.begin(as(refused, request)))
		require.NotEqual(r.t, protocol.Success, response.Code, "%s of %s", way, record.Topic)
		require.Empty(r.t, response.Body)
		response = receive(r.t, r.begin(as(allowed, request)))
		require.Equal(r.t, protocol.Success, response.Code, "%s of %s: %s", way, record.Topic, response.Remark)
	}
}

func labelled(topic, body string, properties ...string) *remoting.Command {
	return sendRequest(topic, 0, body, append(properties, protocol.PropKeys, "k", protocol.PropTag, "t")...)
}

func TestOnlyAnAdminSeesAMessageThatWasNotDelivered(t *testing.T) {
	t.Parallel()
	r, testClock := guardedRig(t)
	half := func(body string) int64 {
		return r.sendAs("shop", labelled("orders", body, protocol.PropHalfMessage, "true", protocol.PropProducerGroup, "producers", protocol.PropUniqueKey, "same"))
	}
	timed := func(body string) *remoting.Command { return labelled("orders", body, protocol.PropTimerDelaySec, "60") }
	recalled := r.sent(as("shop", timed("recalled")))
	hidden := map[string]int64{
		"open": half("open"), "rolled back": half("rolled back"), "committed": half("committed"),
		"due": r.sendAs("shop", timed("due")), "recalled": logOffsetOf(t, recalled.OffsetIDs),
	}
	r.expect(protocol.Success, as("shop", endRequest(hidden["rolled back"], protocol.SysFlagRollback)))
	r.expect(protocol.Success, as("shop", protocol.NewRequest(protocol.ReqRecall, &protocol.RecallRequest{Topic: "orders", Handle: string(recalled.RecallHandle)}, nil)))
	requireHidden := func() {
		for body, logOffset := range hidden {
			r.refused(protocol.NoPermission, "has not been delivered", as("shop", viewRequest(logOffset)))
			r.refused(protocol.NoPermission, "has not been delivered", as("shop", sendBackRequest("g", logOffset, -1)))
			require.Equal(t, body, bodiesOf(t, r.expect(protocol.Success, as("root", viewRequest(logOffset)))))
		}
	}
	requireHidden()
	for way, request := range waysToRead(recordsOf(t, r.expect(protocol.Success, as("root", viewRequest(hidden["open"]))))[0]) {
		require.Empty(t, receive(t, r.begin(as("shop", request))).Body, way)
	}

	r.expect(protocol.Success, as("shop", endRequest(hidden["committed"], protocol.SysFlagCommit)))
	testClock.Advance(time.Hour)
	r.expect(protocol.Success, as("shop", pullRequest(held(pullHeader("orders", 0, 1), patience))))
	for _, body := range []string{"committed", "due"} {
		require.Equal(t, body, bodiesOf(t, r.expect(protocol.Success, as("shop", viewRequest(hidden[body])))), "the id that its sender got works once it is delivered")
		delete(hidden, body)
	}
	requireHidden()

	testClock.Advance(100 * time.Hour)
	r.requireReaders(r.firstOf(protocol.GivenUpHalfTopic), "root", "shop")
}

func TestARetryIsJudgedByItsOriginalTopic(t *testing.T) {
	t.Parallel()
	for retryTopic, fail := range map[string]func(r *rig, logOffset int64){
		"%RETRY%g": func(r *rig, logOffset int64) {
			r.expect(protocol.Success, as("shop", sendBackRequest("g", logOffset, 1)))
		},
		"%DLQ%g": func(r *rig, logOffset int64) {
			r.expect(protocol.Success, as("shop", sendBackRequest("g", logOffset, -1)))
			r.expect(protocol.Success, as("auditor", pullRequest(pullHeader("%DLQ%g", 0, 0))))
		},
		"%RETRY%g_secret": func(r *rig, _ int64) { r.expect(protocol.Success, as("shop", popAll("g", "secret"))) },
		"%RETRY%ns%g": func(r *rig, _ int64) { // Java's ordered consumers leave the namespace out.
			r.sendAs("shop", labelled("ns%secret", "x"))
			r.expect(protocol.Success, as("root", protocol.NewRequest(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: "secret"}, nil)))
			r.sendAs("shop", labelled("%RETRY%ns%g", "x", protocol.PropRetryTopic, "secret"))
		},
	} {
		t.Run(retryTopic, func(t *testing.T) {
			r, testClock := guardedRig(t)
			fail(r, r.sendAs("shop", labelled("secret", "x", protocol.PropRetryTopic, "forged")))
			testClock.Advance(time.Hour)
			r.requireReaders(r.firstOf(retryTopic), "shop", "nosy")
		})
	}
}

func TestAPullStopsAtARetryThatItMayNotRead(t *testing.T) {
	t.Parallel()
	r, _ := guardedRig(t)
	for _, origin := range []string{"orders", "secret", "orders"} {
		r.sendAs("shop", sendRequest("%RETRY%a_b", 0, origin, protocol.PropRetryTopic, origin))
	}
	pull := func(offset int64) *protocol.PullRequest {
		h := pullHeader("%RETRY%a_b", 0, offset)
		h.Group = "a_b"
		return h
	}
	require.Equal(t, pulled{protocol.Success, 1, "orders"}, pulledFrom(t, r.expect(protocol.Success, as("nosy", pullRequest(pull(0))))))
	r.refused(protocol.NoPermission, `SUB on the topic "secret"`, as("nosy", pullRequest(pull(1))))
	r.refused(protocol.NoPermission, `SUB on the topic "secret"`, as("nosy", pullRequest(filtered(pull(1), "SQL92", "guess = 'wrong'"))))

	r.sendAs("nosy", sendRequest("b", 0, "b"))
	require.NotContains(t, bodiesOf(t, r.expect(protocol.Success, as("nosy", popAll("a", "b")))), "secret", "a pop shares that retry topic")
}

func TestRequestsThatNameAMessageNeedTheRightOnItsTopic(t *testing.T) {
	t.Parallel()
	r, _ := guardedRig(t)
	plain, half := r.sendAs("shop", sendRequest("secret", 0, "x")), r.sendAs("shop", halfRequest("secret", 0, "x"))
	for _, request := range []*remoting.Command{viewRequest(plain), sendBackRequest("g", plain, 1), endRequest(half, protocol.SysFlagCommit)} {
		r.refused(protocol.NoPermission, `on the topic "secret"`, as("nosy", request))
		r.expect(protocol.Success, as("shop", request))
	}
}

func TestAReplyGoesOnlyToTheAccountThatAsked(t *testing.T) {
	t.Parallel()
	first, _ := guardedRig(t)
	first.sendAs("shop", sendRequest("questions", 0, "?", protocol.PropReplyToClient, "host@1", protocol.PropCorrelationID, "1"))
	reply := labelled("DefaultCluster_REPLY_TOPIC", "!", protocol.PropReplyToClient, propertyOf(first.firstOf("questions"), protocol.PropReplyToClient))
	reply.Code = protocol.ReqSendReplyV2

	r, _ := guardedRig(t) // Java replies through any broker of the cluster.
	join := func(account string) *peer {
		p := r.dial()
		p.answers <- success()
		p.expect(protocol.Success, as(account, bodyRequest(protocol.ReqHeartbeat, protocol.Heartbeat{ClientID: "host@1", Producers: []protocol.ProducerData{{Group: "p"}}})))
		return p
	}
	early := join("nosy")
	r.refused(protocol.SystemError, "no producer connected", as("root", reply))
	requester, late := join("shop"), join("nosy")
	r.expect(protocol.Success, as("root", reply))
	require.Equal(t, "!", string(requester.nextAsked(protocol.ReqPushReply).Body))
	require.Empty(t, early.asked)
	require.Empty(t, late.asked)
	r.requireReaders(r.firstOf("DefaultCluster_REPLY_TOPIC"), "shop", "nosy")
}

func TestASlowDiskHoldsUpNoAccessCheck(t *testing.T) {
	t.Parallel()
	r, _ := guardedRig(t)
	plain, half := r.sendAs("shop", sendRequest("orders", 0, "x")), r.sendAs("shop", halfRequest("orders", 0, "x"))
	waiting, release := context.WithCancel(t.Context())
	defer release()
	r.disk.SetFault(func(op memfs.Op, _ string) error {
		if op == memfs.OpRead {
			<-waiting.Done()
		}
		return nil
	})
	for _, request := range []*remoting.Command{viewRequest(plain), sendBackRequest("g", plain, 1), endRequest(half, protocol.SysFlagCommit)} {
		r.begin(as("shop", request))
	}
	r.sendAs("shop", sendRequest("orders", 0, "on the same connection"))
}

// Apache's pop consumers make a dead letter in this way.
func TestAGroupHandsBackWhatItPoppedFromItsRetryTopic(t *testing.T) {
	t.Parallel()
	r, testClock := guardedRig(t)
	r.sendAs("shop", sendRequest("secret", 0, "x"))
	r.expect(protocol.Success, as("worker", popAll("g", "secret")))
	testClock.Advance(time.Hour)
	retry := r.firstOf("%RETRY%g_secret")
	r.expect(protocol.Success, as("worker", viewRequest(retry.LogOffset)))
	r.expect(protocol.Success, as("worker", sendBackRequest("g", retry.LogOffset, -1)))
	r.refused(protocol.NoPermission, `on the topic "secret"`, as("auditor", viewRequest(retry.LogOffset)))

	r.expect(protocol.Success, as("shop", popAll("h", "secret")))
	testClock.Advance(time.Hour)
	r.refused(protocol.NoPermission, `on the group "h"`, as("worker", viewRequest(r.firstOf("%RETRY%h_secret").LogOffset)))
}

func TestACopyThatHasLostItsFirstTopicIsNotOpenToAll(t *testing.T) {
	t.Parallel()
	r, _ := guardedRig(t)
	for topic, named := range map[string]string{"%DLQ%a": "%DLQ%g", "%DLQ%b": "%DLQ%b", "%RETRY%c": "%RETRY%g", "%DLQ%d": "%RETRY%d_gone"} {
		r.sendAs("shop", labelled(topic, "x", protocol.PropRetryTopic, named))
		r.requireReaders(r.firstOf(topic), "root", "nosy")
	}

	sentThere := r.sendAs("nosy", sendRequest("%RETRY%e", 0, "x"))
	r.expect(protocol.Success, as("nosy", sendBackRequest("e", sentThere, -1)))
	r.expect(protocol.Success, as("nosy", viewRequest(r.firstOf("%DLQ%e").LogOffset)))
}

func TestAnAdminHandsAMessageOnlyToAnAccountThatMayReadIt(t *testing.T) {
	t.Parallel()
	r, _ := guardedRig(t)
	id := r.sent(as("shop", sendRequest("secret", 0, "x"))).OffsetIDs
	hand := func(id string) *remoting.Command {
		return as("root", protocol.NewRequest(protocol.ReqConsumeDirectly, &protocol.ConsumeDirectlyRequest{Group: "g", ClientID: "host@1", OffsetID: id}, nil))
	}
	join := func(account string) *peer {
		p := r.dial()
		p.answers <- success()
		p.expect(protocol.Success, as(account, bodyRequest(protocol.ReqHeartbeat, protocol.Heartbeat{ClientID: "host@1", Consumers: []protocol.ConsumerData{consumerData("g")}})))
		return p
	}
	join("nosy")
	r.refused(protocol.NoPermission, `on the topic "secret"`, hand(string(id)))
	meant := join("shop")
	join("nosy")
	r.expect(protocol.Success, hand(string(id)))
	meant.nextAsked(protocol.ReqConsumeDirectly)

	r.expect(protocol.Success, as("shop", sendBackRequest("g", logOffsetOf(t, id), -1)))
	letter := r.firstOf("%DLQ%g")
	worker := join("worker")
	r.expect(protocol.Success, hand(letter.OffsetID()))
	worker.nextAsked(protocol.ReqConsumeDirectly)
}
