package broker

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sendBack copies a message that a consumer failed to its group's retry or dead-letter topic.
func (b *Broker) sendBack(_ *session, req *listener.Request) error {
	var h protocol.SendBackRequest
	if err := protocol.DecodeHeader(&req.Command, &h); err != nil {
		return invalid(err)
	}
	to := req.Responder
	return b.read(queuedRead{to: to, task: func() {
		w := b.newBatch()
		if err := w.sendBack(to, &h); err != nil {
			fail(to, err)
		}
		w.commit()
	}})
}

func (w *batch) sendBack(to listener.Responder, h *protocol.SendBackRequest) error {
	b := w.broker
	group, err := w.ensureGroup(h.Group)
	if err != nil {
		return err
	}
	record, _, err := b.lookup(h.LogOffset)
	if err != nil {
		return err
	}
	// Apache discards the message of a group that has no retry queue. A dead letter can still be recovered.
	dead := record.ReconsumeTimes >= retryLimit(group, h.MaxReconsumeTimes) || h.DelayLevel < 0 || group.RetryQueues == 0
	ensure, level := w.ensureRetryTopic, int64(h.DelayLevel)
	if dead {
		ensure, level = w.ensureDeadLetterTopic, 0
	} else if level == 0 {
		level = protocol.FirstRetryLevel + int64(max(record.ReconsumeTimes, 0))
	}
	topic, err := ensure(group)
	if err != nil {
		return err
	}
	if err := b.checkPerm(topic, protocol.PermWrite, "writable"); err != nil {
		return err
	}

	origin := originalTopic(&record)
	record.Properties = retryProperties(&record, group.Name, origin, min(level, int64(len(w.settings.DelayLevels))))
	record.Topic, record.QueueID, record.StoreHost = []byte(topic.Name), b.anyQueue(topic), b.storeHost
	record.ReconsumeTimes++
	record.QueueOffset, record.PreparedOffset = 0, 0
	w.put = put{record: record, sendBack: true}
	entry, size, err := w.add(!dead)
	if err != nil {
		return err
	}
	w.then(func() {
		err := w.outcome(entry, record.QueueID).Err
		if err == nil {
			b.stats.Stored(topic.Name, stats.Amount{Requests: 1, Messages: 1, Bytes: size})
			b.handBackCounter(group.Name, origin, dead).Add(1)
		}
		acknowledge(to, err)
	})
	return nil
}

// lookup reads the message that a client names by its commit log offset, decoded and as stored.
func (b *Broker) lookup(logOffset int64) (record protocol.Record, encoded []byte, err error) {
	encoded, err = b.store.Lookup(nil, logOffset)
	if errors.Is(err, store.ErrNotFound) {
		return record, nil, refuse(protocol.SystemError, "no message is at commit log offset %d: it has expired, or is another broker's", logOffset)
	}
	if err == nil {
		_, err = record.Decode(encoded)
	}
	return record, encoded, err
}

func retryLimit(group *protocol.GroupConfig, requested int32) int32 {
	if requested >= 0 {
		return requested
	}
	return group.MaxRetries
}

// originalTopic returns the topic that a message was first sent to.
func originalTopic(record *protocol.Record) string {
	topic := string(record.Topic)
	if first := protocol.Property(record.Properties, protocol.PropRetryTopic); len(first) > 0 &&
		(protocol.IsRetryTopic(topic) || protocol.IsDeadLetterTopic(topic)) {
		return string(first)
	}
	return topic
}

func retryProperties(record *protocol.Record, group, origin string, level int64) []byte {
	properties := protocol.AppendPropertiesExcept(nil, record.Properties, protocol.PropDelayLevel, protocol.PropRetryTopic, protocol.PropOriginGroup)
	if strings.Contains(group, "_") { // only then can its retry topic be another group's too
		properties = protocol.AppendProperty(properties, protocol.PropOriginGroup, group)
	}
	properties = protocol.AppendProperty(properties, protocol.PropRetryTopic, origin)
	if len(protocol.Property(properties, protocol.PropOriginMessageID)) == 0 {
		properties = protocol.AppendProperty(properties, protocol.PropOriginMessageID, record.OffsetID())
	}
	return protocol.AppendProperty(properties, protocol.PropDelayLevel, strconv.FormatInt(level, 10))
}

// handBack deals with an ordinary send to a retry topic, which is how ordered consumers give up and how others
// retry when a send-back fails. Past the limit, it turns the send to the dead-letter topic.
func (w *batch) handBack(send *pendingSend, h *protocol.SendRequest, record *protocol.Record, version int16) (dead bool, err error) {
	name := strings.TrimPrefix(send.topic.Name, protocol.RetryPrefix)
	group := cmp.Or(w.broker.group(name), w.newGroups[name])
	if group == nil {
		return false, nil // a pop retry topic, or one whose group was deleted
	}
	// Clients older than 5.0 expect the limit itself to be the end.
	limit := retryLimit(group, h.MaxReconsumeTimes)
	dead = h.ReconsumeTimes > limit || h.ReconsumeTimes == limit && version < protocol.Version500
	if origin := originalTopic(record); dead || h.ReconsumeTimes > 0 {
		send.handedBack = w.broker.handBackCounter(name, origin, dead)
	}
	if !dead {
		return false, nil
	}
	if send.topic, err = w.ensureDeadLetterTopic(group); err != nil {
		return false, err
	}
	send.queueID = w.broker.anyQueue(send.topic)
	record.Topic = []byte(send.topic.Name)
	record.Properties = protocol.AppendPropertiesExcept(nil, record.Properties, protocol.PropDelayLevel, protocol.PropHalfMessage,
		protocol.PropTimerDelaySec, protocol.PropTimerDelayMs, protocol.PropTimerDeliverMs)
	record.Properties = protocol.AppendProperty(record.Properties, protocol.PropDelayLevel, "0")
	return true, nil
}

// handBackCounter counts under the group's retry topic if origin, which a client may have made up, is no topic.
func (b *Broker) handBackCounter(group, origin string, dead bool) *stats.Counter {
	if b.topic(origin) == nil {
		origin = protocol.RetryTopic(group)
	}
	if dead {
		return &b.stats.Consumption(group, origin).DeadLetters
	}
	return &b.stats.Consumption(group, origin).Retries
}
