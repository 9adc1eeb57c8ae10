package check_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/check"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

const ms, s = time.Millisecond, time.Second

// sample is a sound history in which each stream has one queue. Message n of a stream is sent at n
// seconds to offset n, handled by member 1 from 100 to 200 ms later, and committed after 500 ms.
type sample struct{ history.History }

const perStream = 30

func queue(stream history.Stream) history.Queue { return history.Queue{Stream: stream, Broker: 'a'} }

func span(began, length time.Duration) history.Span {
	return history.Span{Began: began, Ended: began + length}
}

func newSample() *sample {
	h := &sample{history.History{Rules: history.Rules{Lease: 3 * s, OffsetLag: 5 * s, AttemptTimeout: s, MaxRetries: 2}}}
	for stream := history.Push; stream <= history.OrderedPop; stream++ {
		for n := range int64(perStream) {
			at, q := time.Duration(n)*s, queue(stream)
			send := history.Send{Span: span(at, ms), Queue: q, Offset: n, Outcome: history.Acknowledged}
			if stream.IsOrdered() {
				send.Key = 1
			}
			h.Deliveries = append(h.Deliveries, history.Delivery{Span: span(at+100*ms, 100*ms), Value: history.Value(len(h.Sends)), Queue: q, Offset: n, Member: 1})
			h.Sends = append(h.Sends, send)
			h.Commits = append(h.Commits, history.Commit{Span: span(at+500*ms, ms), Queue: q, Offset: n + 1})
		}
	}
	return h
}

func index(stream history.Stream, n int) int { return int(stream)*perStream + n }

func (h *sample) send(stream history.Stream, n int) *history.Send { return &h.Sends[index(stream, n)] }

func (h *sample) call(stream history.Stream, n int) *history.Delivery {
	return &h.Deliveries[index(stream, n)]
}

// again adds a call for message n by member 2.
func (h *sample) again(stream history.Stream, n int, at history.Time) *history.Delivery {
	d := *h.call(stream, n)
	d.Span, d.Member = span(at, 100*ms), 2
	h.Deliveries = append(h.Deliveries, d)
	return &h.Deliveries[len(h.Deliveries)-1]
}

// undelivered adds a message that no handler sees.
func (h *sample) undelivered(stream history.Stream, kind history.Kind, outcome history.Outcome) history.Value {
	h.Sends = append(h.Sends, history.Send{Queue: queue(stream), Offset: perStream, Kind: kind, Outcome: outcome})
	return history.Value(len(h.Sends) - 1)
}

func (h *sample) fault(kind history.FaultKind, at history.Time, length time.Duration) {
	h.Faults = append(h.Faults, history.Fault{Span: span(at, length), Kind: kind, Broker: 'a', Member: 1, Episode: len(h.Faults)})
}

// stall has a calm begin at 10 s, in which a stream's queue carries nothing new for 6.1 s.
func (h *sample) stall(stream history.Stream) {
	h.Calms = []history.Calm{{Span: span(10*s, 7*s), Queues: []history.Queue{queue(stream)}, Limit: 5 * s}}
	for n := 10; n < 16; n++ {
		h.call(stream, n).Span = span(16*s+100*ms+time.Duration(n-16)*time.Microsecond, 0)
	}
	h.Commits = nil
}

// secondOwner has member 2 repeat message 10 of an ordered stream while member 1 is at it.
func (h *sample) secondOwner(stream history.Stream) {
	h.fault(history.Cut, s, s)
	h.again(stream, 10, 10*s+150*ms)
}

func (h *sample) storedOffset(stream history.Stream, offset int64, at history.Time) {
	h.Commits = append(h.Commits, history.Commit{Span: span(at, ms), Queue: queue(stream), Offset: offset})
}

// slowReturn has a crash at 10 s forget offsets, which are read after the broker is back in the routes at 20 s and a further fault.
func (h *sample) slowReturn(nextFault history.Time) {
	h.fault(history.KillBroker, 10*s, s)
	h.Calms = []history.Calm{{Span: span(20*s, s)}}
	h.fault(history.Cut, nextFault, s)
	h.storedOffset(history.Push, 9, nextFault+100*ms)
}

// lostAtFailover loses a timer and a retry that were due so long before a fault of the given kind.
func (h *sample) lostAtFailover(kind history.FaultKind, gap, before time.Duration) {
	h.Rules.ReleaseGap = gap
	failed := h.call(history.Push, 3)
	failed.Result = history.Failed
	due := failed.Ended + history.RetryDelay
	timer := h.undelivered(history.Push, history.Timer, history.Acknowledged)
	h.Sends[timer].Due = due
	h.fault(kind, due+before, s)
}

func TestOnlyLossesInAClustersReleaseGapAreAllowed(t *testing.T) {
	for name, test := range map[string]struct {
		kind        history.FaultKind
		gap, before time.Duration
		allowed     bool
	}{
		"within it":           {history.KillLeader, 200 * ms, 50 * ms, true},
		"before it":           {history.KillLeader, 200 * ms, 250 * ms, false},
		"after the failover":  {history.KillLeader, 200 * ms, -50 * ms, false},
		"with no failover":    {history.KillBroker, 200 * ms, 50 * ms, false},
		"where there is none": {history.KillLeader, 0, 0, false},
	} {
		h := newSample()
		h.lostAtFailover(test.kind, test.gap, test.before)
		if report := check.History(&h.History); test.allowed {
			assert.Empty(t, report.Anomalies(), name)
			assert.Contains(t, report.String(), "LOST, as this cluster is known to: 2 ", name)
		} else {
			assert.Equal(t, []check.Anomaly{check.Lost, check.DroppedRetry}, report.Anomalies(), name)
		}
	}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	const push, ordered, poll, pull, pop, orderedPop = history.Push, history.Ordered, history.Poll, history.Pull, history.Pop, history.OrderedPop
	for _, test := range []struct {
		name  string
		want  check.Anomaly
		plant func(h *sample)
	}{
		{"a message vanishes", check.Lost, func(h *sample) { h.undelivered(pull, history.Plain, history.Acknowledged) }},
		{"a timer never fires", check.Lost, func(h *sample) { h.undelivered(pop, history.Timer, history.Acknowledged) }},
		{"a pushed message is dead-lettered unseen", check.Lost, func(h *sample) {
			h.DeadLetters = append(h.DeadLetters, h.undelivered(push, history.Plain, history.Acknowledged))
		}},
		{"a refused message arrives", check.Unwanted, func(h *sample) { h.send(poll, 3).Outcome = history.Refused }},
		{"a rolled-back message arrives", check.Unwanted, func(h *sample) { h.send(push, 3).Outcome = history.RolledBack }},
		{"a body is garbled", check.Unwanted, func(h *sample) { h.again(push, 3, 4*s).Value = history.Garbled }},
		{"a message changes its topic", check.Unwanted, func(h *sample) { h.again(push, 3, 4*s).Value = h.undelivered(poll, history.Plain, history.Unknown) }},
		{"an offset is acknowledged twice", check.SharedOffset, func(h *sample) { h.send(pop, 4).Offset = 3 }},
		{"an offset is read with two contents", check.SharedOffset, func(h *sample) { h.call(push, 4).Offset = 5 }},
		{"a message overtakes its key's last", check.OutOfOrder, func(h *sample) {
			h.call(ordered, 3).Span, h.Commits = span(4*s+300*ms, ms), nil
		}},
		{"a key goes on before a retry", check.OutOfOrder, func(h *sample) {
			h.again(orderedPop, 3, 4*s+300*ms)
			h.call(orderedPop, 3).Result, h.Commits = history.Failed, nil
		}},
		{"two members hold a lock", check.TwoOwners, func(h *sample) { h.secondOwner(ordered) }},
		{"two members hold an ordered pop", check.TwoOwners, func(h *sample) { h.secondOwner(orderedPop) }},
		{"a thawed member goes on without its lock", check.TwoOwners, func(h *sample) {
			h.secondOwner(ordered)
			h.fault(history.FreezeMember, 5*s, 4*s)
		}},
		{"a broker that should keep its locks forgets them", check.TwoOwners, func(h *sample) {
			h.Rules.KeepsOwners = true
			h.secondOwner(ordered)
			h.fault(history.KillBroker, 9*s, s)
		}},
		{"one member makes two calls at once", check.TwoOwners, func(h *sample) {
			h.fault(history.KillBroker, 9*s, s)
			h.again(ordered, 10, 10*s+150*ms).Member = 1
		}},
		{"two members handle different keys of a queue", check.TwoOwners, func(h *sample) {
			h.fault(history.Cut, s, s)
			h.again(ordered, 10, 10*s+150*ms).Key = 7
		}},
		{"a commit passes a running call", check.EarlyCommit, func(h *sample) { h.call(poll, 3).Ended = 3*s + 600*ms }},
		{"a commit passes a cancelled call", check.EarlyCommit, func(h *sample) {
			h.again(push, 3, 5*s).Retry = true
			h.call(push, 3).Result = history.Cancelled
		}},
		{"the stored offset goes back", check.Rewind, func(h *sample) { h.storedOffset(pull, 9, 9*s+700*ms) }},
		{"a failover starts again at zero", check.Rewind, func(h *sample) {
			h.fault(history.KillLeader, 20*s, s)
			h.again(push, 0, 21*s)
		}},
		{"what a crash forgot stays forgotten", check.Rewind, func(h *sample) { h.slowReturn(25 * s) }},
		{"a timer is early", check.EarlyTimer, func(h *sample) { h.send(push, 3).Kind, h.send(push, 3).Due = history.Timer, 3*s+101*ms }},
		{"a commit has no effect", check.Unsettled, func(h *sample) { h.undelivered(push, history.Transaction, history.Acknowledged) }},
		{"the broker never checks back", check.Unsettled, func(h *sample) { h.undelivered(push, history.OpenTransaction, history.RolledBack) }},
		{"a failure is forgotten", check.DroppedRetry, func(h *sample) { h.call(pop, 3).Result = history.Failed }},
		{"a message comes twice", check.Duplicate, func(h *sample) { h.again(pop, 3, 6*s).Retry = true }},
		{"a queue stalls", check.SlowResume, func(h *sample) { h.stall(push) }},
		{"a queue stalls for longer than it starves", check.SlowResume, func(h *sample) {
			h.stall(push)
			h.Starved = []history.Span{span(0, 10*s), span(12*s, s), span(12*s, s)}
		}},
		{"an unordered queue waits for a dead member", check.SlowResume, func(h *sample) {
			h.stall(poll)
			h.fault(history.KillMember, 9*s, s)
		}},
		{"a queue never resumes", check.SlowResume, func(h *sample) {
			h.Calms = []history.Calm{{Span: span(40*s, s), Queues: []history.Queue{queue(push)}, Limit: 5 * s}}
		}},
		{"a goroutine stays", check.LeakedHandles, func(h *sample) { h.Leaks = []history.Leak{{Goroutines: 1}} }},
		{"a socket stays", check.LeakedHandles, func(h *sample) { h.Leaks = []history.Leak{{Sockets: 1}} }},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := newSample()
			test.plant(h)
			report := check.History(&h.History)
			assert.Equal(t, []check.Anomaly{test.want}, report.Anomalies(), "%v", report)
			assert.Contains(t, report.String(), "ANOMALY "+string(test.want))
		})
	}
}

func TestWhatIsAllowedPasses(t *testing.T) {
	const push, ordered, pop = history.Push, history.Ordered, history.Pop
	for name, change := range map[string]func(h *sample){
		"nothing happens":              func(*sample) {},
		"records come in any order":    func(h *sample) { slices.Reverse(h.Deliveries); slices.Reverse(h.Commits) },
		"an unknown outcome is absent": func(h *sample) { h.undelivered(push, history.Plain, history.Unknown) },
		"one member handles two keys at once": func(h *sample) {
			h.fault(history.Cut, s, s)
			d := h.again(ordered, 10, 10*s+150*ms)
			d.Member, d.Key = 1, 7
		},
		"an unknown outcome lands late": func(h *sample) {
			h.send(ordered, 3).Outcome, h.call(ordered, 3).Span, h.Commits = history.Unknown, span(9*s, ms), nil
		},
		"a failure is dead-lettered": func(h *sample) {
			h.call(ordered, 3).Result, h.DeadLetters = history.Failed, []history.Value{h.call(ordered, 3).Value}
		},
		"a failure is retried": func(h *sample) {
			h.again(push, 3, 5*s).Retry = true
			h.call(push, 3).Result = history.Failed
		},
		"lost leases use up a message's attempts": func(h *sample) {
			h.DeadLetters = append(h.DeadLetters, h.undelivered(pop, history.Plain, history.Acknowledged))
		},
		"a restarted broker forgets a lock": func(h *sample) {
			h.secondOwner(ordered)
			h.fault(history.KillBroker, 8*s, s)
		},
		"a frozen member finishes its call": func(h *sample) {
			h.secondOwner(ordered)
			h.fault(history.FreezeMember, 10*s+110*ms, 80*ms)
		},
		"a crash loses the newest commits": func(h *sample) {
			h.fault(history.KillBroker, 20*s, s)
			h.storedOffset(push, 16, 21*s)
			h.again(push, 16, 21*s)
		},
		"a crashed broker is slow to be routed again": func(h *sample) { h.slowReturn(21 * s) },
		"a starved machine is slow": func(h *sample) {
			h.stall(push)
			h.Starved = []history.Span{span(11*s, 2*s)}
		},
		"a dead member's lock runs out": func(h *sample) {
			h.stall(ordered)
			h.fault(history.KillMember, 9*s, s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newSample()
			change(h)
			report := check.History(&h.History)
			assert.Empty(t, report.Anomalies(), "%v", report)
		})
	}
}
