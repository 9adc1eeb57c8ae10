package transaction

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// lookForProducersMillis is how often a group with unasked transactions is looked for.
const lookForProducersMillis = 250

// checkDue is the alarm's round.
func (c *Coordinator) checkDue(ctx context.Context, now int64) (next int64, err error) {
	c.resumeChecks(now)
	due, next := c.listDue(now)
	rules := c.broker.TransactionRules()
	var batch store.Batch
	for i := 0; i < len(due) && err == nil && batch.Size() < machine.RoundBytes; i++ {
		h := &due[i]
		if h.checks >= int64(rules.MaxChecks) {
			err = c.giveUp(h, &batch)
			continue
		}
		var asked bool
		asked, err = c.ask(h, rules.BrokerName)
		switch {
		case asked:
			batch.Add(store.Entry{Changes: []store.Change{checkedChange(h.handle, h.checks, now+max(rules.Interval.Milliseconds(), 1))}})
		case machine.Lost(err), err == nil && now >= h.expiry():
			err = c.giveUp(h, &batch)
		case err == nil:
			c.awaitProducer(h.handle)
		}
	}
	return next, errors.Join(err, c.env.Commit(ctx, &batch))
}

func (h *half) expiry() int64 { return h.began + MaxAge.Milliseconds() }

func (c *Coordinator) listDue(now int64) (due []half, next int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next = machine.Never
	if len(c.withoutProducer) > 0 {
		next = now + lookForProducersMillis
	}
	c.byWake.Ascend(func(h *half) bool {
		if next = min(next, h.wake); h.wake > now {
			return false
		}
		due = append(due, *h)
		return len(due) < machine.RoundEntries
	})
	return due, next
}

// ask sends a check to one producer of the group, each in turn, and counts it in h.
func (c *Coordinator) ask(h *half, brokerName string) (asked bool, err error) {
	producers := c.broker.Producers(h.group.Value(), h.topic.Value())
	if len(producers) == 0 {
		return false, nil
	}
	counted := *h
	counted.checks++
	record, err := c.load(&counted)
	if err != nil {
		return false, err
	}
	id := string(protocol.Property(record.Properties, protocol.PropUniqueKey))
	request := protocol.NewRequest(protocol.ReqCheckTransaction, &protocol.CheckTransactionRequest{
		Topic: protocol.HalfTopic, LogOffset: h.handle, MessageID: id, TransactionID: id, OffsetID: record.OffsetID(), BrokerName: brokerName,
	}, record.Append(nil))
	for i := range producers {
		if send := producers[(h.began+h.checks+int64(i))%int64(len(producers))]; send(request) == nil {
			h.checks++
			return true, nil
		}
	}
	return false, nil
}

// awaitProducer sets a transaction aside, uncounted, until its group returns or it is too old.
func (c *Coordinator) awaitProducer(handle int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.open[handle]
	if h == nil {
		return
	}
	c.wakeAt(h, h.expiry())
	if c.withoutProducer[h.origin()] == nil {
		c.withoutProducer[h.origin()] = make(map[*half]struct{})
	}
	c.withoutProducer[h.origin()][h] = struct{}{}
}

// resumeChecks makes transactions due again whose group has a producer. It looks no more often than
// lookForProducersMillis, so that a producer who takes no request cannot keep the alarm spinning.
func (c *Coordinator) resumeChecks(now int64) {
	if since := now - c.lookedAt; since >= 0 && since < lookForProducersMillis {
		return
	}
	c.lookedAt = now
	c.mu.Lock()
	origins := slices.Collect(maps.Keys(c.withoutProducer))
	c.mu.Unlock()
	for _, o := range origins {
		if len(c.broker.Producers(o.group.Value(), o.topic.Value())) == 0 {
			continue
		}
		c.mu.Lock()
		for h := range c.withoutProducer[o] {
			c.wakeAt(h, h.due)
		}
		c.mu.Unlock()
	}
}

// giveUp adds the entry that moves a half message to the topic where operators can find it.
func (c *Coordinator) giveUp(h *half, batch *store.Batch) error {
	log := c.env.Logger.WithFields(logrus.Fields{"group": h.group.Value(), "topic": h.topic.Value(), "logOffset": h.handle, "checks": h.checks})
	entry := c.settlement(h.handle, givenUp)
	record, err := c.load(h)
	switch {
	case err == nil:
		record.Topic, record.QueueID = []byte(protocol.GivenUpHalfTopic), 0
		entry.Record = record.Append(nil)
		log.Warn("nobody ended a transaction; its message moves to " + protocol.GivenUpHalfTopic)
	case !machine.Lost(err):
		return err
	case entry.Guard.Check() == nil:
		log.WithError(err).Error("a half message cannot be read and is lost")
	}
	batch.Add(entry)
	return nil
}
