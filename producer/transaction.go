package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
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
	running map[string]map[string]*halfMessage
}

// halfMessage is what it takes to end a transaction.
type halfMessage struct {
	addr    string
	message *rocketmq.Message
	header  protocol.EndTransactionRequest
}

// NewTransactional returns a producer for the topics. All producers of the
// group must be able to answer for each other's transactions, with check. It
// does no I/O. Call [TransactionalProducer.Run].
func NewTransactional(client *rocketmq.Client, group string, topics []string, check CheckFunc, options ...Option) (*TransactionalProducer, error) {
	if check == nil || len(topics) == 0 {
		return nil, errors.New("rocketmq: a transactional producer needs its topics and a check function")
	}
	if group == protocol.DefaultProducerGroup {
		return nil, errors.New("rocketmq: a transactional producer needs a group of its own, or its checks go to producers that cannot answer")
	}
	for _, topic := range topics {
		if err := protocol.CheckTopic(topic); err != nil {
			return nil, fmt.Errorf("rocketmq: %w", err)
		}
	}
	t := &TransactionalProducer{topics: slices.Clone(topics), check: check, running: make(map[string]map[string]*halfMessage)}
	if err := t.producer.open(client, append(slices.Clip(options), WithGroup(group)), t.answerCheck); err != nil {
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
	for _, topic := range t.topics {
		defer p.in.Watch(p.in.Namespace().Wrap(topic), func() {})()
	}
	select {
	case <-ctx.Done():
	case <-p.closed:
	}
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
	s := t.newHalf(options)
	defer p.recycle(s)
	if err := p.prepare(ctx, s, message); err != nil {
		return TransactionResult{}, err
	}
	id := string(s.id[:])
	t.begin(id)
	defer t.conclude(id)
	var err error
	deadline := p.deadline(ctx, s.born)
	if s.key != "" {
		// A message takes its place in the queue on commit, so the key is held until then.
		if err = p.keys.acquire(ctx, s.topicKey(), deadline); err == nil {
			defer p.keys.release(s.topicKey())
		}
	}
	if err == nil {
		err = p.deliver(ctx, s, deadline)
	}
	result, err := p.finish(s, err)
	if !isStored(err) {
		return TransactionResult{Result: result}, err
	}
	return t.transact(ctx, message, result, &s.receipt, err, local)
}

func (t *TransactionalProducer) newHalf(options []TransactionOption) *outgoing {
	s := t.producer.newOutgoing(nil, purpose{transactional: true})
	applyOptions(&s.sendSettings, options, TransactionOption.applyToTransaction)
	s.sysFlag = protocol.SysFlagPrepared
	s.system = protocol.AppendProperty(nil, protocol.PropHalfMessage, "true")
	s.system = protocol.AppendProperty(s.system, protocol.PropProducerGroup, t.producer.wireGroup)
	if s.checkAfter > 0 {
		s.system = protocol.AppendProperty(s.system, protocol.PropCheckImmunitySec, strconv.FormatInt(int64((s.checkAfter-1)/time.Second)+1, 10))
	}
	return s
}

// transact follows a half message that was stored; notDurable is nil if that was done safely.
func (t *TransactionalProducer) transact(ctx context.Context, message *rocketmq.Message, result Result, stored *receipt, notDurable error, local LocalFunc) (TransactionResult, error) {
	p, topic := &t.producer, result.Queue.Topic
	_, logOffset, err := protocol.ParseOffsetID(result.OffsetID)
	if err != nil {
		return TransactionResult{Result: result}, fmt.Errorf("rocketmq: the local transaction did not run: answer of %s: %w", stored.addr, err)
	}
	half := &halfMessage{addr: stored.addr, message: message, header: protocol.EndTransactionRequest{
		ProducerGroup: string(p.wireGroup), Topic: p.in.Namespace().Wrap(topic), BrokerName: stored.broker,
		QueueOffset: stored.QueueOffset, LogOffset: logOffset, MessageID: result.ID, TransactionID: string(stored.TransactionID),
	}}
	// The broker is told even if the caller has stopped waiting, since the local transaction has happened.
	ending := context.WithoutCancel(ctx)
	if notDurable != nil {
		var refusal *rocketmq.ResponseError
		errors.As(notDurable, &refusal)
		return TransactionResult{result, Rollback, t.end(ending, half, Rollback) == nil},
			fmt.Errorf("rocketmq: rolled back without running the local transaction, as the half message was not flushed or replicated in time: %w", refusal)
	}

	began := time.Now()
	state, err := t.decide("a local transaction", topic, func() (State, error) { return local(ctx, result) })
	checked := t.conclude(result.ID)
	checksBegan := len(checked) > 0 || time.Since(began) > firstCheckAfter

	unconfirmed := t.end(ending, cmp.Or(checked[half.addr], half), state)
	if err != nil {
		return TransactionResult{Result: result}, fmt.Errorf("%w: local transaction: %w", rocketmq.ErrOutcomeUnknown, err)
	}
	if state == Commit && unconfirmed != nil && (checksBegan || isFinalRefusal(unconfirmed)) {
		err = fmt.Errorf("%w: the local transaction committed, but the broker did not confirm it and may have no check left: %s",
			rocketmq.ErrOutcomeUnknown, unconfirmed.Error())
	}
	return TransactionResult{result, state, state != Unknown && unconfirmed == nil}, err
}

// firstCheckAfter is the brokers' default transactionTimeOut. A transaction that is older may have been checked
// through another producer of the group.
const firstCheckAfter = 6 * time.Second

// isFinalRefusal reports whether a broker looked at an end and refused it, rather than being unable to take it just now.
func isFinalRefusal(err error) bool {
	var refusal *rocketmq.ResponseError
	return errors.As(err, &refusal) &&
		!slices.Contains([]int32{protocol.SystemBusy, protocol.ServiceNotAvailable, protocol.SlaveNotAvailable, protocol.GoAway}, refusal.Code)
}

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
func (t *TransactionalProducer) end(ctx context.Context, half *halfMessage, state State) (err error) {
	p, header := &t.producer, half.header
	if p.hooks.AfterTransaction != nil {
		defer func(began time.Time) { t.observeEnd(ctx, half, state, time.Since(began), err) }(time.Now())
	}
	switch state {
	case Commit:
		header.Outcome = protocol.SysFlagCommit
	case Rollback:
		header.Outcome = protocol.SysFlagRollback
	default:
		return nil // Brokers do nothing with it, and do not even answer.
	}
	_, err = p.in.Do(ctx, half.addr, protocol.NewRequest(protocol.ReqEndTransaction, &header, nil))
	if err != nil {
		t.unsettled(half, "the broker did not confirm the "+state.String()+" of a transaction", err)
	}
	return err
}

func (t *TransactionalProducer) observeEnd(ctx context.Context, half *halfMessage, state State, elapsed time.Duration, err error) {
	p := &t.producer
	info := &rocketmq.TransactionInfo{
		Group: p.group, ID: half.header.MessageID, Message: half.message, Address: half.addr,
		Commit: state == Commit, Rollback: state == Rollback, FromCheck: half.header.FromCheck, Elapsed: elapsed, Err: err,
	}
	_ = p.guard("an AfterTransaction hook", half.message.Topic, func() { p.hooks.AfterTransaction(ctx, info) })
}

func (t *TransactionalProducer) unsettled(half *halfMessage, detail string, err error) {
	p := &t.producer
	convert.Emit(p.client, rocketmq.Event{
		Kind: rocketmq.EventTransactionUnsettled, Group: p.group, Topic: p.in.Namespace().Unwrap(half.header.Topic),
		MessageID: half.header.MessageID, Address: half.addr, Detail: detail, Err: err,
	})
}

func (t *TransactionalProducer) answerCheck(ctx context.Context, addr string, check *protocol.CheckTransactionRequest, record []byte) {
	p := &t.producer
	if !p.enter() {
		return
	}
	defer p.leave()
	half := &halfMessage{addr: addr, header: protocol.EndTransactionRequest{
		ProducerGroup: string(p.wireGroup), BrokerName: check.BrokerName, FromCheck: true,
		QueueOffset: check.QueueOffset, LogOffset: check.LogOffset, MessageID: check.MessageID, TransactionID: check.TransactionID,
	}}
	deliveries, err := convert.Deliveries(p.in.Namespace(), check.BrokerName, record)
	if err != nil || len(deliveries) == 0 {
		t.unsettled(half, "the message of a transaction check cannot be read", err)
		return
	}
	d := &deliveries[0]
	half.message, half.header.Topic, half.header.MessageID = &d.Message, p.in.Namespace().Wrap(d.Topic), d.ID
	if t.deferToLocal(half) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	state, err := t.decide("a transaction check", d.Topic, func() (State, error) { return t.check(ctx, d) })
	if err != nil {
		t.unsettled(half, "the check function failed", err)
	}
	_ = t.end(ctx, half, state) // A failure is reported as an event.
}

func (t *TransactionalProducer) begin(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running[id] = nil
}

// conclude leaves later checks to the check function, and returns the copies that were asked about before.
func (t *TransactionalProducer) conclude(id string) map[string]*halfMessage {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.running, id)
	return t.running[id]
}

// deferToLocal leaves a check to the local function if that has yet to return, or even to begin. Apache's brokers store
// the half message anew for each check, so the outcome must go to that copy, or it would be checked and committed again.
func (t *TransactionalProducer) deferToLocal(half *halfMessage) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := half.header.MessageID
	copies, running := t.running[id]
	if !running {
		return false
	}
	if copies == nil {
		copies = make(map[string]*halfMessage)
		t.running[id] = copies
	}
	copies[half.addr] = half
	return true
}
