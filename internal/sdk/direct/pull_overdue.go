package direct

import (
	"context"
	"errors"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// replyGrace is how long an answer that is due may take to arrive.
	replyGrace = 500 * time.Millisecond
	// holdSweep is how late Apache's brokers may end a long poll that no message wakes.
	holdSweep = 5 * time.Second
)

var errReplyLost = errors.New("the broker has a message for the pull, and did not answer it")

// ask makes one pull, and a second if the answer to a long poll is lost. Giving up on every overdue
// poll would be simpler, but one that the broker still holds could then swallow an operator's reset.
func (r *queueReader) ask(ctx context.Context, addr string, q protocol.Queue, req pullRequest, header *protocol.PullRequest) (instance.PullResult, error) {
	if header.HoldMillis == 0 {
		return r.service.Pull(ctx, addr, header)
	}
	due := req.Hold + replyGrace
	if req.Filter != rocketmq.All() {
		due += holdSweep
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	offset := req.Offset
	defer time.AfterFunc(due, func() {
		for pause := 2 * replyGrace; ; pause *= 2 {
			end, err := r.in.MaxOffset(watched, q)
			if err == nil && end > offset && syncx.Sleep(watched, replyGrace) == nil {
				cancel(errReplyLost)
			}
			if err != nil || syncx.Sleep(watched, pause) != nil {
				return
			}
		}
	}).Stop()
	reply, err := r.service.Pull(watched, addr, header)
	if err != nil && errors.Is(context.Cause(watched), errReplyLost) {
		return r.service.Pull(ctx, addr, header) // This one has its whole timeout, in case the first was only slow.
	}
	return reply, err
}
