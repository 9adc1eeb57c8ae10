package broker

import (
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// transactionService ends transactions, and finds the producers that package transaction asks about open ones.
type transactionService struct {
	catalog      *catalog
	store        *store.Store
	transactions *transaction.Coordinator
	clients      *clientRegistry
	readers      *readers
}

func (t *transactionService) endTransaction(s *session, req *listener.Request, h *protocol.EndTransactionRequest) error {
	to, caller := req.Responder, s.caller
	return t.readers.admit(queuedRead{to: to, task: func() {
		if err := t.checkSender(caller, h.LogOffset); err != nil {
			fail(to, err)
			return
		}
		t.transactions.End(h, func(err error) { acknowledge(to, err) })
	}})
}

// checkSender demands PUB on the topic of a half message.
func (t *transactionService) checkSender(caller acl.Caller, logOffset int64) error {
	if caller.Unrestricted() {
		return nil
	}
	half, err := lookup(t.store, logOffset)
	if err != nil {
		return err
	}
	return denied(caller.Needs(acl.Pub, string(half.Topic)))
}

// TransactionRules implements transaction.Broker.
func (t *transactionService) TransactionRules() transaction.Rules {
	cfg := t.catalog.config()
	return transaction.Rules{
		BrokerName: cfg.BrokerName, Timeout: cfg.TransactionTimeout, Interval: cfg.TransactionCheckInterval, MaxChecks: cfg.TransactionCheckMax,
	}
}

// Producers implements transaction.Broker. The order is stable, so that checks can take turns.
func (t *transactionService) Producers(group, topic string) (senders []func(*remoting.Command) error) {
	for _, m := range t.clients.Producers(group) {
		if !m.Conn.Congested() && m.Caller.Needs(acl.Pub, topic) == nil {
			senders = append(senders, m.Conn.Notify)
		}
	}
	return senders
}
