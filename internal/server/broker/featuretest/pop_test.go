package featuretest

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestOnlyUnacknowledgedMessagesReturn(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendAll("a", "b", "c", "d")
		got := r.pops(these("a", "b", "c", "d"))
		r.ack(got[0])
		interrupt()
		require.EqualValues(t, 4, r.groupOffset(0))
		r.expect(protocol.Success, batchAckRequest(got[1], got[3]))
		r.clock.Advance(58 * time.Minute)
		r.pops(nil)

		for attempt := range int32(2) {
			r.clock.Advance(61 * time.Minute)
			again := r.pops(these("c"))[0]
			require.Equal(t, attempt+1, again.ReconsumeTimes)
			require.Equal(t, topic, string(again.Topic))
			require.Equal(t, protocol.PopRetryV1, again.Receipt.Source)
			require.Equal(t, strconv.FormatInt(got[2].Receipt.PopTime, 10), property(again.Record, protocol.PropFirstPopTime))
			r.crash()
			if attempt == 1 {
				r.ack(again)
			}
		}
		r.clock.Advance(24 * time.Hour)
		r.pops(nil)
	})
}

func TestChangeReplacesTheReceipt(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		r.sendAll("acked", "stale", "suspended")
		got := r.pops(these("acked", "stale", "suspended"))
		newest := r.change(r.change(got[0], 2*time.Hour, false), 3*time.Hour, false)
		r.change(got[1], 3*time.Hour, false)
		r.change(got[2], 5*time.Hour, true)
		interrupt()
		r.ack(got[1])
		r.expect(protocol.NoMessage, changeRequest(got[1].Receipt, time.Hour, false))
		r.clock.Advance(170 * time.Minute)
		r.pops(nil)
		r.ack(newest)

		r.clock.Advance(time.Hour)
		r.ack(r.pops(these("stale"))...)
		r.clock.Advance(24 * time.Hour)
		require.Zero(t, r.pops(these("suspended"))[0].ReconsumeTimes)
	})
}

func TestConcurrentPopsShareNoMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, syncFlush)
	var want, got []string
	for queue := range int32(4) {
		for i := range 100 {
			want = append(want, strconv.Itoa(int(queue)*100+i))
		}
		r.send(message{queue: queue, batch: want[len(want)-100:]})
	}
	var waits []func() *remoting.Command
	for range 80 {
		waits = append(waits, r.begin(popRequest(atMost(5))))
	}
	for _, wait := range waits {
		got = append(got, bodies(r.popped(wait()))...)
	}
	require.ElementsMatch(t, want, got)
}

func TestPopsWaitForMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *broker.Config) { c.PopWaitersPerQueue = 1 })
	r.pops(nil)
	// Of two pops, the one that is not refused is surely waiting.
	park := func() (answers chan *remoting.Command) {
		answers = make(chan *remoting.Command, 2)
		for range 2 {
			wait := r.begin(popRequest(waiting, filtered("TAG", "wanted")))
			go func() { answers <- wait() }()
		}
		require.Equal(t, protocol.PollingFull, (<-answers).Code)
		return answers
	}
	answers := park()
	r.send(message{body: "other", queue: 1})
	r.send(message{body: "new", queue: 3, properties: []string{protocol.PropTag, "wanted"}})
	require.Equal(t, these("new"), bodies(r.popped(<-answers)))

	answers = park()
	r.clock.Advance(2 * time.Hour)
	require.Equal(t, these("new"), bodies(r.popped(<-answers)))

	start := time.Now()
	r.expect(protocol.PollingTimeout, popRequest(func(h *protocol.PopRequest) { h.PollMillis = 30 }))
	require.GreaterOrEqual(t, time.Since(start), 29*time.Millisecond)
}

func TestPopFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send(message{batch: strings.Split(strings.Repeat("x", 3000), "")}) // more than one scan
	r.send(message{body: "small", properties: []string{"amount", "5"}})
	r.send(message{body: "large", properties: []string{"amount", "500"}})
	r.expect(protocol.FilterParseFailed, popRequest(filtered("SQL92", "amount LIKE '5'")))
	r.pops(these("large"), filtered("SQL92", "amount > 100"))
	require.EqualValues(t, 3002, r.groupOffset(0))
}

func TestPopStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, smallLog)
	r.sendAll("expired")
	r.expireLog()
	r.sendAll("old", "last")
	r.send(message{body: "young 1", queue: 1})
	r.send(message{body: "young 2", queue: 1})
	fromEnd := func(queue int32) popOption {
		return func(h *protocol.PopRequest) { h.Group, h.InitMode, h.QueueID = "late", protocol.PopFromMax, queue }
	}
	r.pops(these("last"), fromEnd(0))
	r.pops(these("young 1", "young 2"), fromEnd(1))
	require.ElementsMatch(t, these("old", "last", "young 1", "young 2"), bodies(r.pop()))
}

func TestPopReadsALaterQueueFromItsOldestMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t, smallLog)
	fromEnd := func(queue int32) popOption {
		return func(h *protocol.PopRequest) { h.InitMode, h.QueueID = protocol.PopFromMax, queue }
	}
	r.createTopic(topic, 6, "")
	r.send(message{body: "expired", queue: 1})
	r.send(message{body: "expired", queue: 5})
	r.expireLog()
	r.createTopic(topic, 2, "")
	r.send(message{body: "old", queue: 1})
	r.send(message{body: "last", queue: 1})
	r.pops(nil, fromEnd(0))
	r.pops(these("last"), fromEnd(1))

	r.createTopic(topic, 6, "")
	r.send(message{body: "a", queue: 5})
	r.send(message{body: "b", queue: 5})
	r.pops(these("a", "b"), fromEnd(5))
}

func TestPopRestartsAnOffsetBeyondTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sendAll("a", "b")
	r.ok(protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: group, Topic: topic, Offset: 10}, nil)
	r.pops(these("a", "b"))
}

func TestPriorityOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.createTopic(topic, 4, "+message.type=PRIORITY")
	r.send(message{body: "retry", properties: []string{protocol.PropPriority, "3"}})
	r.pops(these("retry"))
	r.clock.Advance(2 * time.Hour)
	r.await("the retry topic", r.hasTopic(protocol.PopRetryV1.Topic(group, topic)))
	for _, priority := range these("1", "9", "0", "2") {
		r.send(message{body: priority, properties: []string{protocol.PropPriority, priority}})
	}
	for _, want := range these("9", "2", "1", "0", "retry") {
		r.pops(these(want), atMost(1))
	}
}

func TestPopReplyIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *broker.Config) { c.MaxPullBytes = 1500 })
	for queue := range int32(4) {
		r.send(message{queue: queue, body: strings.Repeat("x", 1000<<(queue%2))})
	}
	for range 4 {
		require.Len(t, r.pop(), 1)
	}
	r.pops(nil)
}

func TestRetryTopics(t *testing.T) {
	t.Parallel()
	t.Run("version 2", func(t *testing.T) {
		r := newRig(t, func(c *broker.Config) { c.PopRetryTopicV2 = true })
		r.sendAll("a")
		r.change(r.pops(these("a"))[0], 0, false)
		again := r.pops(these("a"))[0]
		require.Equal(t, protocol.PopRetryV2, again.Receipt.Source)
		r.expect(protocol.Success, batchAckRequest(again))
		r.clock.Advance(2 * time.Hour)
		r.pops(nil)
	})
	t.Run("shared name", func(t *testing.T) {
		r := newRig(t)
		as := func(group, topic string) popOption {
			return func(h *protocol.PopRequest) { h.Group, h.Topic = group, topic }
		}
		owners := map[string]popOption{"c": as("a_b", "c"), "b_c": as("a", "b_c")}
		for topic, option := range owners {
			r.createTopic(topic, 1, "")
			r.send(message{topic: topic, body: topic})
			r.pops(these(topic), option)
		}
		r.clock.Advance(2 * time.Hour)
		for topic, option := range owners {
			r.pops(these(topic), option)
		}
	})
	t.Run("name shared with a push group", func(t *testing.T) {
		r := newRig(t)
		pusher, shared := group+"_"+topic, protocol.PopRetryV1.Topic(group, topic)
		r.createTopic("other", 1, "")
		sent := r.send(message{topic: "other", body: "pushed"})
		r.ok(protocol.ReqSendBack, &protocol.SendBackRequest{Group: pusher, LogOffset: r.logOffset(sent), DelayLevel: 1, MaxReconsumeTimes: 16}, nil)
		r.clock.Advance(time.Minute)
		r.holds(shared, 0, "pushed")
		r.sendAll("popped")
		r.change(r.pops(these("popped"))[0], 0, false)
		r.pops(these("popped"))
		pull := &protocol.PullRequest{Group: pusher, Topic: shared, MaxMessages: 32, SysFlag: protocol.PullFlagExpression, Expression: "*"}
		pulled := r.decode(r.ok(protocol.ReqPull, pull, nil).Body)
		require.Len(t, pulled, 1)
		require.Equal(t, "pushed", string(pulled[0].Body))
	})
	t.Run("popped straight from one", func(t *testing.T) {
		r := newRig(t)
		own := protocol.RetryTopic(group)
		r.createTopic(own, 1, "")
		r.send(message{topic: own, body: "a"})
		r.expect(protocol.Success, popRequest(func(h *protocol.PopRequest) { h.Topic = own }))
		r.clock.Advance(2 * time.Hour)
		r.holds(own, 0, "a", "a")
	})
	t.Run("longest names and properties", func(t *testing.T) {
		r := newRig(t)
		long := func(h *protocol.PopRequest) { h.Group, h.Topic = strings.Repeat("g", 120), strings.Repeat("t", 127) }
		r.createTopic(strings.Repeat("t", 127), 1, "")
		r.send(message{topic: strings.Repeat("t", 127), body: "a", properties: []string{"p", strings.Repeat("v", protocol.MaxPropertiesSize-100)}})
		r.pops(these("a"), long)
		r.clock.Advance(2 * time.Hour)
		require.Equal(t, protocol.PopRetryV1, r.pops(these("a"), long)[0].Receipt.Source)
	})
}

func TestPopFollowsAnOffsetReset(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sendAll("a", "b", "c")
	r.ack(r.pops(these("a", "b", "c"))...)
	r.resetTo(1)
	r.pops(these("b"), atMost(1))
	r.crash()
	r.pops(these("c"))
}

func TestDeletionForgetsLeasesAndRetries(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*rig){
		"topic": (*rig).recreateTopic,
		"group": func(r *rig) {
			r.ok(protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: group, DeleteOffsets: true}, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			retryTopic := protocol.PopRetryV1.Topic(group, topic)
			r.sendAll("retried", "leased")
			r.change(r.pops(these("retried", "leased"))[0], 0, false)
			r.await("the retry topic", r.hasTopic(retryTopic))
			r.holds(retryTopic, 0, "retried")
			remove(r)
			r.crash()
			r.clock.Advance(2 * time.Hour)
			r.sendAll("new")
			for _, d := range r.pop(waiting) {
				require.Equal(t, protocol.PopOriginal, d.Receipt.Source)
			}
			require.False(t, r.hasTopic(retryTopic)())
		})
	}
}

func TestPopRefusals(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sendAll("a")
	r.expect(protocol.TopicNotExist, popRequest(func(h *protocol.PopRequest) { h.Topic = "absent" }))
	r.expect(protocol.InvalidParameter, popRequest(atMost(33)))
	r.expect(protocol.InvalidParameter, popRequest(func(h *protocol.PopRequest) { h.QueueID = 4 }))
	r.expect(protocol.InvalidParameter, popRequest(func(h *protocol.PopRequest) { h.InvisibleMillis = -1 }))
	r.expect(protocol.PollingTimeout, popRequest(waiting, func(h *protocol.PopRequest) { h.BornTime = 1 }))

	closed := protocol.NewGroupConfig("closed")
	closed.ConsumeEnabled = false
	r.ok(protocol.ReqCreateGroup, nil, protocol.EncodeBody(closed))
	r.expect(protocol.NoPermission, popRequest(func(h *protocol.PopRequest) { h.Group = "closed" }))

	receipt := r.pops(these("a"))[0].Receipt
	r.expect(protocol.InvalidParameter, changeRequest(receipt, 31*24*time.Hour, false))
	receipt.Offset = 7
	r.expect(protocol.NoMessage, ackRequest(receipt))
	r.expect(protocol.NoMessage, batchAckRequest())
	r.expect(protocol.MessageIllegal, protocol.NewRequest(protocol.ReqAck, &protocol.AckRequest{Group: group, Topic: topic, Receipt: "nonsense"}, nil))
}

func BenchmarkPopAndAck(b *testing.B) {
	r := newRig(b)
	batch := make([]string, 32)
	for i := range batch {
		batch[i] = strings.Repeat("x", 1024)
	}
	for i := range b.N/len(batch) + 1 {
		r.send(message{queue: int32(i % 4), batch: batch})
	}
	b.ReportAllocs()
	b.ResetTimer()
	for done := 0; done < b.N; {
		got := r.pop()
		r.expect(protocol.Success, batchAckRequest(got...))
		done += len(got)
	}
}

func TestPriorityFactorLetsLowPrioritiesThrough(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.createTopic(topic, 2, "+message.type=PRIORITY")
	config := protocol.NewGroupConfig(group)
	config.Attributes = map[string]string{"+priority.factor": "0"}
	r.ok(protocol.ReqCreateGroup, nil, protocol.EncodeBody(config))
	const high = 40 // each pop has an even chance of the low one
	r.send(message{body: "low", properties: []string{protocol.PropPriority, "0"}})
	for range high {
		r.send(message{body: "high", properties: []string{protocol.PropPriority, "1"}})
	}
	var first []string
	for range high {
		first = append(first, bodies(r.pop(atMost(1)))...)
	}
	require.Contains(t, first, "low")
}
