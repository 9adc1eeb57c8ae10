package direct

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// maxSentProperties leaves room for what brokers add on the way to a retry or a dead letter.
	maxSentProperties = protocol.MaxPropertiesSize - 1023
	// recordAllowance is what a broker adds to each item of a batch, apart from the topic.
	recordAllowance = 256
)

// Encode makes the message's properties its header.
func (t *topicSender) Encode(out *transport.Outgoing) error {
	m := &out.Message
	if err := checkFields(m); err != nil {
		return err
	}
	t.sender.ids.Append(out.Token[:0], out.BornAt)
	if out.ID[0] == 0 {
		out.ID = out.Token
	}
	header := t.appendPurpose(out.Header[:0], &out.Purpose)
	header = appendFields(header, out)
	header = protocol.AppendProperty(header, protocol.PropInstanceID, string(t.in.Namespace()))
	if t.sender.config.ClientGoKeys {
		header = protocol.AppendProperty(header, protocol.PropClientGoShardingKey, m.ShardingKey)
	}
	timing, _ := timingProperty(m)
	out.Header, out.Batchable = header, timing == "" && !protocol.IsRetryTopic(t.wire)
	return t.addProperties(out, m.Properties)
}

// CheckMessage refuses what Encode would for any client.
func CheckMessage(m *rocketmq.Message) error {
	if err := checkSendTopic(m.Topic); err != nil {
		return invalidField("Topic", "%v", err)
	}
	if err := checkFields(m); err != nil {
		return err
	}
	_, err := appendProperties(appendFields(nil, &transport.Outgoing{Message: *m}), m.Properties)
	return err
}

// NewID returns an id such as Encode gives.
func NewID() string { return string(protocol.NewKeyGenerator().Append(nil, time.Now())) }

func appendFields(header []byte, out *transport.Outgoing) []byte {
	m := &out.Message
	header = protocol.AppendProperty(header, protocol.PropUniqueKey, out.ID[:])
	header = protocol.AppendProperty(header, protocol.PropTag, m.Tag)
	header = protocol.AppendProperty(header, protocol.PropKeys, strings.Join(m.Keys, protocol.KeySeparator))
	header = protocol.AppendProperty(header, protocol.PropShardingKey, m.ShardingKey)
	if timing, value := timingProperty(m); timing != "" {
		header = protocol.AppendProperty(header, timing, strconv.FormatInt(value, 10))
	}
	return header
}

func (t *topicSender) appendPurpose(header []byte, why *transport.SendPurpose) []byte {
	switch why.Kind {
	case transport.SendHalf:
		header = protocol.AppendProperty(header, protocol.PropHalfMessage, "true")
		header = protocol.AppendProperty(header, protocol.PropProducerGroup, t.sender.group)
		if why.CheckAfter > 0 {
			header = protocol.AppendProperty(header, protocol.PropCheckImmunitySec, strconv.FormatInt(int64((why.CheckAfter-1)/time.Second)+1, 10))
		}
	case transport.SendRequest:
		header = protocol.AppendProperty(header, protocol.PropCorrelationID, why.CorrelationID)
		header = protocol.AppendProperty(header, protocol.PropReplyToClient, t.in.ClientID())
		header = protocol.AppendProperty(header, protocol.PropTTL, strconv.FormatInt(time.Until(why.ReplyBy).Milliseconds(), 10))
	case transport.SendReply:
		header = protocol.AppendProperty(header, protocol.PropMessageType, "reply")
		for _, name := range [...]string{protocol.PropCorrelationID, protocol.PropReplyToClient, protocol.PropTTL} {
			header = protocol.AppendProperty(header, name, why.Request.SystemProperty(name))
		}
	}
	return header
}

// timingProperty returns a message's delay or priority, if it has one. Times are rounded up, so that no message comes early.
func timingProperty(m *rocketmq.Message) (name string, value int64) {
	switch {
	case m.DelayLevel != 0:
		return protocol.PropDelayLevel, int64(m.DelayLevel)
	case m.Delay != 0:
		return protocol.PropTimerDelayMs, int64((m.Delay-1)/time.Millisecond) + 1
	case !m.DeliverAt.IsZero():
		return protocol.PropTimerDeliverMs, m.DeliverAt.Add(time.Millisecond - 1).UnixMilli()
	case m.Priority != 0:
		return protocol.PropPriority, int64(max(m.Priority, 0))
	}
	return "", 0
}

func (t *topicSender) SetProperties(out *transport.Outgoing, properties map[string]string) error {
	for name := range properties {
		if _, replaces := out.Message.Properties[name]; replaces {
			out.Header = protocol.AppendPropertiesExcept(nil, out.Header, name)
		}
	}
	return t.addProperties(out, properties)
}

func (t *topicSender) addProperties(out *transport.Outgoing, properties map[string]string) (err error) {
	out.Header, err = appendProperties(out.Header, properties)
	out.Size = len(out.Message.Body) + len(out.Header) + len(t.wire) + recordAllowance
	return err
}

// appendProperties returns nil with an error, since the header may be huge and its buffer is reused.
func appendProperties(header []byte, properties map[string]string) ([]byte, error) {
	for name, value := range properties {
		switch {
		case name == "" || value == "":
			return nil, invalidField("Properties", "%.60q has an empty name or value, which brokers drop", name)
		case !isText(name):
			return nil, invalidField("Properties", notText, name)
		case !isText(value):
			return nil, invalidField("Properties", "the value of "+notText, name)
		case protocol.IsSystemProperty(name):
			return nil, invalidField("Properties", "the name %q is reserved by RocketMQ", name)
		}
		header = protocol.AppendProperty(header, name, value)
	}
	if len(header) > maxSentProperties {
		return nil, invalidField("Properties", "with the tag and keys they take %d bytes; the limit is %d", len(header), maxSentProperties)
	}
	return header, nil
}

// checkFields refuses a sharding key, a tag or a key that properties cannot carry.
func checkFields(m *rocketmq.Message) error {
	if !isText(m.ShardingKey) {
		return invalidField("ShardingKey", notText, m.ShardingKey)
	}
	if problem := protocol.TagProblem(m.Tag); problem != "" && !protocol.KeepsTag(m, m.Tag) {
		return invalidField("Tag", "%.60q %s", m.Tag, problem)
	}
	for _, key := range m.Keys {
		if !isText(key) {
			return invalidField("Keys", notText, key)
		}
		if key == "" || strings.Contains(key, protocol.KeySeparator) {
			return invalidField("Keys", "%.60q is empty or holds a space, which separates keys", key)
		}
	}
	return nil
}

const notText = "%.60q holds the separator byte 0x01 or 0x02, or is not UTF-8"

func isText(text string) bool {
	return text == "" || !protocol.HasSeparator(text) && utf8.ValidString(text)
}

func invalidField(field, format string, args ...any) error {
	return &rocketmq.MessageError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

func (t *topicSender) Compress(out *transport.Outgoing, codec transport.Codec) error {
	wireCodec := [...]compress.Codec{transport.CodecZlib: compress.Zlib, transport.CodecLZ4: compress.LZ4, transport.CodecZstd: compress.Zstd}[codec]
	packed, err := compress.Deflate(wireCodec, out.Message.Body)
	if err == nil && len(packed) < len(out.Message.Body) {
		out.Message.Body, out.Flags = packed, int32(wireCodec)
	}
	return err
}
