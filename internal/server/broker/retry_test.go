package broker

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func sendBackHeader(group string, logOffset int64, level, limit int32) *protocol.SendBackRequest {
	return &protocol.SendBackRequest{Group: group, LogOffset: logOffset, DelayLevel: level, MaxReconsumeTimes: limit}
}

func TestRetriesEndInTheDeadLetterTopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", func(r *rig) { r.cfg.DelayLevels = slices.Repeat([]time.Duration{time.Millisecond}, 18) })
	sent := r.send("orders", 1, "poison", "KEYS", "k", "UNIQ_KEY", "U")
	logOffset := logOffsetOf(t, sent.OffsetIDs)
	for attempt, level := range []string{"3", "4"} {
		r.ok(protocol.ReqSendBack, sendBackHeader("g", logOffset, 0, 2))
		retry := recordsOf(t, r.ok(protocol.ReqPull, held(pullHeader("%RETRY%g", 0, int64(attempt)), patience)))[0]
		require.EqualValues(t, attempt+1, retry.ReconsumeTimes)
		require.Equal(t, level, propertyOf(retry, protocol.PropDelayLevel))
		logOffset = retry.LogOffset
	}
	r.ok(protocol.ReqSendBack, sendBackHeader("g", logOffset, 0, 2))

	dead := r.records("%DLQ%g", 0)[0]
	require.Equal(t, "poison", string(dead.Body))
	for name, want := range map[string]string{
		"RETRY_TOPIC": "orders", "ORIGIN_MESSAGE_ID": string(sent.OffsetIDs), "KEYS": "k", "UNIQ_KEY": "U", "DELAY": "0",
	} {
		require.Equal(t, want, propertyOf(dead, name), name)
	}
	require.Equal(t, SubscriptionFigures{Retries: 2, DeadLetters: 1}, r.broker.Snapshot().Subscriptions[stats.Subscription{Group: "g", Topic: "orders"}])
}

func TestStraightToTheDeadLetterTopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	logOffset := logOffsetOf(t, r.send("orders", 0, "poison").OffsetIDs)
	r.refused(protocol.SystemError, "no message", protocol.NewRequest(protocol.ReqSendBack, sendBackHeader("g", logOffset+1, 0, 16), nil))

	for _, group := range []string{"asks", strings.Repeat("long", 30)} {
		r.ok(protocol.ReqSendBack, sendBackHeader(group, logOffset, -1, 16))
		require.Len(t, r.records(protocol.DeadLetterTopic(group), 0), 1)
	}

	noQueue, noRetries := protocol.NewGroupConfig("noQueue"), protocol.NewGroupConfig("noRetries")
	noQueue.RetryQueues, noRetries.MaxRetries = 0, 0
	for _, group := range []protocol.GroupConfig{noQueue, noRetries} {
		r.expect(protocol.Success, bodyRequest(protocol.ReqCreateGroup, group))
		r.ok(protocol.ReqSendBack, sendBackHeader(group.Name, logOffset, 0, protocol.Absent))
		require.Len(t, r.records(protocol.DeadLetterTopic(group.Name), 0), 1)
	}
}

func TestSendToARetryTopicObeysTheLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	send := func(body string, times int32, version int16, properties ...string) {
		h := sendHeader("%RETRY%g", 0, properties...)
		h.ReconsumeTimes, h.MaxReconsumeTimes = times, 3
		request := sendWith(h, body)
		request.Version = version
		r.sent(request)
	}
	send("at", 3, protocol.Version550)
	send("over", 4, protocol.Version550, "DELAY", "18")
	send("old", 3, protocol.Version497, "DELAY", "18")
	require.Equal(t, "at", r.pull(pullHeader("%RETRY%g", 0, 0)).bodies)
	require.Equal(t, "over old", r.pull(pullHeader("%DLQ%g", 0, 0)).bodies)
}

func TestAGroupTooLongForItsRetryTopicsIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	group := strings.Repeat("g", 121)
	r.createTopic("orders", 1)
	r.refused(protocol.InvalidParameter, "limit is 120", bodyRequest(protocol.ReqCreateGroup, protocol.NewGroupConfig(group)))
	r.refused(protocol.InvalidParameter, "limit is 120", commitRequest(group, "orders", 0, 0))
}

func TestLagCountsAllThatIsLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("orders", 2)
	logOffset := logOffsetOf(t, r.send("orders", 0, "a").OffsetIDs)
	figures := func(topic string) []int64 {
		f := r.broker.Snapshot().Subscriptions[stats.Subscription{Group: "g", Topic: topic}]
		return []int64{f.Lag, f.InFlight}
	}
	r.commit("g", "orders", 0, 7)
	require.Equal(t, []int64{1, 0}, figures("orders"), "an offset beyond the end")
	r.ok(protocol.ReqPop, &protocol.PopRequest{Group: "g", Topic: "orders", MaxMessages: 1, InvisibleMillis: 3_600_000})
	require.Equal(t, []int64{1, 1}, figures("orders"), "a lease")
	r.ok(protocol.ReqSendBack, sendBackHeader("g", logOffset, 18, 16))
	require.Equal(t, []int64{1, 1}, figures("%RETRY%g"), "a retry that waits for its delay")
	progress := bodyOf[protocol.GroupProgress](t, r.ok(protocol.ReqGroupProgress, &protocol.GroupProgressRequest{Group: "g"})).Queues
	require.Equal(t, []int64{1, 1}, []int64{progress[queue("orders", 0)].Held, progress[queue("%RETRY%g", 0)].Held})
}
