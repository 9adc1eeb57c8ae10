package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// popOrigin is what the receipts of one pop share.
type popOrigin struct {
	group *consumerGroup
	transport.Target
	batchAck bool // the broker takes ReqBatchAck
}

// popReceipt implements [transport.Receipt].
type popReceipt struct {
	from *popOrigin
	wire protocol.Receipt
}

// receiptGap puts a change in a later millisecond than the receipt that it replaces. Apache tells the two deliveries
// apart by that time alone, so otherwise its ack of the old one would end the new one too, and the message with it.
const receiptGap = 2 * time.Millisecond

func (r *popReceipt) storedTopic() string {
	return r.wire.Source.Topic(r.from.group.name, r.from.Topic.FullName)
}

func (r *popReceipt) Change(ctx context.Context, d time.Duration, uncounted bool) error {
	time.Sleep(receiptGap)
	g := r.from.group
	request := protocol.ChangeInvisibleRequest{
		Group: g.name, Topic: r.storedTopic(), QueueID: r.wire.QueueID, Offset: r.wire.Offset,
		Receipt: r.wire.String(), InvisibleMillis: max(d.Milliseconds(), 1), Suspend: uncounted, BrokerName: r.from.Broker,
	}
	return g.onMaster(ctx, r.from.Target, func(ctx context.Context, addr string) error {
		reply, err := g.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqChangeInvisible, &request, nil))
		if errors.Is(err, &remoting.ResponseError{Code: protocol.NoMessage}) {
			return fmt.Errorf("%w: %w", transport.ErrLeaseEnded, err)
		}
		var response protocol.ChangeInvisibleResponse
		if err == nil {
			err = protocol.DecodeHeader(reply, &response)
		}
		if err == nil {
			r.wire = r.wire.Renewed(&response)
		}
		return err
	})
}

func (g *consumerGroup) Ack(ctx context.Context, receipts []transport.Receipt) error {
	target := receipts[0].(*popReceipt).from.Target
	sets, singles := g.groupAcks(receipts)
	return g.onMaster(ctx, target, func(ctx context.Context, addr string) error {
		if len(sets) > 0 {
			body := protocol.EncodeBody(protocol.BatchAck{BrokerName: target.Broker, Acks: sets})
			if _, err := g.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqBatchAck, nil, body)); err != nil {
				return err
			}
		}
		_, errs := syncx.Map(len(singles), singles, func(r *popReceipt) (*remoting.Command, error) {
			request := protocol.AckRequest{
				Group: g.name, Topic: r.storedTopic(), QueueID: r.wire.QueueID, Offset: r.wire.Offset, Receipt: r.wire.String(), BrokerName: target.Broker,
			}
			return g.in.Do(ctx, addr, protocol.NewRequest(protocol.ReqAck, &request, nil))
		})
		return cmp.Or(errs...)
	})
}

// groupAcks packs the acks that share a pop into sets, and lists those that must go alone.
func (g *consumerGroup) groupAcks(receipts []transport.Receipt) (sets []protocol.AckSet, singles []*popReceipt) {
	index := make(map[protocol.Receipt]int)
	for _, receipt := range receipts {
		r := receipt.(*popReceipt)
		if span := r.wire.Offset - r.wire.StartOffset; !r.from.batchAck || span < 0 || span >= protocol.MaxAckSpan {
			singles = append(singles, r)
			continue
		}
		shared := r.wire
		shared.Offset = 0
		i, found := index[shared]
		if !found {
			i, index[shared] = len(sets), len(sets)
			sets = append(sets, protocol.NewAckSet(g.name, r.from.Topic.FullName, r.wire))
		}
		sets[i].Add(r.wire.Offset)
	}
	return sets, singles
}
