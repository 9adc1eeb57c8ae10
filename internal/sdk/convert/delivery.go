package convert

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// RecordError reports a record that cannot be delivered.
type RecordError struct {
	// Offset is the record's queue offset. Both offsets are -1 if the damage hides them.
	Offset, CommitLogOffset int64
	// Rest holds the records after it. It is nil if their start is unknown.
	Rest []byte
	Err  error
}

func (e *RecordError) Error() string {
	if e.Offset < 0 {
		return fmt.Sprintf("a record cannot be decoded: %v", e.Err)
	}
	return fmt.Sprintf("the record at queue offset %d cannot be decoded: %v", e.Offset, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// Deliveries is [Budget.AppendDeliveries] with the default budget.
func Deliveries(ns instance.Namespace, brokerName string, records []byte) ([]rocketmq.Delivery, error) {
	budget := NewBudget(DefaultBudget)
	return budget.AppendDeliveries(nil, ns, brokerName, records)
}

// AppendDeliveries decodes the records of a response. Bodies that were not compressed share its memory.
// The spare capacity of dst must be zero, as an earlier call leaves it.
// At a bad record it returns those before it and a *RecordError, and at one that it cannot afford, ErrOverBudget.
func (b *Budget) AppendDeliveries(dst []rocketmq.Delivery, ns instance.Namespace, brokerName string, records []byte) ([]rocketmq.Delivery, error) {
	count, propertyBytes := measure(records)
	decoder := decoder{ns: ns, broker: brokerName, out: slices.Grow(dst, count)}
	decoder.text.Grow(propertyBytes)
	for len(records) > 0 {
		var record protocol.Record
		rest, err := record.Decode(records)
		if err != nil && rest == nil {
			return decoder.out, &RecordError{Offset: -1, CommitLogOffset: -1, Err: err}
		}
		good := len(decoder.out)
		if err == nil {
			err = decoder.add(&record, b)
		}
		if b.begun = true; err == nil {
			records = rest
			continue
		}
		if !errors.Is(err, ErrOverBudget) {
			err = &RecordError{Offset: record.QueueOffset, CommitLogOffset: record.LogOffset, Rest: rest, Err: err}
		}
		return slices.Delete(decoder.out, good, len(decoder.out)), err
	}
	return decoder.out, nil
}

// measure counts the records, and estimates the size of their properties from the first.
func measure(records []byte) (count, propertyBytes int) {
	var first protocol.Record
	_, _ = first.Decode(records) // Deliveries reports a failure.
	for rest := records; len(rest) >= protocol.MinRecordSize; count++ {
		size := int64(binary.BigEndian.Uint32(rest))
		if size < protocol.MinRecordSize || size > int64(len(rest)) {
			break
		}
		rest = rest[size:]
	}
	return count, min(count*(len(first.Properties)+8), len(records))
}

type decoder struct {
	ns     instance.Namespace
	broker string
	out    []rocketmq.Delivery
	// text holds the properties of all records, so that their strings cost one allocation.
	text             strings.Builder
	wireTopic, topic string
}

func (d *decoder) add(record *protocol.Record, budget *Budget) error {
	if codec := compress.CodecOf(record.SysFlag); codec != compress.None {
		body, err := budget.inflate(codec, record.Body)
		if err != nil {
			return err
		}
		record.Body = body
	}
	if record.SysFlag&protocol.SysFlagNeedUnwrap == 0 {
		d.append(record)
		return nil
	}
	inner := *record
	for items := record.Body; len(items) > 0; inner.QueueOffset++ {
		var item protocol.BatchItem
		var err error
		if items, err = item.Decode(items); err != nil {
			return err
		}
		if inner.QueueOffset-record.QueueOffset == maxInnerMessages {
			return fmt.Errorf("the batch has more than %d messages", maxInnerMessages)
		}
		if err := budget.spend(deliveryCost); err != nil {
			return err
		}
		inner.Flag, inner.Body, inner.Properties = item.Flag, item.Body, item.Properties
		d.append(&inner)
	}
	return nil
}

func (d *decoder) append(record *protocol.Record) {
	if d.wireTopic != string(record.Topic) {
		d.wireTopic = string(record.Topic)
		d.topic = d.ns.Unwrap(d.wireTopic)
	}
	start := d.text.Len()
	d.text.Write(record.Properties)
	properties := d.text.String()[start:]

	d.out = slices.Grow(d.out, 1)[:len(d.out)+1]
	delivery := &d.out[len(d.out)-1]
	delivery.Topic = d.topic
	delivery.Body = slices.Clip(record.Body)
	delivery.Queue = rocketmq.Queue{Topic: d.topic, Broker: d.broker, ID: int(record.QueueID)}
	delivery.Offset = record.QueueOffset
	delivery.Attempt = int(record.ReconsumeTimes) + 1
	delivery.BornAt, delivery.BornHost = time.UnixMilli(record.BornTime), record.BornHost
	delivery.StoredAt, delivery.StoreHost = time.UnixMilli(record.StoreTime), record.StoreHost
	from := origin.Of(delivery)
	from.Topic, from.Properties, from.CommitLogOffset = d.wireTopic, properties, record.LogOffset
	from.SysFlag, from.Flag = record.SysFlag, record.Flag

	firstID, firstTopic := readProperties(delivery, properties)
	if firstTopic != "" && protocol.IsRetryTopic(d.wireTopic) {
		delivery.Topic = d.ns.Unwrap(firstTopic)
	}
	// A message sent without a unique key is known by the offset id of its first copy.
	if delivery.ID = cmp.Or(delivery.ID, firstID); delivery.ID == "" {
		delivery.ID = record.OffsetID()
	}
}

// readProperties fills in the fields that travel as properties, and returns what a retry says of its first copy.
func readProperties(d *rocketmq.Delivery, properties string) (firstID, firstTopic string) {
	for name, value := range protocol.Properties(properties) {
		switch name {
		case protocol.PropUniqueKey:
			d.ID = value
		case protocol.PropTag:
			d.Tag = value
			protocol.KeepTag(d, value)
		case protocol.PropKeys:
			d.Keys = strings.FieldsFunc(value, func(r rune) bool { return r == ' ' })
		case protocol.PropShardingKey, protocol.PropClientGoShardingKey:
			d.ShardingKey = value
		case protocol.PropPriority:
			if priority, err := strconv.ParseUint(value, 10, 31); err == nil {
				d.Priority = cmp.Or(int(priority), rocketmq.PriorityLowest)
			}
		case protocol.PropOriginMessageID:
			firstID = value
		case protocol.PropRetryTopic:
			firstTopic = value
		default:
			if protocol.IsSystemProperty(name) {
				continue
			}
			if d.Properties == nil {
				d.Properties = make(map[string]string)
			}
			d.Properties[name] = value
		}
	}
	if d.ShardingKey != "" {
		d.Priority = 0 // Brokers ignore it then, and a forwarded message could not have both.
	}
	return firstID, firstTopic
}
