package broker

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sendBack copies a message that a consumer failed to its group's retry or dead-letter topic.
func (ss *sendService) sendBack(s *session, req *listener.Request, h *protocol.SendBackRequest) error {
	to, caller := req.Responder, s.caller
	return ss.readers.admit(queuedRead{to: to, task: func() {
		w := ss.writer.newBatch()
		if err := w.sendBack(to, caller, h); err != nil {
			fail(to, err)
		}
		w.commit()
	}})
}

func (w *batch) sendBack(to listener.Responder, caller acl.Caller, h *protocol.SendBackRequest) error {
	group, err := w.ensureGroup(h.Group)
	if err != nil {
		return err
	}
	m, err := lookup(w.store, h.LogOffset)
	if err != nil {
		return err
	}
	record := m.Record
	if err := w.catalog.checkRead(caller, &record); err != nil {
		return err
	}
	if m.parked {
		return undelivered(h.LogOffset)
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
	if err := w.catalog.checkPerm(topic, protocol.PermWrite, "writable"); err != nil {
		return err
	}

	origin := originalTopic(&record)
	record.Properties = retryProperties(&record, group.Name, origin, min(level, int64(len(w.settings.DelayLevels))))
	record.Topic, record.QueueID, record.StoreHost = []byte(topic.Name), w.anyQueue(topic), w.storeHost
	record.ReconsumeTimes++
	record.QueueOffset, record.PreparedOffset = 0, 0
	w.put = put{record: record, sendBack: true}
	entry, size, err := w.add(!dead)
	if err != nil {
		return err
	}
	w.then(func() {
		err := w.entries.Result(entry).Err
		if err == nil {
			w.stats.Stored(topic.Name, stats.Amount{Requests: 1, Messages: 1, Bytes: size})
			w.handBackCounter(group.Name, origin, dead).Add(1)
		}
		acknowledge(to, err)
	})
	return nil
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
	if popped := poppedFrom(topic, record.Properties); popped != "" && !protocol.IsRetryTopic(popped) {
		return popped
	}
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

// handBack checks an ordinary send to a retry topic, and redirects it to the dead-letter topic once it is past the
// group's limit. Ordered consumers send these when they give up, and others when a send-back has failed.
func (w *batch) handBack(send *pendingSend, h *protocol.SendRequest, record *protocol.Record, version int16) (dead bool, err error) {
	name := strings.TrimPrefix(send.topic.Name, protocol.RetryPrefix)
	group := cmp.Or(w.catalog.group(name), w.newGroups[name])
	if group == nil {
		return false, nil // a pop retry topic, or one whose group was deleted
	}
	// Clients older than 5.0 expect the limit itself to be the end.
	limit := retryLimit(group, h.MaxReconsumeTimes)
	dead = h.ReconsumeTimes > limit || h.ReconsumeTimes == limit && version < protocol.Version500
	if origin := originalTopic(record); dead || h.ReconsumeTimes > 0 {
		send.handedBack = w.handBackCounter(name, origin, dead)
	}
	if !dead {
		return false, nil
	}
	if send.topic, err = w.ensureDeadLetterTopic(group); err != nil {
		return false, err
	}
	send.queueID = w.anyQueue(send.topic)
	record.Topic = []byte(send.topic.Name)
	record.Properties = protocol.AppendPropertiesExcept(nil, record.Properties, protocol.PropDelayLevel, protocol.PropHalfMessage,
		protocol.PropTimerDelaySec, protocol.PropTimerDelayMs, protocol.PropTimerDeliverMs)
	record.Properties = protocol.AppendProperty(record.Properties, protocol.PropDelayLevel, "0")
	return true, nil
}

// handBackCounter counts under the group's retry topic if origin, which a client may have made up, is no topic.
func (w *writer) handBackCounter(group, origin string, dead bool) *stats.Counter {
	if w.catalog.topic(origin) == nil {
		origin = protocol.RetryTopic(group)
	}
	if dead {
		return &w.stats.Consumption(group, origin).DeadLetters
	}
	return &w.stats.Consumption(group, origin).Retries
}
