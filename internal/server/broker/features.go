package broker

import (
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/idempotent"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// features joins delays, transactions, idempotent sends and pop to the core. docs/broker-features.md describes them.
type features struct {
	broker *Broker
	env    *machine.Env

	timers       *timer.Schedule
	transactions *transaction.Coordinator
	tokens       *idempotent.Tokens
	pops         *pop.Service
	popWaiters   popWaiters
}

// newFeatures runs before the store is open.
func newFeatures(b *Broker) *features {
	f := &features{broker: b, env: &machine.Env{Clock: b.clock, Logger: b.log, QueueFor: b.survivingQueue}}
	f.timers, f.tokens = timer.New(f.env), idempotent.New(f.env)
	f.transactions, f.pops = transaction.New(f.env, f), pop.New(f.env, f, b.offsets)
	return f
}

func (f *features) machines() map[store.MachineID]store.Machine {
	return map[store.MachineID]store.Machine{
		store.MachineTimers: f.timers, store.MachineTransactions: f.transactions, store.MachineTokens: f.tokens, store.MachinePops: f.pops,
	}
}

// routes adds requests, which only the leader serves.
func (f *features) routes(add func(code int32, serve handler)) {
	add(protocol.ReqRecall, offLoop(withHeader(f.recall)))
	add(protocol.ReqEndTransaction, f.endTransaction)
	add(protocol.ReqPop, f.pop)
	add(protocol.ReqAck, f.ack)
	add(protocol.ReqBatchAck, f.batchAck)
	add(protocol.ReqChangeInvisible, f.changeInvisible)
	add(protocol.ReqQueryAssignment, offLoop(withBody(f.assignment)))
	add(protocol.ReqSetRequestMode, offLoop(withBody(f.setRequestMode)))
}

// start runs once the store is open, before any request.
func (f *features) start() {
	f.env.Store = f.broker.store
	if f.broker.isLeader() {
		f.lead()
	}
}

// lead begins the background work, which only a leader may do. It may follow stop.
func (f *features) lead() {
	f.timers.Start()
	f.transactions.Start()
	f.pops.Start()
}

// stop ends the background work and waits for it.
func (f *features) stop() {
	f.timers.Stop()
	f.transactions.Stop()
	f.pops.Stop()
}

// prepare sees each message that has a delay, a timer, a transaction or a token, before it is encoded.
func (f *features) prepare(p *put) (err error) {
	var recallHandle string
	switch {
	case p.batch:
	case isHalf(p):
		err = f.beginTransaction(p)
	default:
		recallHandle, err = f.delay(p)
	}
	if err == nil && len(p.token) > 0 {
		err = f.storeOnce(p, recallHandle)
	}
	if recallHandle != "" || len(p.token) > 0 {
		p.settle = func(s *stored) { settleSend(s, recallHandle) }
	}
	return featureError(err)
}

func (f *features) storeOnce(p *put, recallHandle string) error {
	cfg := f.broker.config()
	return f.tokens.Once(&p.entry,
		idempotent.Send{Topic: p.record.Topic, Token: p.token, Item: p.item, QueueID: p.record.QueueID, RecallHandle: recallHandle},
		idempotent.Window{Time: cfg.IdempotentWindow, Messages: cfg.IdempotentMaxTokens})
}

// settleSend gives a repeated send the answer that the first one got.
func settleSend(s *stored, recallHandle string) {
	var first *idempotent.Duplicate
	if errors.As(s.Err, &first) {
		s.Result = store.Result{Offset: first.LogOffset, QueueOffset: first.QueueOffset}
		s.queueID, recallHandle = first.QueueID, first.RecallHandle
	}
	s.recallHandle, s.Err = []byte(recallHandle), featureError(s.Err)
}

// featureError gives an error of the feature packages its response code.
func featureError(err error) error {
	if err == nil {
		return nil
	}
	var refused *remoting.ResponseError
	switch {
	case errors.As(err, &refused):
		return &refusal{refused.Code, refused.Remark}
	case errors.Is(err, store.ErrConflict):
		return refuse(protocol.SystemBusy, "%v: try again", err)
	}
	return err
}

// The next three return changes that join the administrator's own entry.

func (f *features) topicDropped(topic string) []store.Change {
	return []store.Change{timer.DropTopic(topic), transaction.DropTopic(topic), pop.DropTopic(topic)}
}

func (f *features) groupDropped(group string) []store.Change {
	return []store.Change{pop.DropGroup(group)}
}

func (f *features) offsetsReset(group, topic string, queue int32) []store.Change {
	return []store.Change{pop.Unblock(offsets.Key{Group: group, Topic: topic, Queue: queue})}
}
