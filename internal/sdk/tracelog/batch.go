package tracelog

import (
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// A message's properties hold 32 KiB. A batch is full at fullKeys, and one more record adds at most maxRecordKeys.
const (
	fullBody      = 120 << 10
	fullKeys      = 16 << 10
	maxRecordKeys = 8 << 10
)

// producerGroup is the name that Apache's clients use.
const producerGroup = "_INNER_TRACE_PRODUCER"

// batch is one trace message. Its keys are the ids and keys of the traced messages, by which queries find it.
type batch struct {
	body, keys []byte
	indexed    map[string]struct{}
	records    int
}

func (b *batch) full() bool { return len(b.body) >= fullBody || len(b.keys) >= fullKeys }

func (b *batch) add(r *protocol.TraceRecord) {
	b.body = r.Append(b.body)
	b.records++
	limit := len(b.keys) + maxRecordKeys
	b.index(r.MessageID, limit)
	for key := range strings.SplitSeq(r.Keys, protocol.KeySeparator) {
		b.index(key, limit)
	}
}

func (b *batch) index(key string, limit int) {
	if _, known := b.indexed[key]; known || key == "" || len(b.keys)+len(key) > limit || protocol.HasSeparator(key) {
		return
	}
	if b.indexed == nil {
		b.indexed = make(map[string]struct{})
	} else {
		b.keys = append(b.keys, protocol.KeySeparator...)
	}
	b.indexed[strings.Clone(key)] = struct{}{} // The key may be a slice of a whole response.
	b.keys = append(b.keys, key...)
}

func (b *batch) header(topic, id string, ns protocol.Namespace) *protocol.SendRequest {
	properties := protocol.AppendProperty(nil, protocol.PropUniqueKey, id)
	properties = protocol.AppendProperty(properties, protocol.PropKeys, b.keys)
	properties = protocol.AppendProperty(properties, protocol.PropInstanceID, string(ns))
	return &protocol.SendRequest{
		ProducerGroup: []byte(producerGroup), Topic: []byte(topic), BornTime: time.Now().UnixMilli(),
		Properties: properties, MaxReconsumeTimes: protocol.Absent,
	}
}
