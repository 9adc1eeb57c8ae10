package pop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// maxPollTime is short because a broker does not wake a parked pop in every case in which it could serve it.
const maxPollTime = 3 * time.Second

// pollTime is how long a broker may park a pop. An ordered one pays for that time with its lease.
func (c Config) pollTime() time.Duration {
	if c.Ordered {
		return min(maxPollTime, c.Invisible/10)
	}
	return maxPollTime
}

// term is how much longer to trust the leases of a pop that was answered after the given time.
// They began at some moment of it, since a parked request looks like a reply that was held up.
func (c Config) term(took time.Duration) (time.Duration, error) {
	switch {
	case !c.Ordered: // A wrong guess only repeats a message.
		return c.Invisible - min(took, c.Invisible/20), nil
	case took > c.Invisible/2:
		return 0, fmt.Errorf("%w: the reply took %v, which is over half of the invisible time, so its queues may soon have another owner",
			remoting.ErrTimeout, took.Round(time.Millisecond))
	}
	return c.Invisible - took, nil
}

func (c Config) checkVersion(version int16) error {
	switch {
	case version < protocol.Version500:
		return fmt.Errorf("%w: pop needs RocketMQ 5", rocketmq.ErrUnsupported)
	case version < protocol.Version510 && c.Ordered: // It would confirm a renewal, and give the queue out all the same.
		return fmt.Errorf("%w: ordered pop needs RocketMQ 5.1.0", rocketmq.ErrUnsupported)
	}
	return nil
}

// outcome is what one pop brought.
type outcome struct {
	leases    []*Lease
	remaining int64
}

// pop makes one request to a broker, over all of its queues.
func (s *Source) pop(f *flight) (got outcome, err error) {
	c := s.client
	m, filter := f.broker.master, s.filter
	if f.broker.Topic != s.topic {
		filter = rocketmq.All() // Retries have passed the filter of their own topic.
	}
	err = c.onMaster(s.ctx, m, func(ctx context.Context, addr string) error {
		version, err := c.in.BrokerVersion(ctx, addr)
		if err != nil {
			return err
		}
		if err := c.config.checkVersion(version); err != nil {
			return fmt.Errorf("%w, and broker %s at %s runs %s; use a push consumer or a poller", err, m.broker, addr, protocol.VersionName(version))
		}
		if f.prepare {
			return s.observer.Prepare(ctx, f.broker.Target)
		}
		pollTime := c.config.pollTime()
		request := protocol.PopRequest{
			Group: c.group, Topic: m.wireTopic, BrokerName: m.broker, QueueID: protocol.AllQueues,
			MaxMessages: int32(f.max), InvisibleMillis: c.config.Invisible.Milliseconds(), PollMillis: pollTime.Milliseconds(),
			// Prepare has stored any other start. The broker's own "last" is off by one, and replays young queues.
			InitMode:   protocol.PopFromMin,
			Expression: filter.String(), ExpressionType: fetch.ExpressionType(filter),
			// An ordered pop leaves the broker nothing to revive. 5.5.0 fails to revive a message of a
			// push group's retry topic, and then no longer revives those of other groups either.
			Ordered: c.config.Ordered || protocol.IsRetryTopic(m.wireTopic), AttemptID: f.attempt.id,
		}
		if version < protocol.Version511 {
			request.BornTime = time.Now().UnixMilli()
		}
		asked := time.Now()
		reply, err := s.lane.CallWithin(ctx, addr, protocol.NewRequest(protocol.ReqPop, &request, nil), pollTime+c.in.RequestTimeout())
		switch {
		case err != nil:
			return err
		case reply.Code == protocol.PollingTimeout || reply.Code == protocol.PullNotFound:
			return nil
		case reply.Code != protocol.Success:
			return c.in.Refusal(addr, reply)
		}
		got, err = s.decode(f.broker, reply, asked, version >= protocol.Version513)
		return err
	})
	if err != nil {
		err = fmt.Errorf("pop %s from %s: %w", f.broker.Topic, m.broker, err)
	}
	return got, err
}

var errInnerBatch = errors.New("the record is a batch, whose messages cannot be acknowledged one by one")

// decode may return leases together with an error about the records behind them.
func (s *Source) decode(b *broker, reply *remoting.Command, asked time.Time, batchAck bool) (outcome, error) {
	m := b.master
	var response protocol.PopResponse
	if err := protocol.DecodeHeader(reply, &response); err != nil {
		return outcome{}, err
	}
	records, raw, framingErr := splitRecords(reply.Body)
	popped, err := response.Receipts(m.broker, records)
	if err != nil {
		return outcome{}, err
	}
	c, ns, now := s.client, s.client.in.Namespace(), time.Now()
	term, err := c.config.term(now.Sub(asked))
	if err != nil {
		return outcome{}, err
	}
	deliveries, err := convert.Deliveries(ns, m.broker, reply.Body)
	oneEach := err == nil && len(deliveries) == len(records)

	slab := make([]Lease, len(records))
	leases := make([]*Lease, 0, len(records))
	budget, affordable := convert.NewBudget(convert.DefaultBudget), true
	for i := range slab {
		l, r := &slab[i], popped[i].Receipt
		if protocol.IsRetryTopic(m.wireTopic) {
			r.Source = protocol.PopOriginal // A retry topic has none of its own.
		}
		l.client, l.master, l.batchAck, l.poppedAt, l.receipt = c, m, batchAck, now, r
		l.term.Store(term)
		if oneEach {
			l.Delivery = &deliveries[i]
		} else if affordable {
			l.Delivery, l.Undecodable = decodeAlone(&budget, ns, m.broker, raw[i])
			affordable = !errors.Is(l.Undecodable, convert.ErrOverBudget)
		}
		if !affordable {
			l.GiveBack()
			continue
		}
		if l.Undecodable != nil {
			l.Delivery = &rocketmq.Delivery{Attempt: int(records[i].ReconsumeTimes) + 1}
			origin.Of(l.Delivery).CommitLogOffset = records[i].LogOffset
		}
		d := l.Delivery
		d.Queue, d.Offset = rocketmq.Queue{Topic: b.Topic, Broker: m.broker, ID: int(r.QueueID)}, r.Offset
		if r.Source != protocol.PopOriginal {
			d.Queue.Topic = r.Source.Topic(c.config.Group, b.Topic)
		}
		if r.Source != protocol.PopOriginal || d.Topic == "" {
			d.Topic = b.Topic
		}
		if b.Topic == s.topic { // An inherited retry is counted by its record.
			d.Attempt += int(popped[i].Repeats)
		}
		origin.Of(d).Lease, l.Size = l, len(d.Body)
		leases = append(leases, l)
	}
	return outcome{leases, response.Remaining}, framingErr
}

func decodeAlone(budget *convert.Budget, ns instance.Namespace, broker string, record []byte) (*rocketmq.Delivery, error) {
	deliveries, err := budget.AppendDeliveries(nil, ns, broker, record)
	if err != nil || len(deliveries) != 1 {
		return nil, cmp.Or(err, errInnerBatch)
	}
	return &deliveries[0], nil
}

// splitRecords also returns records that are damaged inside, since they have receipts too.
func splitRecords(body []byte) (records []protocol.Record, raw [][]byte, err error) {
	records, raw = make([]protocol.Record, 0, protocol.MaxPopMessages), make([][]byte, 0, protocol.MaxPopMessages)
	for len(body) > 0 {
		var record protocol.Record
		rest, err := record.Decode(body)
		if err != nil && rest == nil {
			return records, raw, fmt.Errorf("after %d records of the reply, whose others will be delivered again: %w", len(records), err)
		}
		records, raw, body = append(records, record), append(raw, body[:len(body)-len(rest)]), rest
	}
	return records, raw, nil
}
