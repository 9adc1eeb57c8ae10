package broker

import (
	"bytes"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// isHalf is false for the retry of a committed message, which still has the property but which nobody would end.
func isHalf(p *put) bool {
	return !p.sendBack && bytes.EqualFold(protocol.Property(p.record.Properties, protocol.PropHalfMessage), []byte("true")) &&
		p.record.ReconsumeTimes == 0 && !bytes.HasPrefix(p.record.Topic, []byte(protocol.RetryPrefix))
}

func (f *features) beginTransaction(p *put) error {
	if f.broker.config().RejectTransactions {
		return refuse(protocol.NoPermission, "this broker takes no transactions: its rejectTransactionMessage is true")
	}
	if timer.Requested(p.record.Properties) {
		return refuse(protocol.MessageIllegal, "a transactional message cannot be delayed")
	}
	return f.transactions.Begin(&p.record, &p.entry)
}

func (f *features) endTransaction(_ *session, req *listener.Request) error {
	var h protocol.EndTransactionRequest
	if err := protocol.DecodeHeader(&req.Command, &h); err != nil {
		return invalid(err)
	}
	to := req.Responder
	return f.broker.read(queuedRead{to: to, task: func() {
		f.transactions.End(&h, func(err error) { acknowledge(to, featureError(err)) })
	}})
}

// TransactionRules implements transaction.Broker.
func (f *features) TransactionRules() transaction.Rules {
	cfg := f.broker.config()
	return transaction.Rules{
		BrokerName: cfg.BrokerName, Timeout: cfg.TransactionTimeout, Interval: cfg.TransactionCheckInterval, MaxChecks: cfg.TransactionCheckMax,
	}
}

// Producers implements transaction.Broker. The order is stable, so that checks can take turns.
func (f *features) Producers(group, topic string) (senders []func(*remoting.Command) error) {
	for _, m := range f.broker.clients.Producers(group) {
		if !m.Conn.Congested() && f.broker.acl.MaySend(m.AccessKey, m.Conn.RemoteAddr().Addr(), topic) {
			senders = append(senders, m.Conn.Notify)
		}
	}
	return senders
}
