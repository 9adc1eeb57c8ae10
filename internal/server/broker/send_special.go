package broker

import (
	"bytes"
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/idempotent"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// prepare sees each message that has a delay, a timer, a transaction or a token, before it is encoded.
func (w *writer) prepare(p *put) (err error) {
	var recallHandle string
	switch {
	case p.batch:
	case isHalf(p):
		err = w.beginTransaction(p)
	default:
		recallHandle, err = w.delay(p)
	}
	if err == nil && len(p.token) > 0 {
		err = w.storeOnce(p, recallHandle)
	}
	if recallHandle != "" || len(p.token) > 0 {
		p.settle = func(s *stored) { settleSend(s, recallHandle) }
	}
	return err
}

func (w *writer) storeOnce(p *put, recallHandle string) error {
	cfg := w.catalog.config()
	return w.tokens.Once(&p.entry,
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
	s.recallHandle = []byte(recallHandle)
}

// isHalf is false for the retry of a committed message, which still has the property but which nobody would end.
func isHalf(p *put) bool {
	return !p.sendBack && bytes.EqualFold(protocol.Property(p.record.Properties, protocol.PropHalfMessage), []byte("true")) &&
		p.record.ReconsumeTimes == 0 && !bytes.HasPrefix(p.record.Topic, []byte(protocol.RetryPrefix))
}

func (w *writer) beginTransaction(p *put) error {
	if w.catalog.config().RejectTransactions {
		return refuse(protocol.NoPermission, "this broker takes no transactions: its rejectTransactionMessage is true")
	}
	if timer.Requested(p.record.Properties) {
		return refuse(protocol.MessageIllegal, "a transactional message cannot be delayed")
	}
	return w.transactions.Begin(&p.record, &p.entry)
}

func (w *writer) delay(p *put) (recallHandle string, err error) {
	cfg := w.catalog.config()
	return w.timers.Hold(&p.record, &p.entry, timer.Rules{
		BrokerName: cfg.BrokerName, Levels: cfg.DelayLevels, TimerEnable: cfg.TimerEnable, MaxDelay: cfg.TimerMaxDelay,
	})
}
