package broker

import (
	"bytes"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/idempotent"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// prepare sees each message that has a delay, a timer, a transaction or a token, before it is encoded.
func (w *writer) prepare(p *put) (err error) {
	switch {
	case p.batch:
	case isHalf(p):
		err = w.beginTransaction(p)
	default:
		p.recallHandle, err = w.delay(p)
	}
	if err == nil && len(p.token) > 0 {
		err = w.storeOnce(p)
	}
	return err
}

func (w *writer) storeOnce(p *put) error {
	cfg := w.catalog.config()
	return w.tokens.Once(&p.entry,
		idempotent.Send{Topic: p.record.Topic, Token: p.token, Item: p.item, QueueID: p.record.QueueID, RecallHandle: p.recallHandle},
		idempotent.Window{Time: cfg.IdempotentWindow, Messages: cfg.IdempotentMaxTokens})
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
