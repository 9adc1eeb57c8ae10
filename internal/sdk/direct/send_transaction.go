package direct

import (
	"context"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// proxyMemory is a little less than the 30 s for which a proxy knows a transaction that it has asked about.
// It confirms the end of any other, and drops it.
const proxyMemory = 25 * time.Second

func (s *sender) InviteChecks(ctx context.Context) {
	for _, topic := range s.config.CheckTopics {
		context.AfterFunc(ctx, s.in.Watch(s.in.Namespace().Wrap(topic), func() {}))
	}
}

func (s *sender) serveCheck(ctx context.Context, addr string, check *protocol.CheckTransactionRequest, record []byte) {
	header := &protocol.EndTransactionRequest{
		BrokerName: check.BrokerName, FromCheck: true,
		QueueOffset: check.QueueOffset, LogOffset: check.LogOffset, MessageID: check.MessageID, TransactionID: check.TransactionID,
	}
	var stored *rocketmq.Delivery
	deliveries, err := convert.Deliveries(s.in.Namespace(), check.BrokerName, record)
	if err == nil && len(deliveries) > 0 {
		stored = &deliveries[0]
		header.Topic, header.MessageID = s.in.Namespace().Wrap(stored.Topic), stored.ID
	}
	s.config.Check(ctx, s.newHalf(addr, header), stored, err)
}

func (s *sender) newHalf(addr string, header *protocol.EndTransactionRequest) *transport.HalfMessage {
	heardAt := time.Now()
	end := func(ctx context.Context, commit bool) error {
		err := s.endTransaction(ctx, addr, header, commit)
		if err == nil && s.in.IsProxy(addr) && (!header.FromCheck || time.Since(heardAt) > proxyMemory) {
			return transport.ErrLeftToCheck
		}
		return err
	}
	return &transport.HalfMessage{ID: header.MessageID, Addr: addr, FromCheck: header.FromCheck, End: end}
}

func (s *sender) endTransaction(ctx context.Context, addr string, header *protocol.EndTransactionRequest, commit bool) error {
	header.ProducerGroup, header.Outcome = s.group, protocol.SysFlagRollback
	if commit {
		header.Outcome = protocol.SysFlagCommit
	}
	_, err := s.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqEndTransaction, header, nil))
	return classify(err)
}
