package featuretest

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func timed(body string, delay time.Duration) message {
	return message{body: body, properties: []string{protocol.PropTimerDelayMs, strconv.FormatInt(delay.Milliseconds(), 10)}}
}

func (r *rig) timedAt(body string, delay time.Duration) message {
	return message{body: body, properties: []string{protocol.PropTimerDeliverMs, strconv.FormatInt(r.clock.Now().Add(delay).UnixMilli(), 10)}}
}

func recall(topic string, handle []byte) *remoting.Command {
	return protocol.NewRequest(protocol.ReqRecall, &protocol.RecallRequest{Topic: topic, Handle: string(handle)}, nil)
}

func TestDelaysFireOnceAndInOrder(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		level := r.send(message{body: "level 99", properties: []string{protocol.PropDelayLevel, "99", protocol.PropTimerDelayMs, "1"}})
		require.Empty(t, level.RecallHandle)
		r.send(message{body: "30m", properties: []string{protocol.PropTimerDelaySec, "1800", protocol.PropTag, "late"}})
		r.send(timed("20m", 20*time.Minute))
		r.send(r.timedAt("10m", 10*time.Minute))
		interrupt()

		r.clock.Advance(8 * time.Minute)
		r.holds(topic, 0)
		r.clock.Advance(time.Hour)
		fired := r.holds(topic, 0, "10m", "20m", "30m")[2]
		require.Equal(t, "late", property(fired, protocol.PropTag))
		require.Equal(t, topic, property(fired, protocol.PropRealTopic))

		r.crash()
		r.clock.Advance(time.Hour)
		r.holds(topic, 0, "10m", "20m", "30m", "level 99")
	})
}

func TestTimerIsNeverEarly(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	due := time.Now().Add(30 * time.Millisecond)
	r.send(timed("soon", 30*time.Millisecond))
	require.GreaterOrEqual(t, r.holds(topic, 0, "soon")[0].StoreTime, due.UnixMilli())
}

func TestTimersThatNeedNoWait(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i, properties := range [][]string{
		{protocol.PropTimerDeliverMs, "1"},
		{protocol.PropTimerDelaySec, "-5"},
		{protocol.PropDelayLevel, "0"},
		{protocol.PropTimerDelaySec, "3600", protocol.PropTimerOutMs, "1"},
	} {
		sent := r.send(message{body: "now", properties: properties})
		require.Empty(t, sent.RecallHandle)
		require.Len(t, r.read(topic, 0), i+1, properties)
	}
}

func TestCrashesWhileFiringRepeatAndLoseNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var bodies []string
	for i := range 2000 {
		bodies = append(bodies, strconv.Itoa(i))
		r.send(timed(bodies[i], time.Hour))
	}
	r.broker.Crash()
	r.clock.Advance(2 * time.Hour)
	r.start()
	for range 5 {
		r.crash()
	}
	r.holds(topic, 0, bodies...)
}

func TestRetryWaitsForItsLevel(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send(timed("failed", time.Minute))
	r.clock.Advance(time.Hour)
	delivered := r.holds(topic, 0, "failed")[0]
	r.ok(protocol.ReqSendBack, &protocol.SendBackRequest{
		Group: group, LogOffset: delivered.LogOffset, DelayLevel: 17, OriginTopic: topic, MaxReconsumeTimes: protocol.Absent,
	}, nil)
	r.crash()
	r.clock.Advance(58 * time.Minute)
	r.holds(protocol.RetryTopic(group), 0)
	r.clock.Advance(3 * time.Minute)
	retry := r.holds(protocol.RetryTopic(group), 0, "failed")[0]
	require.EqualValues(t, 1, retry.ReconsumeTimes)

	r.ok(protocol.ReqSendBack, &protocol.SendBackRequest{
		Group: group, LogOffset: retry.LogOffset, DelayLevel: -1, OriginTopic: topic, MaxReconsumeTimes: protocol.Absent,
	}, nil)
	require.Len(t, r.read(protocol.DeadLetterTopic(group), 0), 1, "a dead letter does not wait for its old timer")
}

func TestRecall(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		twice := r.timedAt("recalled", time.Hour)
		handle := r.send(twice).RecallHandle
		r.send(twice)
		kept := r.send(timed("kept", time.Hour)).RecallHandle
		interrupt()

		require.Equal(t, "id-recalled", r.expect(protocol.Success, recall(topic, handle)).Fields.Get("msgId"))
		r.expect(protocol.Success, recall(topic, handle))
		r.crash()
		r.clock.Advance(2 * time.Hour)
		r.holds(topic, 0, "kept")
		r.expect(protocol.IllegalOperation, recall(topic, kept))
	})
}

func TestRecallRacingItsTimerTellsTheTruth(t *testing.T) {
	t.Parallel()
	r := newRig(t, syncFlush)
	var sends, recalls []func() *remoting.Command
	for i := range 200 {
		sends = append(sends, r.begin(timed(strconv.Itoa(i), time.Hour).request()))
	}
	var handles [][]byte
	for _, wait := range sends {
		handles = append(handles, r.sent(wait()).RecallHandle)
	}
	for i, handle := range handles {
		if recalls = append(recalls, r.begin(recall(topic, handle))); i == len(handles)/2 {
			r.clock.Advance(2 * time.Hour)
		}
	}
	var tooLate []string
	for i, wait := range recalls {
		if wait().Code != protocol.Success {
			tooLate = append(tooLate, strconv.Itoa(i))
		}
	}
	r.holds(topic, 0, tooLate...)
}

func TestDeletingATopicCancelsItsTimers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send(timed("old", time.Hour))
	r.recreateTopic()
	r.send(timed("new", time.Hour))
	r.crash()
	r.clock.Advance(2 * time.Hour)
	r.holds(topic, 0, "new")
}

func TestTimerRefusals(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, properties := range [][]string{
		{protocol.PropTimerDelayMs, "soon"},
		{protocol.PropDelayLevel, "two"},
		{protocol.PropTimerDelaySec, "259201"},
		{protocol.PropTimerDelaySec, "9223372036854775807"},
		{protocol.PropTimerDeliverMs, "9223372036854775807"},
		{protocol.PropDelayLevel, "1", protocol.PropHalfMessage, "true", protocol.PropProducerGroup, group},
	} {
		r.expect(protocol.MessageIllegal, message{body: "x", properties: properties}.request())
	}
	r.expect(protocol.MessageIllegal, message{batch: []string{"x"}, properties: []string{protocol.PropTimerDelayMs, "5000"}}.request())

	handle := r.send(timed("x", time.Hour)).RecallHandle
	r.createTopic("other", 1, "")
	r.expect(protocol.IllegalOperation, recall("other", handle))
	r.expect(protocol.IllegalOperation, recall(topic, []byte("nonsense")))
	r.expect(protocol.TopicNotExist, recall("absent", handle))
	elsewhere := protocol.RecallHandle{Topic: topic, BrokerName: "broker-z", DueTime: 1 << 50, UniqueKey: "id-x"}
	r.expect(protocol.IllegalOperation, recall(topic, []byte(elsewhere.String())))

	off := newRig(t, func(c *broker.Config) { c.TimerEnable, c.RecallEnable, c.RejectTransactions = false, false, true })
	off.expect(protocol.SystemError, timed("x", time.Hour).request())
	off.expect(protocol.NoPermission, recall(topic, handle))
	off.expect(protocol.NoPermission, half("x").request())
}
