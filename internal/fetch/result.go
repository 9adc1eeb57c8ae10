package fetch

import (
	"cmp"
	"errors"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Status is the outcome of a pull. Whatever it is, the next pull starts at Result.Next.
type Status int

const (
	// Found: there is at least one delivery or undecodable record.
	Found Status = iota
	// NoMatch: the filter passed nothing, and Next has moved on.
	NoMatch
	// NoNew: nothing moved. If the pull came back early, as one from a lagging replica does, pause before the next.
	NoNew
	// Expired: the broker no longer has the messages between the offset and Next.
	Expired
	// PastEnd: the offset lies beyond the master's last message, as in a topic that was created anew.
	// Next is the oldest message, unless Follow knows which ones the reader has seen.
	PastEnd
	// Reset: an admin moved the group to Next. Commit it, and let no older commit follow.
	Reset
)

// Result is the answer to a Request.
type Result struct {
	Status Status
	// Deliveries is one slab, in offset order, with tags checked again as text.
	Deliveries []rocketmq.Delivery
	// Undecodable lists records that Next passes but that gave no delivery. Each has an Offset.
	Undecodable []*convert.RecordError

	Next, Min, Max int64
	SuggestedID    int64
	Address        string
	FromReplica    bool

	size int // of the first reply's records
}

// resetRemark is how a broker tells a reset from an offset out of range.
const resetRemark = "OFFSET_RESET"

func (r *Result) interpret(ns protocol.Namespace, req Request, reply instance.PullResult, laterBodies ...[]byte) {
	h := reply.Header
	r.Next, r.Min, r.Max, r.SuggestedID = h.NextOffset, h.MinOffset, h.MaxOffset, h.SuggestedBrokerID
	if reply.Code == protocol.PullOffsetMoved {
		r.interpretMove(req.Offset, reply.Remark)
		return
	}
	if reply.Code == protocol.Success {
		r.size = len(reply.Body)
		r.decode(ns, req, append([][]byte{reply.Body}, laterBodies...), h.OffsetDelta)
	}
	switch {
	case len(r.Deliveries)+len(r.Undecodable) > 0:
		r.Status = Found
	case r.Next > req.Offset:
		r.Status = NoMatch
	default:
		r.Status, r.Next = NoNew, req.Offset
	}
}

func (r *Result) interpretMove(offset int64, remark string) {
	switch {
	case r.FromReplica:
		// Only the master knows where a queue begins and ends.
		r.Status, r.Next = NoNew, offset
	case remark == resetRemark:
		r.Status = Reset
	case offset < r.Min:
		r.Status, r.Next = Expired, r.Min
	case offset > r.Max:
		// The broker may name the queue's end here, which would skip whatever took the place of what is gone.
		r.Status, r.Next = PastEnd, r.Min
	case r.Next == offset:
		r.Status = NoNew
	default:
		r.Status = Reset
	}
}

func (r *Result) decode(ns protocol.Namespace, req Request, bodies [][]byte, offsetDelta int64) {
	expected := req.Offset
	budget := convert.NewBudget(cmp.Or(req.MaxBytes, convert.DefaultBudget))
	if len(bodies) > 1 {
		r.Deliveries = make([]rocketmq.Delivery, 0, req.Max)
	}
	for len(bodies) > 0 {
		known := len(r.Deliveries)
		var err error
		r.Deliveries, err = budget.AppendDeliveries(r.Deliveries, ns, req.Queue.Broker, bodies[0])
		for i := known; i < len(r.Deliveries); i++ {
			d := &r.Deliveries[i]
			d.Offset, d.Queue = d.Offset+offsetDelta, req.Queue
			expected = d.Offset + 1
		}
		if err == nil {
			r.Next, bodies = max(r.Next, expected), bodies[1:]
			continue
		}
		if errors.Is(err, convert.ErrOverBudget) {
			r.Next = expected // The rest is pulled again.
			break
		}
		bad := &convert.RecordError{Offset: -1, Err: err}
		errors.As(err, &bad)
		if bad.Offset += offsetDelta; bad.Offset < expected || bad.Offset >= r.Next {
			bad.Offset = expected
		}
		r.Undecodable, bodies[0], expected = append(r.Undecodable, bad), bad.Rest, bad.Offset+1
		if bad.Rest == nil {
			// Where the record ends is unknown, so those behind it are pulled again.
			r.Next = min(r.Next, expected)
			break
		}
	}
	// An inner batch arrives whole, even when the offset points into it.
	unwanted := func(d *rocketmq.Delivery) bool { return d.Offset < req.Offset || !req.Filter.MatchesTag(d.Tag) }
	for i := range r.Deliveries {
		if unwanted(&r.Deliveries[i]) {
			r.Deliveries = slices.DeleteFunc(r.Deliveries, func(d rocketmq.Delivery) bool { return unwanted(&d) })
			break
		}
	}
}
