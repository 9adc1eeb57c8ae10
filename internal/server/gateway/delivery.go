package gateway

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"fmt"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// maxPlainBody leaves room for the properties in the 4 MiB that Node's client takes. An inflated body can be far larger.
const maxPlainBody = 4<<20 - 128<<10

// messageOf gives a delivery the topic that the client asked for, because it acknowledges with the one that it sees.
func messageOf(topic *rmqpb.Resource, d *rocketmq.Delivery) *rmqpb.Message {
	system := &rmqpb.SystemProperties{
		MessageId: text(d.ID), Tag: optional(d.Tag), MessageGroup: optional(d.ShardingKey), TraceContext: optional(d.SystemProperty(propTraceContext)),
		BornTimestamp: timestamppb.New(d.BornAt), BornHost: text(cmp.Or(d.SystemProperty(propBornHost), d.BornHost.String())),
		StoreTimestamp: timestamppb.New(d.StoredAt), StoreHost: d.StoreHost.String(),
		QueueId: int32(d.Queue.ID), QueueOffset: &d.Offset, DeliveryAttempt: proto.Int32(int32(d.Attempt)), BodyEncoding: rmqpb.Encoding_IDENTITY,
	}
	m := &rmqpb.Message{Topic: topic, SystemProperties: system, Body: d.Body, UserProperties: make(map[string]string, len(d.Properties))}
	for _, key := range d.Keys {
		system.Keys = append(system.Keys, text(key))
	}
	for name, value := range d.Properties {
		m.UserProperties[text(name)] = text(value)
	}
	if d.Priority != 0 {
		system.Priority = proto.Int32(int32(max(d.Priority, 0)))
	}
	if due, err := strconv.ParseInt(cmp.Or(d.SystemProperty(protocol.PropTimerDeliverMs), d.SystemProperty(protocol.PropTimerOutMs)), 10, 64); err == nil {
		system.DeliveryTimestamp = timestamppb.New(time.UnixMilli(due))
	}
	if d.SystemProperty(protocol.PropHalfMessage) == "true" {
		system.MessageType = rmqpb.MessageType_TRANSACTION
	}
	system.MessageType = typeOf(system)
	if first := d.SystemProperty(protocol.PropRetryTopic); first != "" && protocol.IsDeadLetterTopic(topic.GetName()) {
		system.DeadLetterQueue = &rmqpb.DeadLetterQueue{Topic: text(first), MessageId: system.MessageId}
	}
	if len(m.Body) > maxPlainBody {
		m.Body, system.BodyEncoding = gzipped(m.Body), rmqpb.Encoding_GZIP
	}
	// Clients disagree on how to write a CRC32.
	system.BodyDigest = &rmqpb.Digest{Type: rmqpb.DigestType_MD5, Checksum: fmt.Sprintf("%X", md5.Sum(m.Body))}
	return m
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return proto.String(text(s))
}

// gzipped uses the one codec that every client reads.
func gzipped(body []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(body) // A buffer takes everything.
	_ = w.Close()
	return out.Bytes()
}
