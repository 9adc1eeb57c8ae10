package direct

import (
	"cmp"
	"errors"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

type pullResult struct {
	transport.Pulled
	suggestedID int64 // the member of the replica group to ask next
	size        int   // of the first reply's records
}

// resetRemark is how a broker tells a reset from an offset out of range.
const resetRemark = "OFFSET_RESET"

func (r *pullResult) interpret(ns protocol.Namespace, req pullRequest, reply instance.PullResult, laterBodies ...[]byte) {
	h := reply.Header
	r.Next, r.Min, r.Max, r.suggestedID = h.NextOffset, h.MinOffset, h.MaxOffset, h.SuggestedBrokerID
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
		r.Status = transport.Found
	case r.Next > req.Offset:
		r.Status = transport.NoMatch
	default:
		r.Status, r.Next = transport.NoNew, req.Offset
	}
}

func (r *pullResult) interpretMove(offset int64, remark string) {
	switch {
	case r.FromReplica:
		// Only the master knows where a queue begins and ends.
		r.Status, r.Next = transport.NoNew, offset
	case remark == resetRemark:
		r.Status = transport.Reset
	case offset < r.Min:
		r.Status, r.Next = transport.Expired, r.Min
	case offset > r.Max:
		// The broker may name the queue's end here, which would skip whatever took the place of what is gone.
		r.Status, r.Next = transport.PastEnd, r.Min
	case r.Next == offset:
		r.Status = transport.NoNew
	default:
		r.Status = transport.Reset
	}
}

func (r *pullResult) decode(ns protocol.Namespace, req pullRequest, bodies [][]byte, offsetDelta int64) {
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
		record := transport.BadRecord{Offset: bad.Offset, Err: bad}
		if bad.Rest != nil || bad.CommitLogOffset > 0 {
			record.StandIn = standIn(req.Queue.Topic, bad.CommitLogOffset)
			record.StandIn.Queue, record.StandIn.Offset = req.Queue, bad.Offset
		}
		r.Undecodable, bodies[0], expected = append(r.Undecodable, record), bad.Rest, bad.Offset+1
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

// standIn returns enough of a delivery to send back a record that cannot be decoded.
func standIn(topic string, logOffset int64) *rocketmq.Delivery {
	d := &rocketmq.Delivery{Message: rocketmq.Message{Topic: topic}}
	origin.Of(d).CommitLogOffset = logOffset
	return d
}
