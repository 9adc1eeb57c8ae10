package producer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// Request sends a message and waits for a consumer to answer it with
// [DefaultProducer.Reply] or Java's MessageUtil.createReplyMessage. It waits
// until ctx's deadline or, without one, for the producer's timeout.
//
// If no reply comes, the request is still stored and may yet be handled; the
// error then matches [rocketmq.ErrOutcomeUnknown] too.
func (p *DefaultProducer) Request(ctx context.Context, message *rocketmq.Message, options ...SendOption) (*rocketmq.Delivery, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(p.timeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	why := transport.SendPurpose{Kind: transport.SendRequest, CorrelationID: uuid.NewString(), ReplyBy: deadline}
	await, forget := p.sender.ExpectReply(why.CorrelationID)
	defer forget()
	result, err := p.send(ctx, message, options, why)
	if !isStored(err) {
		return nil, err
	}
	defer context.AfterFunc(p.ctx, cancel)()
	reply, err := await(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, &noReplyError{id: result.ID, cause: cmp.Or(context.Cause(p.ctx), ctx.Err())}
	}
	return reply, err
}

type noReplyError struct {
	id    string
	cause error
}

func (e *noReplyError) Error() string {
	return fmt.Sprintf("rocketmq: request %s is stored, but no reply came: %v", e.id, e.cause)
}

func (e *noReplyError) Unwrap() []error { return []error{e.cause, rocketmq.ErrOutcomeUnknown} }

func (p *DefaultProducer) announce(ctx context.Context, t *topic, deadline time.Time) error {
	plan, err := p.plan(ctx, t, deadline)
	if err != nil {
		return err
	}
	return t.sender.Announce(ctx, plan.route)
}

// Reply answers a message that was sent with [DefaultProducer.Request] or
// Java's request. The reply's Topic is ignored. It fails if the requester's
// client is no longer connected.
func (p *DefaultProducer) Reply(ctx context.Context, request *rocketmq.Delivery, reply *rocketmq.Message) error {
	via, err := p.sender.ReplyQueue(request)
	if err != nil {
		return err
	}
	if reply == nil {
		return invalid("Message", "it is nil")
	}
	routed := *reply
	routed.Topic = via.Topic
	_, err = p.send(ctx, &routed, []SendOption{ToQueue(via)}, transport.SendPurpose{Kind: transport.SendReply, Request: request})
	if isStored(err) {
		return nil
	}
	return err
}
