package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// FindByID returns the copies of a message in a topic, oldest first. id is a message id or an offset id, in either case.
// A message that was sent twice has two copies. It fails with [ErrNotFound] if there is none.
//
// A delayed message that is not yet due has the Offset -1, and its due time in DeliverAt. Only an admin account sees those.
// Brokers index in the background, so a message can take a moment to be found by its message id.
func (a *Admin) FindByID(ctx context.Context, topic, id string, options ...Option) ([]*rocketmq.Delivery, error) {
	addressed, err := a.findByOffsetID(ctx, topic, id, options)
	if err != nil {
		return nil, err
	}
	if len(addressed) > 0 {
		return a.resolveDelayed(ctx, topic, addressed, options)
	}
	found, err := a.findIndexed(ctx, topic, byID(id), options)
	if upper, differs := inUpperCase(id); differs && len(found) == 0 {
		found, err = a.findIndexed(ctx, topic, byID(upper), options)
	}
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%w: message %q in topic %q", ErrNotFound, id, topic)
	}
	return found, err
}

// inUpperCase spells a hexadecimal id as clients make them. An application's own id may be in lower case, so that is tried first.
func inUpperCase(id string) (upper string, differs bool) {
	const shortestID = 32
	upper = strings.ToUpper(id)
	return upper, upper != id && len(id) >= shortestID && strings.Trim(upper, "0123456789ABCDEF") == ""
}

// resolveDelayed follows the offset id of a delayed message, which names the copy that waits, to what has become of that.
func (a *Admin) resolveDelayed(ctx context.Context, topic string, addressed []*rocketmq.Delivery, options []Option) ([]*rocketmq.Delivery, error) {
	d := addressed[0]
	if d.SystemProperty(protocol.PropRealTopic) == "" {
		return addressed, nil
	}
	copies, err := a.findIndexed(ctx, topic, byID(d.ID), append(slices.Clip(options), OnBrokers(d.Queue.Broker)))
	if i := slices.IndexFunc(copies, func(c *rocketmq.Delivery) bool { return c.OffsetID() == d.OffsetID() }); i >= 0 {
		return copies[i : i+1], err
	}
	if len(copies) == 0 {
		return addressed, err
	}
	return copies, err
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

// FindByKey returns the messages of a topic that carry a key, oldest first, with those that are not yet due as in [Admin.FindByID].
// Past the newest 1,024 or 64 MiB of a broker, it returns those with a [*PartialError] whose cause is [ErrMoreMatches].
func (a *Admin) FindByKey(ctx context.Context, topic, key string, options ...Option) ([]*rocketmq.Delivery, error) {
	return a.findIndexed(ctx, topic, byKey(key), options)
}

func (a *Admin) findIndexed(ctx context.Context, topic string, term searchTerm, options []Option) ([]*rocketmq.Delivery, error) {
	if term.text == "" {
		return nil, errors.New("rocketmq: the id or key to find is empty")
	}
	wireTopic := a.ns.Wrap(topic)
	groups, _, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return nil, err
	}
	found, err := gather(groups.readers(), func(b Broker) ([]*rocketmq.Delivery, error) {
		stored, err := a.search(ctx, b, wireTopic, term)
		if err != nil || protocol.IsDeadLetterTopic(wireTopic) || protocol.IsSystemTopic(wireTopic) {
			return stored, err
		}
		waiting, err := a.searchWaiting(ctx, b, wireTopic, term, stored)
		return append(stored, waiting...), err
	})
	slices.SortFunc(found, compareStored)
	return found, err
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
