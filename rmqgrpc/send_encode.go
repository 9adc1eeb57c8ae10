package rmqgrpc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

const (
	// maxHeaderSize is what a broker stores of a message's properties.
	maxHeaderSize = protocol.MaxPropertiesSize

	// Field numbers of SendMessageRequest and of Message.
	messagesField, bodyField protowire.Number = 1, 4
)

// Encode makes the header a Message without its body, and the flags its type. Nothing is batchable; see Lacks.
func (t *topicSender) Encode(out *transport.Outgoing) error {
	m := &out.Message
	switch kind := out.Purpose.Kind; {
	case kind == transport.SendOneway:
		return unsupported("gRPC answers every send; use SendAsync in place of SendOneway")
	case kind == transport.SendRequest, kind == transport.SendReply:
		return errNoReplies
	case m.DelayLevel != 0:
		return unsupported("gRPC has no delay levels; set Delay or DeliverAt")
	}
	if err := cmp.Or(checkFields(m), checkProperties(m.Properties)); err != nil {
		return err
	}
	if out.ID[0] == 0 {
		t.sender.ids.Append(out.ID[:0], out.BornAt)
	}
	system := systemProperties(out)
	out.Flags = int32(system.MessageType)
	out.Header = out.Header[:0]
	err := appendHeader(out, &rmqpb.Message{Topic: t.resource, SystemProperties: system, UserProperties: m.Properties})
	if err == nil && out.Purpose.Kind == transport.SendHalf {
		err = appendHeader(out, &rmqpb.Message{UserProperties: map[string]string{protocol.PropCheckGroup: t.sender.config.Group}})
	}
	return err
}

func systemProperties(out *transport.Outgoing) *rmqpb.SystemProperties {
	m := &out.Message
	system := &rmqpb.SystemProperties{
		MessageId: string(out.ID[:]), Keys: m.Keys, BornTimestamp: timestamppb.New(out.BornAt),
		BodyEncoding: rmqpb.Encoding_IDENTITY, MessageType: rmqpb.MessageType_NORMAL,
	}
	if m.Tag != "" {
		system.Tag = &m.Tag
	}
	if m.ShardingKey != "" {
		system.MessageGroup, system.MessageType = &m.ShardingKey, rmqpb.MessageType_FIFO
	}
	switch due := m.DeliverAt; {
	case out.Purpose.Kind == transport.SendHalf:
		system.MessageType = rmqpb.MessageType_TRANSACTION
		if after := out.Purpose.CheckAfter; after > 0 {
			system.OrphanedTransactionRecoveryDuration = &durationpb.Duration{Seconds: int64((after-1)/time.Second) + 1}
		}
	case m.Delay != 0, !due.IsZero():
		if m.Delay != 0 {
			due = out.BornAt.Add(m.Delay)
		}
		// It is rounded up, so that no message comes early.
		system.DeliveryTimestamp, system.MessageType = timestamppb.New(due.Add(time.Millisecond-1)), rmqpb.MessageType_DELAY
	case m.Priority != 0:
		system.Priority, system.MessageType = proto.Int32(int32(max(m.Priority, 0))), rmqpb.MessageType_PRIORITY
	}
	return system
}

// appendHeader relies on protobuf's rule that encodings which follow each other are merged, and that a map's later entry wins.
func appendHeader(out *transport.Outgoing, part *rmqpb.Message) (err error) {
	if out.Header, err = (proto.MarshalOptions{}).MarshalAppend(out.Header, part); err != nil {
		return err
	}
	if size := len(out.Header); size > maxHeaderSize {
		out.Header = nil // It may be huge, and out is reused.
		return invalidField("Properties", "with the tag and keys they take %d bytes; the limit is %d", size, maxHeaderSize)
	}
	return nil
}

func (t *topicSender) SetProperties(out *transport.Outgoing, properties map[string]string) error {
	if err := checkProperties(properties); err != nil || len(properties) == 0 {
		return err
	}
	return appendHeader(out, &rmqpb.Message{UserProperties: properties})
}

func (t *topicSender) Compress(*transport.Outgoing, transport.Codec) error {
	return t.sender.transport.Lacks(transport.Compression)
}

// AppendItem adds a message to an encoded SendMessageRequest.
func (t *topicSender) AppendItem(request []byte, out *transport.Outgoing) []byte {
	body := out.Message.Body
	size := len(out.Header) + protowire.SizeTag(bodyField) + protowire.SizeBytes(len(body))
	request = slices.Grow(request, protowire.SizeTag(messagesField)+protowire.SizeBytes(size))
	request = protowire.AppendVarint(protowire.AppendTag(request, messagesField, protowire.BytesType), uint64(size))
	request = protowire.AppendTag(append(request, out.Header...), bodyField, protowire.BytesType)
	return protowire.AppendBytes(request, body)
}

const notText = "%.60q holds a control character or is not UTF-8, which gRPC does not carry"

func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkFields(m *rocketmq.Message) error {
	switch problem := protocol.TagProblem(m.Tag); {
	case !isText(m.ShardingKey):
		return invalidField("ShardingKey", notText, m.ShardingKey)
	case problem != "" && !protocol.KeepsTag(m, m.Tag):
		return invalidField("Tag", "%.60q %s", m.Tag, problem)
	case !isText(m.Tag):
		return invalidField("Tag", notText, m.Tag)
	case strings.Contains(m.Tag, "|"):
		return invalidField("Tag", `%.60q holds "|", which gRPC does not carry`, m.Tag)
	}
	for _, key := range m.Keys {
		if !isText(key) {
			return invalidField("Keys", notText, key)
		}
		if strings.TrimSpace(key) == "" || strings.Contains(key, protocol.KeySeparator) {
			return invalidField("Keys", "%.60q is blank or holds a space, which separates keys", key)
		}
	}
	return nil
}

func checkProperties(properties map[string]string) error {
	for name, value := range properties {
		switch {
		case name == "" || value == "":
			return invalidField("Properties", "%.60q has an empty name or value, which brokers drop", name)
		case !isText(name):
			return invalidField("Properties", notText, name)
		case !isText(value):
			return invalidField("Properties", "the value of "+notText, name)
		case protocol.IsSystemProperty(name):
			return invalidField("Properties", "the name %q is reserved by RocketMQ", name)
		}
	}
	return nil
}

func invalidField(field, format string, args ...any) error {
	return &rocketmq.MessageError{Field: field, Reason: fmt.Sprintf(format, args...)}
}
