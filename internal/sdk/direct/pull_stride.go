package direct

import (
	"cmp"
	"context"
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	maxParts  = 16
	maxWasted = 6
	// maxPartBytes is the size of reply beyond which a round trip is not worth saving.
	maxPartBytes = 128 << 10
)

// pullStride learns where a broker cuts its replies. Apache's stop at 32 messages whatever is asked,
// so a backlog is read in parts: requests for consecutive offsets that are in flight together.
type pullStride struct {
	messages, bytes int // of the last reply that was cut
	repeats         int // replies in a row before it that had as many messages
	// Each wasted part doubles the repeats that are needed, because replies that are cut by size match only by chance.
	wasted int
	end    int64
}

// split has req made in parts, if the queue is known to have the messages for them.
func (s *pullStride) split(req *pullRequest) {
	if s.repeats < 1<<s.wasted {
		return
	}
	parts := min(int(min(int64(req.Max), s.end-req.Offset))/s.messages, maxParts)
	if req.MaxBytes > 0 {
		parts = min(parts, req.MaxBytes/s.bytes)
	}
	if parts > 1 {
		req.parts, req.Max = parts, parts*s.messages
	}
}

func (s *pullStride) note(req pullRequest, got pullResult) {
	n := len(got.Deliveries)
	switch {
	case req.parts > 1 && n < req.Max:
		*s = pullStride{wasted: min(s.wasted+1, maxWasted)}
	case n == 0 || got.Next != req.Offset+int64(n):
		*s = pullStride{wasted: s.wasted}
	case n == req.Max || got.Next >= got.Max: // not cut
	case n == s.messages && got.size <= maxPartBytes:
		s.bytes, s.repeats = got.size, s.repeats+1
	default:
		s.messages, s.repeats = n, 0
	}
	s.end = got.Max
}

// askInParts returns the first part's reply, extended over the later ones that follow on, and the bodies of those.
func (r *queueReader) askInParts(ctx context.Context, addr string, q protocol.Queue, req pullRequest, header protocol.PullRequest) (instance.PullResult, [][]byte, error) {
	parts := max(req.parts, 1)
	header.MaxMessages /= int32(parts)
	header.MaxBytes /= int32(parts)
	offsetOf := func(part int) int64 { return req.Offset + int64(part)*int64(header.MaxMessages) }
	later := make([]func() (instance.PullResult, error), parts-1)
	for i := range later {
		ahead := header
		ahead.Offset = offsetOf(i + 1)
		later[i] = r.service.PullAhead(ctx, addr, ahead)
	}
	whole, err := r.ask(ctx, addr, q, req, &header)

	var bodies [][]byte
	for i, wait := range later {
		switch part, partErr := wait(); {
		case errors.Is(partErr, remoting.ErrTimeout):
			err = cmp.Or(err, partErr) // The queue has stood still for that long, which must be reported.
		case partErr != nil:
		case part.Code == protocol.PullOffsetMoved && part.Remark == resetRemark:
			return part, nil, nil // A broker tells only the first pull that it serves.
		case err == nil && whole.Code == protocol.Success && part.Code == protocol.Success && whole.Header.NextOffset == offsetOf(i+1):
			whole.Header, bodies = part.Header, append(bodies, part.Body)
		}
	}
	return whole, bodies, err
}
