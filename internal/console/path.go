package console

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

// maxPathGroups is how many of a topic's groups are asked about one message.
const maxPathGroups = 50

// pathView is what became of a message. Without a trace it still has all that the brokers know.
type pathView struct {
	Steps      []step          `json:"steps"`
	Groups     []groupStanding `json:"groups"`
	MoreGroups int             `json:"moreGroups"`
	Traced     bool            `json:"traced"`
	TraceError string          `json:"traceError,omitempty"`
}

// The kinds of step that stored copies show. Traces and the states of dead letters add the others.
const (
	stepStored     admin.TraceKind = "stored"
	stepRetry      admin.TraceKind = "retry"
	stepDeadLetter admin.TraceKind = "dead-letter"
)

type step struct {
	Kind    admin.TraceKind   `json:"kind"`
	Status  admin.TraceStatus `json:"status,omitempty"`
	Time    time.Time         `json:"time"`
	Elapsed time.Duration     `json:"elapsed,omitempty"`
	Group   string            `json:"group,omitempty"`
	Host    string            `json:"host,omitempty"`
	Attempt int               `json:"attempt,omitempty"`
	// Copy is what the broker stored in this step, and DueAt is set while that waits for its delay.
	Copy  *storedCopy `json:"copy,omitempty"`
	DueAt time.Time   `json:"dueAt,omitzero"`
	// Cause and Open are a dead letter's.
	Cause string `json:"cause,omitempty"`
	Open  bool   `json:"open,omitempty"`
}

type storedCopy struct {
	place
	ID string `json:"id"`
}

func storedStep(kind admin.TraceKind, group string, d *rocketmq.Delivery) step {
	return step{Kind: kind, Time: d.StoredAt, Group: group, DueAt: d.DeliverAt, Copy: &storedCopy{place{d.Queue, d.Offset}, d.ID}}
}

// letterSteps returns a message's death, and what was done about it.
func letterSteps(group string, l *admin.Letter) []step {
	death := storedStep(stepDeadLetter, group, l.Delivery)
	if death.Cause, death.Open = l.Cause, l.State == admin.LetterOpen; death.Open {
		return []step{death}
	}
	return []step{death, {Kind: admin.TraceKind(l.State), Time: l.MarkedAt, Group: group}}
}

func (s *session) showPath(ctx context.Context, query url.Values) (v pathView, _ error) {
	d, err := s.message(ctx, query)
	if err != nil {
		return v, err
	}
	topic := s.firstTopic(d)
	if topic != d.Queue.Topic { // a retry or a dead letter: begin with the message itself, if that is still kept
		if found, _ := s.admin.FindByID(ctx, topic, d.ID); len(found) > 0 {
			d = found[0]
		}
	}
	detail, topicErr := s.admin.DescribeTopic(ctx, topic)
	if errors.Is(topicErr, rocketmq.ErrTopicNotFound) {
		topicErr = nil
	}
	v.MoreGroups = max(len(detail.Groups)-maxPathGroups, 0)
	events, traceErr := s.admin.Trace(ctx, d.ID, admin.InTraceTopic(s.config.TraceTopic))
	if v.Traced = len(events) > 0; isFatal(traceErr) {
		v.TraceError, traceErr = explain(traceErr), nil
	}
	d.Topic = topic
	v.Groups, err = inParallel(first(detail.Groups, maxPathGroups), func(group string) (groupStanding, error) { return s.standingOf(ctx, group, d, events) })
	v.Steps = stepsOf(d, events, v.Groups)
	return v, worstError(topicErr, traceErr, err)
}

// stepsOf keeps the send before the store, whatever the two clocks say, and orders the rest by time.
func stepsOf(d *rocketmq.Delivery, events []admin.TraceEvent, groups []groupStanding) []step {
	var sends, later []step
	for _, e := range events {
		traced := step{Kind: e.Kind, Status: e.Status, Time: e.Time, Elapsed: e.Elapsed, Group: e.Group, Host: e.ClientHost, Attempt: e.Attempt}
		if e.Kind == admin.TraceSend {
			sends = append(sends, traced)
		} else {
			later = append(later, traced)
		}
	}
	if sends == nil {
		sends = []step{{Kind: admin.TraceSend, Time: d.BornAt, Host: d.BornHost.Addr().String()}}
	}
	later = slices.Insert(later, 0, storedStep(stepStored, "", d))
	for _, g := range groups {
		later = append(later, g.steps...)
	}
	// Within a millisecond, a retry is queued before the attempt that it causes.
	rank := func(s step) int64 {
		if s.Kind == stepStored || s.Kind == stepRetry {
			return 2 * s.Time.UnixMilli()
		}
		return 2*s.Time.UnixMilli() + 1
	}
	slices.SortStableFunc(later, func(a, b step) int { return cmp.Compare(rank(a), rank(b)) })
	return append(sends, later...)
}
