package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/check"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// discard has a reset pass over what was stored from 10 to 12 s, and adds a message that no handler sees.
func (h *sample) discard(sent history.Time) *history.Send {
	h.fault(history.Reset, 10*s, 3*s)
	h.Faults[0].Discarded = span(10*s, 2*s)
	send := &h.Sends[h.undelivered(history.Push, history.Plain, history.Acknowledged)]
	send.Span = span(sent, ms)
	return send
}

// replay asks at 10 s for message 3 to come again.
func (h *sample) replay(stream history.Stream) {
	h.fault(history.Redrive, 10*s, s)
	h.Replays = append(h.Replays, history.Replay{Value: h.call(stream, 3).Value, Asked: 10 * s})
}

// moveKey sends the messages from 10 s on to another queue.
func (h *sample) moveKey(kind history.FaultKind, at history.Time) {
	h.fault(kind, at, s)
	for n := 10; n < perStream; n++ {
		h.send(history.Ordered, n).Queue.ID, h.call(history.Ordered, n).Queue.ID = 1, 1
	}
}

// restartOffsets numbers a stream's messages from 0 again at 20 s.
func (h *sample) restartOffsets(kind history.FaultKind, at history.Time) {
	h.fault(kind, at, 300*ms)
	for n := 20; n < perStream; n++ {
		h.send(history.Pop, n).Offset -= 20
		h.call(history.Pop, n).Offset -= 20
	}
}

// goBack has the stored offset and a member return to the start at 20 s.
func (h *sample) goBack(kind history.FaultKind) {
	h.fault(kind, 20*s, s)
	h.storedOffset(history.Ordered, 0, 20*s+100*ms)
	h.again(history.Ordered, 0, 20*s+300*ms)
}

// overtake has message 4 of a key begun before message 3.
func (h *sample) overtake(kind history.FaultKind, at history.Time) {
	h.fault(kind, at, s)
	h.call(history.Ordered, 3).Span, h.Commits = span(4*s+300*ms, ms), nil
}

// failAttempt has message 3 fail that attempt at 10.5 s, during a fault, and become a dead letter.
func (h *sample) failAttempt(attempt uint8, kind history.FaultKind) {
	h.fault(kind, 10*s, s)
	h.call(history.Push, 3).Result = history.Failed
	last := h.again(history.Push, 3, 10*s+500*ms)
	last.Retry, last.Attempt = true, attempt
	h.DeadLetters = append(h.DeadLetters, last.Value)
}

func TestAnOperatorsActionsExcuseOnlyWhatTheyAskFor(t *testing.T) {
	const allowed = check.Anomaly("")
	for _, test := range []struct {
		name  string
		want  check.Anomaly
		plant func(h *sample)
	}{
		{"a message is reset past", allowed, func(h *sample) { h.discard(11 * s) }},
		{"a failed message is reset past", allowed, func(h *sample) { h.discard(11 * s); h.call(history.Ordered, 11).Result = history.Failed }},
		{"a message after a reset's target is skipped", check.Lost, func(h *sample) { h.discard(12 * s) }},
		{"a message was lost before a reset", check.Lost, func(h *sample) { h.discard(9 * s) }},
		{"a timer that is due after a reset's target is skipped", check.Lost, func(h *sample) {
			timer := h.discard(11 * s)
			timer.Kind, timer.Due = history.Timer, 12*s
		}},
		{"a message is skipped in a new queue", check.Lost, func(h *sample) {
			h.discard(11 * s)
			h.Faults[0].Kind, h.Faults[0].Discarded = history.Grow, history.Span{}
		}},
		{"a retry is left behind by a redeployment", check.DroppedRetry, func(h *sample) {
			h.fault(history.Redeploy, 3*s, s)
			h.call(history.Pop, 3).Result = history.Failed
		}},

		{"a redriven letter arrives", allowed, func(h *sample) {
			h.replay(history.OrderedPop)
			h.again(history.OrderedPop, 3, 10*s+500*ms).Retry = true
		}},
		{"a redriven letter does not", check.NotReplayed, func(h *sample) { h.replay(history.OrderedPop) }},

		{"a key moves as its topic grows", allowed, func(h *sample) { h.moveKey(history.Grow, 9*s) }},
		{"a key moves as its topic shrinks", allowed, func(h *sample) { h.moveKey(history.Shrink, 9*s) }},
		{"a key moves as its topic is recreated", allowed, func(h *sample) { h.moveKey(history.Recreate, 9*s) }},
		{"a key moves as a master is replaced", allowed, func(h *sample) { h.moveKey(history.ReplaceMaster, 9*s) }},
		{"a key moves long after its topic grew", check.KeyMoved, func(h *sample) { h.moveKey(history.Grow, 5*s) }},
		{"a key moves while a master is read-only", check.KeyMoved, func(h *sample) { h.moveKey(history.WipeMaster, 9*s) }},

		{"a recreated topic uses its offsets again", allowed, func(h *sample) { h.restartOffsets(history.Recreate, 19*s+600*ms) }},
		{"offsets are used again long after that", check.SharedOffset, func(h *sample) { h.restartOffsets(history.Recreate, 5*s) }},
		{"offsets are used again before it", check.SharedOffset, func(h *sample) { h.restartOffsets(history.Recreate, 25*s) }},
		{"a shrunk topic uses its offsets again", check.SharedOffset, func(h *sample) { h.restartOffsets(history.Shrink, 19*s+600*ms) }},

		{"a reset takes a group back", allowed, func(h *sample) { h.goBack(history.Reset) }},
		{"a change of settings takes a group back", check.Rewind, func(h *sample) { h.goBack(history.ChangeGroup) }},
		{"a group goes back long after a reset", check.Rewind, func(h *sample) { h.fault(history.Reset, 5*s, s); h.goBack(history.Grow) }},

		{"a reset opens a held queue", allowed, func(h *sample) { h.secondOwner(history.OrderedPop); h.fault(history.Reset, 10*s, s) }},
		{"it does so on a broker that keeps owners", check.TwoOwners, func(h *sample) {
			h.Rules.KeepsOwners = true
			h.secondOwner(history.OrderedPop)
			h.fault(history.Reset, 10*s, s)
		}},
		{"two kinds of consumer share a queue", allowed, func(h *sample) { h.secondOwner(history.Ordered); h.fault(history.Redeploy, 10*s, s) }},
		{"two members share it after a redeployment", check.TwoOwners, func(h *sample) { h.secondOwner(history.Ordered); h.fault(history.Redeploy, 8*s, s) }},
		{"an unordered kind of consumer overtakes", allowed, func(h *sample) { h.overtake(history.Redeploy, 3*s) }},
		{"a key is overtaken after a redeployment", check.OutOfOrder, func(h *sample) { h.overtake(history.Redeploy, s) }},
		{"a key is overtaken in its queue as the topic grows", check.OutOfOrder, func(h *sample) { h.overtake(history.Grow, 3*s) }},

		{"a message uses up its attempts", allowed, func(h *sample) { h.failAttempt(3, history.ChangeGroup) }},
		{"a message gets one more", check.ExtraRetry, func(h *sample) { h.failAttempt(4, history.ChangeGroup) }},
		{"a redriven letter gets one more", allowed, func(h *sample) { h.failAttempt(4, history.Redrive) }},
		{"another kind of consumer gives it one more", allowed, func(h *sample) { h.failAttempt(4, history.Redeploy) }},
		{"it gets one more while the broker is down", allowed, func(h *sample) { h.failAttempt(4, history.KillBroker) }},

		{"a stopped group's lease runs out", allowed, func(h *sample) {
			h.stall(history.OrderedPop)
			h.fault(history.Grow, 9*s, s)
			h.Faults[0].Stopped = true
		}},
		{"a redeployed group's lease runs out", allowed, func(h *sample) { h.stall(history.OrderedPop); h.fault(history.Redeploy, 9*s, s) }},
		{"a running group stalls after an action", check.SlowResume, func(h *sample) { h.stall(history.OrderedPop); h.fault(history.Grow, 9*s, s) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := newSample()
			test.plant(h)
			if report := check.History(&h.History); test.want == allowed {
				assert.Empty(t, report.Anomalies(), "%v", report)
			} else {
				assert.Equal(t, []check.Anomaly{test.want}, report.Anomalies(), "%v", report)
			}
		})
	}
}
