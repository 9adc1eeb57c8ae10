package gateway

import (
	"cmp"
	"errors"
	"maps"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// The properties under which Apache's proxy stores fields that only gRPC has.
const (
	propBornHost     = "__BORNHOST"
	propTraceContext = "TRACE_CONTEXT"
)

const (
	maxMessageIDLength = 128
	// maxPropertiesSize leaves room for the tag, the keys and the brokers' own. Apache's proxy takes 16 KiB.
	maxPropertiesSize = 30 << 10
)

func propertiesSize(m *rocketmq.Message) (size int) {
	for name, value := range m.Properties {
		size += len(name) + len(value)
	}
	return size
}

// typeOf goes by the fields, as the broker will.
func typeOf(system *rmqpb.SystemProperties) rmqpb.MessageType {
	switch {
	case system.MessageType == rmqpb.MessageType_TRANSACTION:
		return rmqpb.MessageType_TRANSACTION
	case system.DeliveryTimestamp != nil:
		return rmqpb.MessageType_DELAY
	case system.GetMessageGroup() != "":
		return rmqpb.MessageType_FIFO
	case system.Priority != nil:
		return rmqpb.MessageType_PRIORITY
	}
	return rmqpb.MessageType_NORMAL
}

// encode turns a client's message into one for the transport.
func encode(t *topic, m *rmqpb.Message, maxBodySize int) (*transport.Outgoing, error) {
	system := m.SystemProperties
	if id := system.GetMessageId(); id == "" || len(id) > maxMessageIDLength || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' }) {
		return nil, refuse(rmqpb.Code_ILLEGAL_MESSAGE_ID, "the message id %.60q must have 1 to %d bytes, and no space or control character", id, maxMessageIDLength)
	}
	if system.GetLiteTopic() != "" {
		return nil, refuse(rmqpb.Code_UNSUPPORTED, "this broker has no lite topics")
	}
	body, err := bodyOf(m, maxBodySize)
	if err != nil {
		return nil, err
	}
	// As on Apache, an empty property is dropped and a key with a space becomes two.
	checkGroup := m.UserProperties[protocol.PropCheckGroup]
	maps.DeleteFunc(m.UserProperties, func(name, value string) bool { return value == "" || name == protocol.PropCheckGroup })
	out := &transport.Outgoing{BornAt: time.Now(), Header: make([]byte, 0, 128), Message: rocketmq.Message{
		Topic: t.name, Body: body, Tag: system.GetTag(), ShardingKey: system.GetMessageGroup(), Properties: m.UserProperties,
		Keys: strings.FieldsFunc(strings.Join(system.Keys, " "), func(r rune) bool { return r == ' ' }),
	}}
	if size := propertiesSize(&out.Message); size > maxPropertiesSize {
		return nil, refuse(rmqpb.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the properties take %d bytes; the limit is %d", size, maxPropertiesSize)
	}
	if system.BornTimestamp != nil {
		out.BornAt = system.BornTimestamp.AsTime()
	}
	if system.DeliveryTimestamp != nil {
		out.Message.DeliverAt = system.DeliveryTimestamp.AsTime().Truncate(time.Millisecond)
	}
	var producerGroup string
	switch typeOf(system) {
	case rmqpb.MessageType_TRANSACTION:
		out.Purpose = transport.SendPurpose{Kind: transport.SendHalf, CheckAfter: system.OrphanedTransactionRecoveryDuration.AsDuration()}
		producerGroup = t.name
	case rmqpb.MessageType_PRIORITY:
		out.Message.Priority = cmp.Or(int(max(*system.Priority, 0)), rocketmq.PriorityLowest)
	}
	if err = t.sender.Encode(out); err == nil {
		err = direct.SetSystemProperties(out, protocol.PropUniqueKey, system.MessageId, propBornHost, system.BornHost,
			propTraceContext, system.GetTraceContext(), protocol.PropProducerGroup, producerGroup, protocol.PropCheckGroup, checkGroup)
	}
	if invalid := (*rocketmq.MessageError)(nil); errors.As(err, &invalid) {
		return nil, refuse(codeOfField(invalid.Field), "%v", err)
	}
	return out, err
}

// bodyOf inflates, since remoting clients cannot read gzip.
func bodyOf(m *rmqpb.Message, limit int) (body []byte, err error) {
	if body = m.Body; m.SystemProperties.BodyEncoding == rmqpb.Encoding_GZIP {
		body, err = compress.Inflate(compress.Sniff(body), body, limit)
	}
	switch {
	case len(body) > limit, errors.Is(err, compress.ErrTooLarge):
		return nil, refuse(rmqpb.Code_MESSAGE_BODY_TOO_LARGE, "the body takes over %d bytes, which is maxMessageSize", limit)
	case err != nil:
		return nil, refuse(rmqpb.Code_MESSAGE_CORRUPTED, "the body is marked GZIP: %v", err)
	case len(body) == 0:
		return nil, refuse(rmqpb.Code_MESSAGE_BODY_EMPTY, "the body is empty")
	}
	return body, nil
}

func codeOfField(field string) rmqpb.Code {
	switch field {
	case "Tag":
		return rmqpb.Code_ILLEGAL_MESSAGE_TAG
	case "Keys":
		return rmqpb.Code_ILLEGAL_MESSAGE_KEY
	case "ShardingKey":
		return rmqpb.Code_ILLEGAL_MESSAGE_GROUP
	}
	return rmqpb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY
}
