package lease

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/group"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

const (
	// nearFlights is how many pops a target with a backlog gets at a time, if it answers at once.
	nearFlights = 4
	// parkedAfter is when, beyond the round trip, an unanswered pop stops counting as messages on their way.
	parkedAfter = 50 * time.Millisecond
	// briefGrace is how long Close waits for a brief pop, beyond its poll time and the round trip.
	briefGrace = 500 * time.Millisecond
	// startAfter is when a first pop that has not failed counts as having fixed the start, where the server does that.
	startAfter = 500 * time.Millisecond
	// emptyPause keeps a broker that answers at once with nothing from being asked in a tight loop.
	emptyPause = 20 * time.Millisecond
	// maxPollTime is short because a broker does not wake a parked pop in every case in which it could serve it.
	maxPollTime = 3 * time.Second
	// briefPollTime is for a pop that is likely to find messages. Close waits for it, since a reply that is cut off stays leased.
	briefPollTime = 250 * time.Millisecond
)

// target is a topic on one broker. Its source's lock guards it.
type target struct {
	sub       *group.Subscription
	broker    string
	prepared  bool // it may be popped
	started   bool // its queues have their start
	flights   []*flight
	sequels   map[int]*flight // by queue id; they are not among the flights
	holds     []*hold
	remaining int64 // as the broker said
	backlog   int64 // the same, or a guess if it did not say
	// lostAttempt is that of an ordered pop whose reply came too late or never.
	lostAttempt attempt

	condition                    status.Condition
	notBefore, failedAt, lastPop time.Time
	foundAt                      time.Time // when a pop last brought messages
}

func (t *target) allQueues() rocketmq.Queue {
	return rocketmq.Queue{Topic: t.sub.Topic.Name, Broker: t.broker, ID: -1}
}

// attempt names an ordered pop. Asking with its id again gets its messages without waiting for their lease.
// That also renews the lease, so a member that no reply reaches must stop, or no other would ever get the queue.
type attempt struct {
	id      string
	expires time.Time
}

// flight is one pop under way, or the preparation for a target's first.
type flight struct {
	target  *target
	prepare bool
	max     int
	brief   bool            // it waits only briefPollTime
	eager   bool            // the broker is known to have a backlog
	after   []*Lease        // for a sequel, the run whose acks it awaits
	queue   *rocketmq.Queue // nil unless it is a sequel
	attempt attempt
	began   time.Time
}

func (t *target) asked() (messages int) {
	for _, f := range t.flights {
		messages += f.max
	}
	return messages
}

// launch starts the pops that the takers' demand calls for. Targets with a
// backlog share that demand in turn; each of the others has one pop parked.
// A target is prepared even without demand, since that fixes the group's start.
func (s *Source) launch() {
	want, now := s.wanted-len(s.stash), time.Now()
	for _, t := range s.targets {
		if !s.closed && !t.prepared && len(t.flights) == 0 && !now.Before(t.notBefore) {
			s.fly(&flight{target: t, prepare: true, began: now})
		}
	}
	if s.closed || want <= 0 {
		return
	}
	uncovered, maxFlights := want-s.onTheirWay(now), s.maxFlights()
	for range maxFlights {
		i := 0
		for range len(s.targets) {
			t := s.targets[i]
			switch {
			case now.Before(t.notBefore) || s.client.acksPileUp(t):
			case t.backlog == 0 && len(t.flights) == 0:
				s.fly(&flight{target: t, max: min(want, transport.MaxPop), began: now})
			case uncovered > 0 && len(t.flights) < maxFlights && int64(t.asked()) < min(int64(want), t.backlog):
				f := &flight{target: t, max: min(uncovered, want-t.asked(), transport.MaxPop), eager: true, began: now}
				uncovered -= f.max
				s.fly(f)
				s.targets = append(slices.Delete(s.targets, i, i+1), t)
				continue
			}
			i++
		}
		if uncovered <= 0 {
			return
		}
	}
}

// maxFlights needs the lock. An ordered queue serves one pop at a time.
func (s *Source) maxFlights() int {
	most := nearFlights + s.client.extraDepth()
	if s.client.ordered {
		return min(most, max(nearFlights, len(s.queues)))
	}
	return most
}

func (s *Source) onTheirWay(now time.Time) (messages int) {
	for _, t := range s.targets {
		for _, f := range t.flights {
			if f.eager && now.Sub(f.began) < parkedAfter+s.client.RoundTrip() {
				messages += f.max
			}
		}
	}
	return messages
}

// answersDue returns how much longer an answer is likely to be on its way.
func (s *Source) answersDue() (wait time.Duration) {
	if s.client.ordered { // An ack opens its queue to a parked pop.
		wait = parkedAfter + s.client.RoundTrip() - time.Since(s.client.ackedAt.Load())
	}
	for _, t := range s.targets {
		for _, f := range slices.AppendSeq(slices.Clone(t.flights), maps.Values(t.sequels)) {
			grace := 2 * parkedAfter
			if f.brief {
				grace = briefPollTime + briefGrace
			}
			wait = max(wait, grace+s.client.RoundTrip()-time.Since(f.began))
			// A pop that stays parked would take the next messages to nobody, and cost each an attempt.
			if !s.client.withdraws && !f.prepare && t.condition.Err == nil {
				return time.Hour
			}
		}
	}
	return wait
}

func (s *Source) fly(f *flight) {
	c, t := s.client, f.target
	if c.ordered && !f.prepare {
		if f.queue == nil { // Only a pop of all queues is sure to meet the lost one's.
			f.attempt, t.lostAttempt = t.lostAttempt, attempt{}
		}
		if f.began.After(f.attempt.expires) {
			f.attempt = attempt{id: uuid.NewString(), expires: f.began.Add(c.invisible)}
		}
	}
	f.brief = !f.prepare && (f.eager || f.queue != nil || t.lastPop.IsZero() || f.began.Sub(t.foundAt) < maxPollTime)
	if f.queue == nil {
		t.flights = append(t.flights, f)
	}
	s.flights.Add(1)
	starts := !f.prepare && !t.started
	go c.member.Owner.Do("PopMessageService", func() {
		defer s.flights.Done()
		if starts {
			defer time.AfterFunc(startAfter, func() { s.parked(f) }).Stop()
		}
		reply, err := s.pop(f)
		if err != nil {
			err = fmt.Errorf("pop %s from %s: %w", t.sub.Topic.Name, t.broker, err)
		}
		leases, holds := s.sift(f, reply)
		if began := s.land(f, reply, leases, holds, err); began && s.ctx.Err() == nil {
			c.member.Events.Warn(rocketmq.Event{Kind: status.EventPullFailed, Queue: t.allQueues(), Err: err, Detail: "cannot pop from the broker; trying again"})
		}
	})
}

// parked notes that a target's first pop has had the time to reach its broker.
func (s *Source) parked(f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(f.target.flights, f) {
		s.start(f.target)
	}
}

// start needs the lock.
func (s *Source) start(t *target) {
	if !t.started {
		t.started = true
		s.announce()
	}
}

func (s *Source) pop(f *flight) (transport.PopReply, error) {
	c, t := s.client, f.target
	request := transport.PopRequest{
		Target: transport.Target{Topic: t.sub.Topic, Broker: t.broker}, Queue: f.queue, Filter: t.sub.Filter, Max: f.max,
		Invisible: c.invisible, Wait: maxPollTime, Ordered: c.ordered, AttemptID: f.attempt.id, Retries: c.member.Config.Retries,
	}
	if f.prepare {
		return transport.PopReply{}, s.prepare(t, request)
	}
	if c.ordered { // It pays for the wait with its lease.
		request.Wait = min(maxPollTime, c.invisible/10)
	}
	if f.brief && c.withdraws {
		request.Wait = min(request.Wait, briefPollTime)
	}
	return s.receiver.Pop(s.ctx, request)
}

// land records a flight's outcome, and reports whether the target has just begun to fail.
func (s *Source) land(f *flight, reply transport.PopReply, leases []*Lease, holds []hold, err error) (beganToFail bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, now, empty := f.target, time.Now(), len(reply.Messages) == 0
	t.flights = slices.DeleteFunc(t.flights, func(other *flight) bool { return other == f })
	beganToFail = err != nil && t.condition.Err == nil
	t.condition.Set(group.StateOf(err), err)
	if f.queue == nil { // A sequel's reply tells of its own queue alone.
		t.remaining = max(reply.Remaining, 0)
		t.backlog = t.remaining
	} else {
		t.remaining = max(t.remaining-int64(len(reply.Messages)), reply.Remaining, 0)
	}
	if reply.More {
		t.backlog = int64(s.maxFlights()) * transport.MaxPop
	}
	switch {
	case err != nil:
		t.failedAt, t.notBefore, t.remaining, t.backlog = now, now.Add(retry.Pause), 0, 0
		if empty && f.attempt.id != "" {
			t.lostAttempt = f.attempt
		}
	case f.prepare:
		t.prepared = true
	case empty:
		t.lastPop, t.notBefore = now, f.began.Add(emptyPause)
	default:
		t.lastPop, t.foundAt = now, now
	}
	if err == nil && (!f.prepare || !s.client.serverStarts) {
		s.start(t)
	}
	t.count(holds)
	s.popSequels(f, leases, err)
	s.keep(leases...)
	return beganToFail
}
