package producer

import (
	"cmp"
	"fmt"
	"math"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

func invalid(field, format string, args ...any) error {
	return &rocketmq.MessageError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// Validate returns the [*rocketmq.MessageError] with which a producer that has
// these options would refuse the message, or nil. It is for code that stores a
// message now and sends it later. What a client adds, such as its namespace or
// a hook's properties, can still take a message over a limit.
func Validate(message *rocketmq.Message, options ...Option) error {
	p, err := newSettings(options)
	if err != nil {
		return err
	}
	if message == nil {
		return invalid("Message", "it is nil")
	}
	return cmp.Or(p.validate(new(outgoing), message), direct.CheckMessage(message))
}

// validate checks what does not depend on the transport, which has its own rules for names and properties.
func (p *settings) validate(s *outgoing, m *rocketmq.Message) error {
	switch {
	case len(m.Body) == 0:
		return invalid("Body", "it is empty")
	case len(m.Body) > p.maxBodySize:
		return invalid("Body", "it has %d bytes; the limit is %d (see WithMaxBodySize)", len(m.Body), p.maxBodySize)
	case s.placement == fixedQueue && p.noChoice != nil:
		return fmt.Errorf("ToQueue: %w", p.noChoice)
	case s.placement == fixedQueue && s.queue.Topic != m.Topic:
		return invalid("Topic", "it is %q, but ToQueue names %s", m.Topic, s.queue)
	}
	return validateTiming(s, m)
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
	inBatchOrHalf := s.Purpose.Kind == transport.SendInBatch || s.Purpose.Kind == transport.SendHalf
	switch {
	case m.DelayLevel < 0 || m.DelayLevel > math.MaxInt16:
		return invalid("DelayLevel", "%d is not a level", m.DelayLevel)
	case m.Delay < 0:
		return invalid("Delay", "%v is negative", m.Delay)
	case m.Priority < rocketmq.PriorityLowest || m.Priority > math.MaxInt32:
		return invalid("Priority", "%d is not a priority", m.Priority)
	case delay != "" && (inBatchOrHalf || s.Purpose.Kind == transport.SendReply):
		return invalid(delay, "a batch, a transaction or a reply cannot be delayed")
	case m.Priority != 0 && (delay != "" || m.ShardingKey != "" || s.placement == fixedQueue || inBatchOrHalf):
		return invalid("Priority", "it picks the queue, which cannot go with a delay, a sharding key, ToQueue, a batch or a transaction")
	}
	return nil
}
