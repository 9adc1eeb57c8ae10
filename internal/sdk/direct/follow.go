package direct

import (
	"context"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// followHold is shorter than Java's 15 s because a parked pull hears of neither a reset nor messages that its filter skips.
// With many groups it grows, up to longestHold.
const followHold, longestHold = 5 * time.Second, 30 * time.Second

// follower implements [transport.Follower]. A failover, a power cut or a deletion can take a queue's
// newest messages, and others then get offsets that were already read. It tells by their store times.
type follower struct {
	reader          *queueReader
	topic           transport.Topic
	mayBroadcastFor time.Duration
	request         pullRequest // the next, apart from its range
	stride          pullStride

	last     int64     // the offset of the newest message seen
	storedAt time.Time // its store time, or zero if there is none
	next     int64     // where the last pull ended
	server   string    // that answered it
	doubt    bool      // the log may have changed since a master last confirmed it
}

func (r *queueReader) Follow(q rocketmq.Queue, sub transport.Subscription, mayBroadcastFor time.Duration) transport.Follower {
	request := pullRequest{PullRequest: transport.PullRequest{Queue: q, Filter: sub.Filter, Hold: followHold}, subVersion: sub.Version}
	return &follower{reader: r, topic: sub.Topic, mayBroadcastFor: mayBroadcastFor, request: request}
}

func (f *follower) End(ctx context.Context) (int64, error) {
	end, err := f.reader.in.MaxOffset(ctx, f.reader.wireQueue(f.request.Queue))
	return end, classify(err)
}

func (f *follower) Next(ctx context.Context, wanted transport.PullRange) (transport.Pulled, error) {
	if f.mayBroadcastFor > 0 {
		if err := f.reader.checkBroadcast(ctx, f.reader.wireQueue(f.request.Queue), f.mayBroadcastFor); err != nil {
			return transport.Pulled{}, classify(err)
		}
	}
	result, err := f.pull(ctx, wanted)
	if err != nil {
		if ctx.Err() == nil {
			// Without a hold, the pull that finds the broker back says so at once.
			f.doubt, f.request.Hold, f.request.brokerID = true, 0, protocol.MasterID
		}
		return transport.Pulled{}, err
	}
	f.next, f.server, f.request.brokerID = result.Next, result.Server, result.suggestedID
	f.request.Hold = min(f.reader.in.Stretch(followHold), longestHold)
	if n := len(result.Deliveries); n > 0 {
		f.last, f.storedAt = result.Deliveries[n-1].Offset, result.Deliveries[n-1].StoredAt
	} else if result.Status == transport.PastEnd || result.Status == transport.Reset {
		f.storedAt = time.Time{}
	}
	if f.topic.Kind == transport.OwnRetries {
		own := result.Deliveries[:0]
		for _, d := range result.Deliveries {
			if f.reader.claim(f.topic, &d) {
				own = append(own, d)
			}
		}
		result.Deliveries = own
	}
	return result.Pulled, nil
}

func (f *follower) pull(ctx context.Context, wanted transport.PullRange) (pullResult, error) {
	req := f.request
	req.PullRange = wanted
	if req.Offset > f.next {
		f.storedAt = time.Time{} // The reader has skipped ahead, and does not want what lies between.
	}
	if req.Offset < f.stride.end {
		req.Hold = 0 // There is nothing to wait for, and a long poll costs more to watch.
	}
	f.stride.split(&req)
	result, err := f.reader.pull(ctx, req)
	if err != nil {
		return result, err
	}
	f.doubt = f.doubt || result.Server != f.server || result.Status == transport.PastEnd
	if f.doubt && !result.FromReplica && result.Status != transport.Reset {
		if err := f.confirm(ctx, req, &result); err != nil {
			return result, err
		}
		f.doubt = false
	}
	f.stride.note(req, result)
	return result, nil
}

// confirm changes result unless the log is the one that was seen. Messages that took the place of others are younger than those.
func (f *follower) confirm(ctx context.Context, req pullRequest, result *pullResult) error {
	if f.storedAt.IsZero() {
		return nil
	}
	unseen, err := f.reader.OffsetOf(ctx, req.Queue, transport.Start{Time: f.storedAt.Add(time.Millisecond)})
	switch {
	case err != nil:
	case result.Status == transport.PastEnd:
		result.Next = min(unseen, result.Max) // What the filter skipped may have been replaced too.
	case unseen <= f.last && unseen < req.Offset:
		result.Status, result.Next, result.Deliveries, result.Undecodable = transport.PastEnd, unseen, nil, nil
	}
	return err
}
