package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxMatches is the most that Apache's brokers return for one key.
const maxMatches = 64

// FindByID returns the stored copies of a message in a topic, oldest first. id is a message id or an offset id.
// A message that was sent twice has two copies. It fails with [ErrNotFound] if there is none.
//
// Brokers index in the background, so a message can take a moment to be found by its message id.
func (a *Admin) FindByID(ctx context.Context, topic, id string, options ...Option) ([]*rocketmq.Delivery, error) {
	if found, err := a.findByOffsetID(ctx, topic, id, options); len(found) > 0 || err != nil {
		return found, err
	}
	found, err := a.findIndexed(ctx, topic, id, "U", options, func(d *rocketmq.Delivery) bool { return d.ID == id })
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%w: message %q in topic %q", ErrNotFound, id, topic)
	}
	return found, err
}

// findByOffsetID never dials the address inside the id: it only picks among the topic's brokers by it. If none has
// that address, which happens behind a host name or after a failover, all are asked and the answers checked.
func (a *Admin) findByOffsetID(ctx context.Context, topic, id string, options []Option) ([]*rocketmq.Delivery, error) {
	host, logOffset, err := protocol.ParseOffsetID(id)
	if err != nil || logOffset < 0 {
		return nil, nil // it is not an offset id
	}
	wireTopic := a.ns.Wrap(topic)
	groups, _, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return nil, err
	}
	brokers := groups.readers()
	if i := slices.IndexFunc(brokers, func(b Broker) bool { return b.Address == host.String() }); i >= 0 {
		brokers = brokers[i : i+1]
	}
	found, _ := gather(brokers, func(b Broker) ([]*rocketmq.Delivery, error) {
		response, err := a.do(ctx, b.Address, protocol.ReqViewMessage, &protocol.ViewMessageRequest{Topic: wireTopic, LogOffset: logOffset}, nil)
		if err != nil {
			return nil, err
		}
		return a.decode(b, response.Body)
	}) // A broker refuses an offset that names no message, and the search by index reports any real failure.
	return slices.DeleteFunc(found, func(d *rocketmq.Delivery) bool { return !strings.EqualFold(d.OffsetID(), id) }), nil
}

// FindByKey returns the messages of a topic that carry a key, oldest first: at most the newest 64 per broker.
func (a *Admin) FindByKey(ctx context.Context, topic, key string, options ...Option) ([]*rocketmq.Delivery, error) {
	return a.findIndexed(ctx, topic, key, "K", options, func(d *rocketmq.Delivery) bool { return slices.Contains(d.Keys, key) })
}

// findIndexed checks each answer again, because an index holds only hashes.
func (a *Admin) findIndexed(ctx context.Context, topic, key, index string, options []Option, matches func(*rocketmq.Delivery) bool) ([]*rocketmq.Delivery, error) {
	if key == "" {
		return nil, errors.New("rocketmq: the id or key to find is empty")
	}
	header := &protocol.QueryByKeyRequest{Topic: a.ns.Wrap(topic), Key: key, IndexType: index, MaxMessages: maxMatches, EndTime: math.MaxInt64}
	groups, _, err := a.route(ctx, header.Topic, options)
	if err != nil {
		return nil, err
	}
	found, err := gather(groups.readers(), func(b Broker) ([]*rocketmq.Delivery, error) {
		response, err := a.do(ctx, b.Address, protocol.ReqQueryByKey, header, nil)
		if hasCode(err, protocol.QueryNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return a.decode(b, response.Body)
	})
	found = slices.DeleteFunc(found, func(d *rocketmq.Delivery) bool { return d.Queue.Topic != a.ns.Unwrap(header.Topic) || !matches(d) })
	slices.SortFunc(found, compareStored)
	return slices.CompactFunc(found, func(a, b *rocketmq.Delivery) bool { return compareStored(a, b) == 0 }), err
}

func (a *Admin) decode(from Broker, records []byte) ([]*rocketmq.Delivery, error) {
	decoded, err := convert.Deliveries(a.ns, from.Name, records)
	found := make([]*rocketmq.Delivery, len(decoded))
	for i := range decoded {
		found[i] = &decoded[i]
	}
	return found, err
}

func compareStored(a, b *rocketmq.Delivery) int {
	return cmp.Or(a.StoredAt.Compare(b.StoredAt), a.Queue.Compare(b.Queue), cmp.Compare(a.Offset, b.Offset))
}

// FindByOffset returns the message at an offset of a queue, or fails with [ErrNotFound].
func (a *Admin) FindByOffset(ctx context.Context, queue rocketmq.Queue, offset int64, options ...Option) (*rocketmq.Delivery, error) {
	b, err := a.holder(ctx, queue.Broker, replicaGroups.readers, options...)
	if err != nil {
		return nil, err
	}
	for d, err := range a.read(ctx, b, convert.WireQueue(a.ns, queue), offset, offset+1) {
		return d, err
	}
	return nil, fmt.Errorf("%w: offset %d in queue %s", ErrNotFound, offset, queue)
}
