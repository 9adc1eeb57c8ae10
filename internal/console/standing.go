package console

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// standing is how things are now between a message and a group.
type standing string

const (
	standingUnknown   standing = "unknown"   // the group has no offset in the queue
	standingNotDue    standing = "not-due"   // its delay has not passed
	standingWaiting   standing = "waiting"   // the group's offset has not passed it
	standingPopped    standing = "popped"    // it was handed out, and nothing says whether it was acknowledged
	standingRetrying  standing = "retrying"  // it failed, and another attempt is to come
	standingRedriven  standing = "redriven"  // it was redriven, and that attempt is to come
	standingPassed    standing = "passed"    // the offset has passed it
	standingRecovered standing = "recovered" // the offset has passed its last retry or redrive
	standingDead      standing = "dead"
	standingDiscarded standing = "discarded"
)

type groupStanding struct {
	Group    string   `json:"group"`
	Standing standing `json:"standing"`
	// DueAt is when a retry that waits for its delay comes.
	DueAt time.Time `json:"dueAt,omitzero"`
	steps []step
}

// standingOf goes by the group's latest copy of a message. It asks only the message's own broker, which is where those go.
func (s *session) standingOf(ctx context.Context, group string, d *rocketmq.Delivery, events []admin.TraceEvent) (groupStanding, error) {
	g := groupStanding{Group: group, Standing: standingUnknown}
	// The offsets come first: a copy is stored before they pass the message that failed.
	lag, lagErr := s.admin.Lag(ctx, group, admin.OnBrokers(d.Queue.Broker))
	copies, err := s.copiesOf(ctx, group, d)
	if err := worstError(lagErr, err); err != nil {
		return g, err
	}
	latest, pending, done := d, standingWaiting, standingPassed
	var letter *admin.Letter // nil unless latest is one
	for _, c := range copies {
		if !protocol.IsDeadLetterTopic(c.Queue.Topic) {
			if pending, done = standingRetrying, standingRecovered; letter != nil {
				pending = standingRedriven
			}
			latest, letter, g.steps = c, nil, append(g.steps, storedStep(stepRetry, group, c))
			continue
		}
		if letter, err = s.letterAt(ctx, group, place{c.Queue, c.Offset}); err != nil {
			return g, err
		} else if letter != nil {
			g.steps = append(g.steps, letterSteps(group, letter)...)
		}
	}
	if letter != nil {
		g.Standing = map[admin.LetterState]standing{
			admin.LetterOpen: standingDead, admin.LetterRedriven: standingRedriven, admin.LetterDiscarded: standingDiscarded,
		}[letter.State]
		return g, nil
	}
	i := slices.IndexFunc(lag.Queues, func(q admin.QueueLag) bool { return q.Queue == latest.Queue })
	outcome := lastOutcome(events, group, latest.StoredAt)
	switch {
	case !latest.DeliverAt.IsZero() && latest == d:
		g.Standing = standingNotDue
	case i < 0 && latest == d:
	case i < 0 || !latest.DeliverAt.IsZero() || lag.Queues[i].Offset <= latest.Offset && !isFailure(outcome):
		g.Standing, g.DueAt = pending, latest.DeliverAt
	case lag.Queues[i].Offset <= latest.Offset:
		g.Standing = standingRetrying // in place, as an ordered consumer does
	case outcome == admin.TraceOK || !s.mayBeLeased(ctx, group, lag, lag.Queues[i]):
		g.Standing = done
	case isFailure(outcome):
		g.Standing = standingRetrying
	default:
		g.Standing = standingPopped
	}
	return g, nil
}

// copiesOf returns a group's retries and dead letters of a message, in the order in which the broker wrote them.
func (s *session) copiesOf(ctx context.Context, group string, d *rocketmq.Delivery) (copies []*rocketmq.Delivery, _ error) {
	ns := protocol.Namespace(s.config.Namespace)
	for _, topic := range []string{
		protocol.RetryTopic(group), protocol.DeadLetterTopic(group),
		protocol.PopRetryV1.Topic(group, ns.Wrap(d.Topic)), protocol.PopRetryV2.Topic(group, ns.Wrap(d.Topic)),
	} {
		found, err := s.admin.FindByID(ctx, topic, d.ID, admin.OnBrokers(d.Queue.Broker))
		if err != nil && !errors.Is(err, admin.ErrNotFound) && !errors.Is(err, rocketmq.ErrTopicNotFound) {
			return nil, err
		}
		copies = append(copies, found...)
	}
	slices.SortFunc(copies, func(a, b *rocketmq.Delivery) int {
		return cmp.Compare(origin.Of(a).CommitLogOffset, origin.Of(b).CommitLogOffset)
	})
	return copies, nil
}

// mayBeLeased reports whether a queue may have popped messages that are not acknowledged. The group's offset has passed those.
func (s *session) mayBeLeased(ctx context.Context, group string, lag admin.Lag, q admin.QueueLag) bool {
	if q.Queue.Topic == protocol.RetryTopic(group) {
		return false // what it holds are retries that wait for their delay
	}
	if !s.isApache(ctx) {
		return q.Held > 0
	}
	members, _ := s.admin.Members(ctx, group, admin.OnBrokers(q.Queue.Broker)) // without them, the retry topics tell
	return members.Type == admin.PopConsumer || slices.ContainsFunc(lag.Queues, func(other admin.QueueLag) bool {
		return protocol.IsRetryTopic(other.Queue.Topic) && other.Queue.Topic != protocol.RetryTopic(group)
	})
}

// lastOutcome returns how a group's latest traced delivery since a time ended, or nothing.
func lastOutcome(events []admin.TraceEvent, group string, since time.Time) (outcome admin.TraceStatus) {
	for _, e := range events {
		if e.Kind == admin.TraceDelivery && e.Group == group && !e.Time.Before(since) {
			outcome = e.Status
		}
	}
	return outcome
}

func isFailure(outcome admin.TraceStatus) bool {
	return outcome == admin.TraceFailed || outcome == admin.TraceTimedOut
}
