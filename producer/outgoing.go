package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// maxPooledBuffer keeps one large message from pinning its memory in the pool.
const maxPooledBuffer = 64 << 10

// placement says how a message gets its queue.
type placement int

const (
	anyQueue    placement = iota // each attempt chooses
	hashedQueue                  // by its sharding key, which a retry may hash again
	fixedQueue                   // it goes there or nowhere
)

// outgoing is a message, or a batch of them, from the call to the broker's answer.
// Values are pooled with their buffers, so that a send allocates almost nothing.
type outgoing struct {
	transport.Outgoing
	topic     *topic
	queue     rocketmq.Queue
	placement placement
	ownBody   []byte // holds the body of an asynchronous send or a batch
	receipt   receipt
	// err is what is wrong with the options or the selector's choice and later, for a message that may share a batch, its outcome.
	err error

	// These are for an asynchronous send.
	done      func(Result, error)
	admission admission
	batchable bool

	shown    *rocketmq.Message // a copy, and only if a hook or selector needs one
	hookCtx  context.Context
	hookInfo *rocketmq.SendInfo
}

// receipt is how the attempts went.
type receipt struct {
	attempts int
	last     transport.SendTarget
	stored   transport.SendReceipt
}

func (p *DefaultProducer) newOutgoing(options []SendOption, why transport.SendPurpose) *outgoing {
	s := p.singles.Get().(*outgoing)
	s.Purpose = why
	applyOptions(s, options, SendOption.applyToSend)
	return s
}

// applyOptions leaves a nil option for encode to report.
func applyOptions[Option comparable](s *outgoing, options []Option, apply func(Option, *outgoing)) {
	var none Option
	for _, option := range options {
		if option == none {
			s.err = errNilOption
		} else {
			apply(option, s)
		}
	}
}

// showsMessages reports whether the application's code is given each message. If not, a message can stay on its sender's stack.
func (p *DefaultProducer) showsMessages() bool { return p.hooks.BeforeSend != nil || p.selector != nil }

func (p *DefaultProducer) recycle(s *outgoing) {
	pool := &p.singles
	if s.Items > 0 {
		pool = &p.batches
	} else if cap(s.ownBody) > maxPooledBuffer {
		s.ownBody = nil
	}
	header, body := s.Header[:0], s.ownBody[:0]
	*s = outgoing{}
	s.Header, s.ownBody = header, body
	pool.Put(s)
}

// prepare is encode and then observe. After a nil return the caller must call finish.
func (p *DefaultProducer) prepare(ctx context.Context, s *outgoing, m *rocketmq.Message) error {
	if err := p.encode(s, m); err != nil {
		return err
	}
	err := p.observe(ctx, s)
	if err != nil {
		_, _ = p.finish(s, err)
	}
	return err
}

// encode checks a message and has the transport give it an id and encode it. It does no I/O.
func (p *DefaultProducer) encode(s *outgoing, m *rocketmq.Message) (err error) {
	if s.err != nil {
		return s.err
	}
	if m == nil {
		return invalid("Message", "it is nil")
	}
	if s.topic, err = p.topic(m.Topic); err != nil {
		return invalid("Topic", "%v", err)
	}
	if err := p.validate(s, m); err != nil {
		return err
	}
	if p.showsMessages() {
		shown := *m
		s.shown = &shown
	}
	s.Message, s.BornAt = *m, time.Now()
	return s.topic.sender.Encode(&s.Outgoing)
}

// observe calls the BeforeSend hook and adds the properties that it set.
func (p *DefaultProducer) observe(ctx context.Context, s *outgoing) error {
	if p.hooks.BeforeSend == nil {
		return nil
	}
	s.hookInfo = &rocketmq.SendInfo{Group: p.group, ID: string(s.ID[:]), Message: s.shown, Transactional: s.Purpose.Kind == transport.SendHalf}
	s.hookCtx = p.hooks.BeforeSend(ctx, s.hookInfo)
	if err := s.topic.sender.SetProperties(&s.Outgoing, s.hookInfo.Properties); err != nil {
		return fmt.Errorf("%w (after a BeforeSend hook added to them)", err)
	}
	return nil
}

// finish makes the caller's result and calls the AfterSend hook.
func (p *DefaultProducer) finish(s *outgoing, err error) (Result, error) {
	last, stored := &s.receipt.last, &s.receipt.stored
	result := Result{ID: stored.ID}
	if result.ID == "" {
		result.ID = string(s.ID[:])
	}
	var queue rocketmq.Queue
	if last.Broker != "" {
		queue = rocketmq.Queue{Topic: s.topic.name, Broker: last.Broker, ID: stored.QueueID}
	}
	if isStored(err) {
		result.OffsetID, result.Queue, result.Offset, result.RecallHandle = stored.OffsetID, queue, stored.Offset, stored.RecallHandle
	}
	if s.hookInfo != nil {
		p.hooks.AfterSend(s.hookCtx, s.hookInfo, rocketmq.SendOutcome{
			Queue: queue, Offset: result.Offset, OffsetID: result.OffsetID,
			Address: last.Addr, Region: stored.Region, TraceOff: stored.TraceOff,
			Attempts: s.receipt.attempts, Elapsed: time.Since(s.BornAt), Err: err,
		})
	}
	return result, err
}

func isStored(err error) bool { return err == nil || errors.Is(err, rocketmq.ErrNotDurable) }
