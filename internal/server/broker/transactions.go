package broker

import (
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// transactionService ends transactions, and finds the producers that package transaction asks about open ones.
type transactionService struct {
	catalog      *catalog
	transactions *transaction.Coordinator
	clients      *clientRegistry
	readers      *readers
	acl          *acl.Policy
}

func (t *transactionService) endTransaction(_ *session, req *listener.Request, h *protocol.EndTransactionRequest) error {
	to := req.Responder
	return t.readers.admit(queuedRead{to: to, task: func() {
		t.transactions.End(h, func(err error) { acknowledge(to, err) })
	}})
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
		if !m.Conn.Congested() && t.acl.MaySend(m.AccessKey, m.Conn.RemoteAddr().Addr(), topic) {
			senders = append(senders, m.Conn.Notify)
		}
	}
	return senders
}
