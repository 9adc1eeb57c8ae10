package rmqgrpc

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// topicOf puts a name together again that Apache's proxy has cut at its first "%".
func (t *grpcTransport) topicOf(m *rmqpb.Message) string {
	name := m.GetTopic().GetName()
	if cut := m.GetTopic().GetResourceNamespace(); cut != t.config.NamespaceV2 {
		name = protocol.Namespace(cut).Wrap(name)
	}
	return t.config.Namespace.Unwrap(name)
}

// readAlone reads a message that came with a command.
func (t *grpcTransport) readAlone(m *rmqpb.Message) (*rocketmq.Delivery, error) {
	d, budget := new(rocketmq.Delivery), convert.NewBudget(convert.DefaultBudget)
	topic := t.topicOf(m)
	d.Topic, d.Queue.Topic, origin.Of(d).Topic = topic, topic, t.config.Namespace.Wrap(topic)
	if err := readMessage(d, m, &budget); err != nil {
		return nil, err
	}
	return d, nil
}

// readMessage fills in all but the topic and the broker. It fails only for the body.
func readMessage(d *rocketmq.Delivery, m *rmqpb.Message, budget *convert.Budget) (err error) {
	system := m.GetSystemProperties()
	d.ID, d.Tag, d.ShardingKey = system.GetMessageId(), system.GetTag(), system.GetMessageGroup()
	protocol.KeepTag(d, d.Tag)
	if keys := slices.DeleteFunc(system.GetKeys(), func(key string) bool { return key == "" }); len(keys) > 0 {
		d.Keys = keys
	}
	if system != nil && system.Priority != nil && d.ShardingKey == "" {
		d.Priority = cmp.Or(int(max(*system.Priority, 0)), rocketmq.PriorityLowest)
	}
	d.Queue.ID, d.Offset, d.Attempt = int(system.GetQueueId()), system.GetQueueOffset(), max(int(system.GetDeliveryAttempt()), 1)
	d.BornAt, d.StoredAt = timeOf(system.GetBornTimestamp()), timeOf(system.GetStoreTimestamp())
	d.BornHost = hostOf(system.GetBornHost())
	readProperties(d, m)

	d.Body = slices.Clip(m.GetBody())
	if system.GetBodyEncoding() == rmqpb.Encoding_GZIP {
		d.Body, err = budget.Inflate(compress.Sniff(d.Body), d.Body)
	}
	return err
}

// readProperties sets apart those of RocketMQ's own properties that the proxy lists as the user's.
func readProperties(d *rocketmq.Delivery, m *rmqpb.Message) {
	var own []byte
	properties := m.GetUserProperties()
	for name, value := range properties {
		if protocol.IsSystemProperty(name) {
			own = protocol.AppendProperty(own, name, value)
			delete(properties, name)
		}
		if name == protocol.PropClientGoShardingKey && d.ShardingKey == "" {
			d.ShardingKey, d.Priority = value, 0
		}
	}
	if len(properties) > 0 {
		d.Properties = properties
	}
	if dead := m.GetSystemProperties().GetDeadLetterQueue(); dead != nil {
		own = protocol.AppendProperty(own, "DLQ_ORIGIN_TOPIC", dead.Topic)
		own = protocol.AppendProperty(own, "DLQ_ORIGIN_MESSAGE_ID", dead.MessageId)
	}
	origin.Of(d).Properties = string(own)
}

func timeOf(stamp *timestamppb.Timestamp) time.Time {
	if stamp == nil {
		return time.Time{}
	}
	return time.Unix(stamp.Seconds, int64(stamp.Nanos))
}

// hostOf leaves a host name empty, since a delivery holds only addresses.
func hostOf(text string) netip.AddrPort {
	if host, err := netip.ParseAddrPort(text); err == nil {
		return host
	}
	ip, _ := netip.ParseAddr(text)
	return netip.AddrPortFrom(ip, 0)
}
