package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// State is how a local transaction stands.
type State int

const (
	// Unknown leaves the message hidden. The broker asks again later.
	Unknown State = iota
	// Commit delivers the message.
	Commit
	// Rollback discards the message.
	Rollback
)

// String returns "unknown", "commit" or "rollback".
func (s State) String() string {
	switch s {
	case Commit:
		return "commit"
	case Rollback:
		return "rollback"
	default:
		return "unknown"
	}
}

// LocalFunc runs the local transaction once the half message is stored. It
// should record half.ID, or a key of the message, for the [CheckFunc] to find.
// An error or a panic means [Unknown].
type LocalFunc func(ctx context.Context, half Result) (State, error)

// CheckFunc tells a broker how the local transaction of a message ended. It
// may be asked about a transaction of any producer of the group, more than
// once, and concurrently, so it must answer from durable state. An error or a
// panic means [Unknown].
type CheckFunc func(ctx context.Context, half *rocketmq.Delivery) (State, error)

// TransactionResult is how a transactional send ended.
type TransactionResult struct {
	// Result describes the half message.
	Result
	// State is what the local transaction returned.
	State State
	// Settled is true if the broker confirmed a commit or a rollback.
	// Otherwise it asks the group's [CheckFunc], unless it has used up its checks.
	// That is the usual way through a proxy's remoting port.
	Settled bool
}

// TransactionSender is what code that only sends needs of a [TransactionalProducer].
type TransactionSender interface {
	// Send is [TransactionalProducer.Send].
	Send(ctx context.Context, message *rocketmq.Message, local LocalFunc, options ...TransactionOption) (TransactionResult, error)
}

// TransactionalProducer sends messages that are delivered only if a local
// transaction commits. It is safe for concurrent use.
type TransactionalProducer struct {
	producer DefaultProducer
	topics   []string
	check    CheckFunc

	mu sync.Mutex
	// running holds the transactions from before their send until their local function has returned,
	// by message id, each with the copies of its half message that brokers have asked about, by address.
	running map[string]map[string]*transport.HalfMessage
}

// NewTransactional returns a producer for the topics. All producers of the
// group must be able to answer for each other's transactions, with check. It
// does no I/O. Call [TransactionalProducer.Run].
func NewTransactional(client *rocketmq.Client, group string, topics []string, check CheckFunc, options ...Option) (*TransactionalProducer, error) {
	if check == nil || len(topics) == 0 {
		return nil, errors.New("rocketmq: a transactional producer needs its topics and a check function")
	}
	if group == defaultGroup {
		return nil, errors.New("rocketmq: a transactional producer needs a group of its own, or its checks go to producers that cannot answer")
	}
	t := &TransactionalProducer{topics: slices.Clone(topics), check: check, running: make(map[string]map[string]*transport.HalfMessage)}
	config := transport.SenderConfig{Check: t.answerCheck, CheckTopics: t.topics}
	if err := t.producer.open(client, append(slices.Clip(options), option(func(s *settings) { s.group = group })), config); err != nil {
		return nil, err
	}
	return t, nil
}

// Run stays in touch with the brokers of the topics, so that they can ask about
// open transactions, those of a crashed predecessor too, even while this
// producer sends nothing. It blocks until ctx ends or the producer is closed.
// It then closes the producer, giving sends under way the producer's timeout.
func (t *TransactionalProducer) Run(ctx context.Context) error {
	p := &t.producer
	p.sender.InviteChecks(p.ctx)
	_ = syncx.Await(ctx, p.closed)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.timeout)
	defer cancel()
	return p.Close(ctx)
}

// Close is [DefaultProducer.Close]. It also waits for checks under way, and ends Run.
func (t *TransactionalProducer) Close(ctx context.Context) error { return t.producer.Close(ctx) }

// Send stores the message hidden, runs local, and tells the broker the outcome.
//
// If the half message is not safely stored, local does not run. If local fails
// or panics, the error wraps its error and [rocketmq.ErrOutcomeUnknown], and
// the check function decides.
//
// A broker gives a transaction up after transactionCheckMax checks. If it
// refuses a commit, or does not confirm one after checks may have begun, the
// message may never be delivered although local has committed. The error is
// then [rocketmq.ErrOutcomeUnknown], with State [Commit] and Settled false.
// Otherwise the error is nil, whatever the state.
func (t *TransactionalProducer) Send(ctx context.Context, message *rocketmq.Message, local LocalFunc, options ...TransactionOption) (TransactionResult, error) {
	p := &t.producer
	if local == nil {
		return TransactionResult{}, errors.New("rocketmq: a transactional send needs a local function")
	}
	if message != nil && !slices.Contains(t.topics, message.Topic) {
		return TransactionResult{}, invalid("Topic", "%q was not given to NewTransactional, so nobody would answer its checks after a restart", message.Topic)
	}
	if !p.enter() {
		return TransactionResult{}, rocketmq.ErrClosed
	}
	defer p.leave()
	s := p.newOutgoing(nil, transport.SendPurpose{Kind: transport.SendHalf})
	defer p.recycle(s)
	applyOptions(s, options, TransactionOption.applyToTransaction)
	if err := p.prepare(ctx, s, message); err != nil {
		return TransactionResult{}, err
	}
	id := string(s.ID[:])
	t.begin(id)
	defer t.conclude(id)
	deadline := p.deadline(ctx, s.BornAt)
	err := p.queues.acquire(ctx, s.topicKey(), deadline)
	if err == nil {
		defer p.queues.release(s.topicKey()) // A message takes its place in the queue on commit, so the key is held until then.
		err = p.deliver(ctx, s, deadline)
	}
	result, err := p.finish(s, err)
	if !isStored(err) {
		return TransactionResult{Result: result}, err
	}
	return t.transact(ctx, message, result, s.receipt.stored.Half, err, local)
}

// transact follows a half message that was stored; notDurable is nil if that was done safely.
func (t *TransactionalProducer) transact(ctx context.Context, message *rocketmq.Message, result Result, half *transport.HalfMessage, notDurable error, local LocalFunc) (TransactionResult, error) {
	// The broker is told even if the caller has stopped waiting, since the local transaction has happened.
	ending := context.WithoutCancel(ctx)
	if notDurable != nil {
		var refusal *rocketmq.ResponseError
		errors.As(notDurable, &refusal)
		return TransactionResult{result, Rollback, t.end(ending, half, message, Rollback) == nil},
			fmt.Errorf("rocketmq: rolled back without running the local transaction, as the half message was not flushed or replicated in time: %w", refusal)
	}

	began := time.Now()
	state, err := t.decide("a local transaction", result.Queue.Topic, func() (State, error) { return local(ctx, result) })
	checked := t.conclude(result.ID)
	checksBegan := len(checked) > 0 || time.Since(began) > firstCheckAfter

	unconfirmed := t.end(ending, cmp.Or(checked[half.Addr], half), message, state)
	if err != nil {
		return TransactionResult{Result: result}, fmt.Errorf("%w: local transaction: %w", rocketmq.ErrOutcomeUnknown, err)
	}
	if state == Commit && unconfirmed != nil && (checksBegan || transport.FailureOf(unconfirmed) == transport.Refused) {
		err = fmt.Errorf("%w: the local transaction committed, but the broker did not confirm it and may have no check left: %s",
			rocketmq.ErrOutcomeUnknown, unconfirmed.Error())
	}
	return TransactionResult{result, state, state != Unknown && unconfirmed == nil}, err
}

// firstCheckAfter is the brokers' default transactionTimeOut. A transaction that is older may have been checked
// through another producer of the group.
const firstCheckAfter = 6 * time.Second

func (t *TransactionalProducer) decide(what, topic string, callback func() (State, error)) (state State, err error) {
	if panicked := t.producer.guard(what, topic, func() { state, err = callback() }); panicked != nil {
		err = panicked
	}
	if err != nil || state != Commit && state != Rollback {
		return Unknown, err
	}
	return state, nil
}

// end tells the broker a commit or a rollback. It never retries, because Apache's brokers deliver once per commit.
func (t *TransactionalProducer) end(ctx context.Context, half *transport.HalfMessage, message *rocketmq.Message, state State) (err error) {
	p, began := &t.producer, time.Now()
	if state != Unknown { // Brokers do nothing with that, and do not even answer.
		err = half.End(ctx, state == Commit)
	}
	elapsed := time.Since(began)
	if err != nil && !errors.Is(err, transport.ErrLeftToCheck) {
		t.unsettled(half, message.Topic, "the broker did not confirm the "+state.String()+" of a transaction", err)
	}
	if p.hooks.AfterTransaction != nil {
		info := &rocketmq.TransactionInfo{
			Group: p.group, ID: half.ID, Message: message, Address: half.Addr,
			Commit: state == Commit, Rollback: state == Rollback, FromCheck: half.FromCheck, Elapsed: elapsed, Err: err,
		}
		_ = p.guard("an AfterTransaction hook", message.Topic, func() { p.hooks.AfterTransaction(ctx, info) })
	}
	return err
}

func (t *TransactionalProducer) unsettled(half *transport.HalfMessage, topic, detail string, err error) {
	convert.Emit(t.producer.client, rocketmq.Event{
		Kind: rocketmq.EventTransactionUnsettled, Group: t.producer.group, Topic: topic,
		MessageID: half.ID, Address: half.Addr, Detail: detail, Err: err,
	})
}

func (t *TransactionalProducer) answerCheck(ctx context.Context, half *transport.HalfMessage, d *rocketmq.Delivery, unreadable error) {
	p := &t.producer
	if !p.enter() {
		return
	}
	defer p.leave()
	if d == nil {
		t.unsettled(half, "", "the message of a transaction check cannot be read", unreadable)
		return
	}
	if t.deferToLocal(half) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	state, err := t.decide("a transaction check", d.Topic, func() (State, error) { return t.check(ctx, d) })
	if err != nil {
		t.unsettled(half, d.Topic, "the check function failed", err)
	}
	_ = t.end(ctx, half, &d.Message, state) // A failure is reported as an event.
}

func (t *TransactionalProducer) begin(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running[id] = make(map[string]*transport.HalfMessage)
}

// conclude leaves later checks to the check function, and returns the copies that were asked about before.
func (t *TransactionalProducer) conclude(id string) map[string]*transport.HalfMessage {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.running, id)
	return t.running[id]
}

// deferToLocal leaves a check to the local function if that has yet to return, or even to begin. Apache's brokers store
// the half message anew for each check, so the outcome must go to that copy, or it would be checked and committed again.
func (t *TransactionalProducer) deferToLocal(half *transport.HalfMessage) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	copies, running := t.running[half.ID]
	if running {
		copies[half.Addr] = half
	}
	return running
}
