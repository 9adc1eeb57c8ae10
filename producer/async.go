package producer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// asyncRequests bounds the asynchronous sends on the wire. Apache's brokers refuse
// what waits in their queue for 200 ms, so the rest of the buffer waits here.
const asyncRequests = 256

// AsyncSender is what code that sends in the background needs of a [DefaultProducer].
type AsyncSender interface {
	// SendAsync is [DefaultProducer.SendAsync].
	SendAsync(ctx context.Context, message *rocketmq.Message, done func(Result, error), options ...SendOption) error
	// Flush is [DefaultProducer.Flush].
	Flush(ctx context.Context) error
}

// SendAsync copies a message and sends it in the background. It blocks while
// the buffer is full (see [WithAsyncBuffer]); ctx bounds only that wait.
// The producer's timeout starts when the message's turn has come.
//
// If it returns nil, done is called exactly once with what Send would have
// returned; otherwise done is not called. Callbacks run concurrently, on
// goroutines of their own, and may block or call Send. They hold their place
// in the buffer, so they must not wait for SendAsync, Flush or Close.
//
// Up to 256 requests are in flight, and one per sharding key. Messages that
// queue up go together in one request, each with its own result and a key's in
// order. Those with a delay or a body to compress go alone.
//
// When a message with a sharding key fails, the asynchronous sends of that key
// that are already queued fail with [rocketmq.ErrEarlierSendFailed], so that
// none is stored without it. Later calls, and synchronous sends, go ahead.
func (p *DefaultProducer) SendAsync(ctx context.Context, message *rocketmq.Message, done func(Result, error), options ...SendOption) error {
	if done == nil {
		return errors.New("rocketmq: SendAsync needs a callback; SendOneway needs none")
	}
	if !p.enter() {
		return rocketmq.ErrClosed
	}
	defer p.leave()
	if p.showsMessages() {
		message = cloneMessage(message)
	}
	s := p.newOutgoing(options, transport.SendPurpose{})
	if err := p.prepare(ctx, s, message); err != nil {
		p.recycle(s)
		return err
	}
	admission, err := p.async.admit(ctx, len(s.Message.Body)+len(s.Header))
	if err != nil {
		_, err = p.finish(s, fmt.Errorf("rocketmq: wait for room in the asynchronous buffer: %w", err))
		p.recycle(s)
		return err
	}
	if !p.showsMessages() {
		s.ownBody = append(s.ownBody, s.Message.Body...)
		s.Message.Body = s.ownBody
	}
	s.admission, s.done, s.batchable = admission, done, p.mayBatchUnasked(s)
	p.busy.Inc()
	if s.Message.ShardingKey != "" || s.batchable && p.goesAnywhere(s) {
		p.queues.add(s)
	} else {
		go p.sendAlone(s)
	}
	return nil
}

func (p *DefaultProducer) sendAlone(s *outgoing) {
	p.async.requests <- struct{}{}
	s.err = p.deliver(p.ctx, s, time.Now().Add(p.timeout))
	<-p.async.requests
	p.callBack(s)
}

// callBack ends an asynchronous send, whose outcome is in s.
func (p *DefaultProducer) callBack(s *outgoing) {
	defer p.leave()
	defer p.async.release(s.admission)
	result, err := p.finish(s, s.err)
	topic, done := s.topic.name, s.done
	p.recycle(s)
	_ = p.guard("a SendAsync callback", topic, func() { done(result, err) })
}

// earlierFailed is the error of the messages that must not overtake failed. It only quotes the cause, because they
// are surely not stored and may well be valid.
func earlierFailed(failed *outgoing, cause error) error {
	if errors.Is(cause, rocketmq.ErrClosed) {
		return fmt.Errorf("%w: message %s: %w", rocketmq.ErrEarlierSendFailed, string(failed.ID[:]), rocketmq.ErrClosed)
	}
	return fmt.Errorf("%w: message %s: %s", rocketmq.ErrEarlierSendFailed, string(failed.ID[:]), cause.Error())
}

func cloneMessage(m *rocketmq.Message) *rocketmq.Message {
	if m == nil {
		return nil
	}
	clone := *m
	clone.Keys, clone.Properties, clone.Body = slices.Clone(m.Keys), maps.Clone(m.Properties), slices.Clone(m.Body)
	return &clone
}

// Flush waits until the callbacks of all earlier SendAsync calls have returned,
// and earlier one-way messages are written. Whether each was stored is for its
// callback to say.
func (p *DefaultProducer) Flush(ctx context.Context) error {
	if err := p.async.flush(ctx); err != nil {
		return fmt.Errorf("rocketmq: flush: %w", err)
	}
	return p.sender.Flush(ctx)
}

// asyncBuffer accounts for the asynchronous sends from admission to the end of their callbacks.
type asyncBuffer struct {
	messages, bytes *semaphore.Weighted
	maxBytes        int64
	requests        chan struct{}

	mu sync.Mutex
	// Each flush begins a generation and waits only for the earlier ones, or a busy producer would never be flushed.
	generation uint64
	pending    map[uint64]int  // sends by generation, without zeros
	drained    syncx.Broadcast // raised when a generation has no sends left
}

type admission struct {
	generation uint64
	bytes      int64
}

func (b *asyncBuffer) init(messages, bytes int) {
	b.maxBytes = int64(bytes)
	b.messages, b.bytes = semaphore.NewWeighted(int64(messages)), semaphore.NewWeighted(b.maxBytes)
	b.requests, b.pending = make(chan struct{}, asyncRequests), make(map[uint64]int)
}

func (b *asyncBuffer) admit(ctx context.Context, size int) (admission, error) {
	t := admission{bytes: min(int64(size), b.maxBytes)}
	if err := b.messages.Acquire(ctx, 1); err != nil {
		return t, err
	}
	if err := b.bytes.Acquire(ctx, t.bytes); err != nil {
		b.messages.Release(1)
		return t, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.generation = b.generation
	b.pending[t.generation]++
	return t, nil
}

func (b *asyncBuffer) release(t admission) {
	b.bytes.Release(t.bytes)
	b.messages.Release(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending[t.generation]--; b.pending[t.generation] == 0 {
		delete(b.pending, t.generation)
		b.drained.Raise()
	}
}

func (b *asyncBuffer) flush(ctx context.Context) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.generation++
	for _, earlier := range slices.Collect(maps.Keys(b.pending)) {
		for b.pending[earlier] > 0 && err == nil {
			drained := b.drained.Next()
			b.mu.Unlock()
			err = syncx.Await(ctx, drained)
			b.mu.Lock()
		}
	}
	return err
}
