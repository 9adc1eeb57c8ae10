package fetch

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

const (
	maxParts = 8
	// maxPartBytes is the size of reply beyond which a round trip is not worth saving.
	maxPartBytes = 128 << 10
)

// stride learns where a broker cuts its replies. Apache's stop at 32 messages whatever is asked,
// so a backlog is read in parts: requests for consecutive offsets that are in flight together.
type stride struct {
	messages, bytes int  // of the last reply that was cut
	repeated        bool // the one before it had as many messages
	end             int64
}

// split has req made in parts, if the queue is known to have the messages for them.
func (s *stride) split(req *Request) {
	if !s.repeated {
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

func (s *stride) note(req Request, got Result) {
	n := len(got.Deliveries)
	switch {
	case got.Status != Found || got.Next != req.Offset+int64(n), req.parts > 1 && n < req.Max:
		*s = stride{}
	case n < req.Max && got.Next < got.Max:
		*s = stride{messages: n, bytes: got.size, repeated: n == s.messages && got.size <= maxPartBytes}
	}
	s.end = got.Max
}

// askInParts returns the first part's reply, extended over the later ones that follow on, and the bodies of those.
func (r *Reader) askInParts(ctx context.Context, addr string, q protocol.Queue, req Request, header protocol.PullRequest) (instance.PullResult, [][]byte, error) {
	parts := max(req.parts, 1)
	header.MaxMessages /= int32(parts)
	header.MaxBytes /= int32(parts)
	offsetOf := func(part int) int64 { return req.Offset + int64(part)*int64(header.MaxMessages) }
	later := make([]func() (instance.PullResult, bool), parts-1)
	for i := range later {
		ahead := header
		ahead.Offset = offsetOf(i + 1)
		later[i] = r.service.PullAhead(ctx, addr, ahead)
	}
	whole, err := r.ask(ctx, addr, q, req, &header)

	var bodies [][]byte
	for i, wait := range later {
		switch part, ok := wait(); {
		case !ok:
		case part.Code == protocol.PullOffsetMoved && part.Remark == resetRemark:
			return part, nil, nil // A broker tells only the first pull that it serves.
		case err == nil && whole.Code == protocol.Success && part.Code == protocol.Success && whole.Header.NextOffset == offsetOf(i+1):
			whole.Header, bodies = part.Header, append(bodies, part.Body)
		}
	}
	return whole, bodies, err
}
