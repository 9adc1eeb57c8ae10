package producer

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxPropertiesSize leaves room for what brokers add on the way to a retry or a dead letter.
const maxPropertiesSize = protocol.MaxPropertiesSize - 1023

func invalid(field, format string, args ...any) error {
	return &rocketmq.MessageError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// validate checks all of a message but its topic's name and the size of its properties.
func (p *DefaultProducer) validate(s *outgoing, m *rocketmq.Message) error {
	switch {
	case len(m.Body) == 0:
		return invalid("Body", "it is empty")
	case len(m.Body) > p.maxBodySize:
		return invalid("Body", "it has %d bytes; the limit is %d (see WithMaxBodySize)", len(m.Body), p.maxBodySize)
	case s.pinned && !s.reply && s.queue.Topic != m.Topic:
		return invalid("Topic", "it is %q, but ToQueue names %s", m.Topic, s.queue)
	case !isText(m.ShardingKey):
		return notText("ShardingKey", m.ShardingKey)
	}
	if problem := protocol.TagProblem(m.Tag); problem != "" && !keepsTag(*m) {
		return invalid("Tag", "%.60q %s", m.Tag, problem)
	}
	for _, key := range m.Keys {
		if !isText(key) {
			return notText("Keys", key)
		}
		if key == "" || strings.Contains(key, protocol.KeySeparator) {
			return invalid("Keys", "%.60q is empty or holds a space, which separates keys", key)
		}
	}
	if err := validateProperties(m.Properties); err != nil {
		return err
	}
	return validateTiming(s, m)
}

// keepsTag takes a copy so that the caller's message can stay on its stack.
func keepsTag(m rocketmq.Message) bool { return protocol.KeepsTag(&m, m.Tag) }

func isText(text string) bool {
	return text == "" || !protocol.HasSeparator(text) && utf8.ValidString(text)
}

func notText(field, text string) error {
	return invalid(field, "%.60q holds the separator byte 0x01 or 0x02, or is not UTF-8", text)
}

func validateProperties(properties map[string]string) error {
	for name, value := range properties {
		switch {
		case name == "" || value == "":
			return invalid("Properties", "%.60q has an empty name or value, which brokers drop", name)
		case !isText(name):
			return notText("Properties", name)
		case !isText(value):
			return invalid("Properties", "the value of %.60q holds the separator byte 0x01 or 0x02, or is not UTF-8", name)
		case protocol.IsSystemProperty(name):
			return invalid("Properties", "the name %q is reserved by RocketMQ", name)
		}
	}
	return nil
}

// validateTiming refuses the combinations in which a broker would ignore a delay or a priority, or worse.
func validateTiming(s *outgoing, m *rocketmq.Message) error {
	var delay string
	for _, field := range [...]struct {
		name string
		set  bool
	}{{"DelayLevel", m.DelayLevel != 0}, {"Delay", m.Delay != 0}, {"DeliverAt", !m.DeliverAt.IsZero()}} {
		if !field.set {
			continue
		}
		if delay != "" {
			return invalid(field.name, "%s is set too; use only one", delay)
		}
		delay = field.name
	}
	switch {
	case m.DelayLevel < 0 || m.DelayLevel > math.MaxInt16:
		return invalid("DelayLevel", "%d is not a level", m.DelayLevel)
	case m.Delay < 0:
		return invalid("Delay", "%v is negative", m.Delay)
	case m.Priority < rocketmq.PriorityLowest || m.Priority > math.MaxInt32:
		return invalid("Priority", "%d is not a priority", m.Priority)
	case delay != "" && (s.inBatch || s.transactional || s.reply):
		return invalid(delay, "a batch, a transaction or a reply cannot be delayed")
	case m.Priority != 0 && (delay != "" || m.ShardingKey != "" || s.pinned || s.inBatch || s.transactional):
		return invalid("Priority", "it picks the queue, which cannot go with a delay, a sharding key, ToQueue, a batch or a transaction")
	}
	return nil
}
