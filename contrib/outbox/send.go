package outbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.opentelemetry.io/otel/propagation"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Send stores a message in the transaction, which must be on the Box's
// database. A relay sends it if the transaction commits.
//
// The message gets its ID now, a Delay counts from now, and the trace context
// of ctx goes with it. An invalid message gives a [*rocketmq.MessageError] and
// leaves the transaction as it was.
//
// Messages with the same topic and sharding key are sent in the order of their
// Send calls. That is commit order if each transaction first takes a lock for
// the key, as by updating the row that the message is about.
func (b *Box) Send(ctx context.Context, tx *sql.Tx, message *rocketmq.Message) error {
	if tx == nil {
		return errors.New("outbox: Send needs a transaction")
	}
	if message == nil {
		return producer.Validate(nil)
	}
	h := header{
		Topic: message.Topic, Tag: message.Tag, Keys: message.Keys, ShardingKey: message.ShardingKey, Priority: message.Priority,
		Properties: map[string]string{}, DelayLevel: message.DelayLevel, DeliverAt: message.DeliverAt.UTC(),
	}
	maps.Copy(h.Properties, message.Properties)
	b.propagator.Inject(ctx, propagation.MapCarrier(h.Properties))
	checked := h.message(message.Body)
	checked.Delay = message.Delay
	if err := producer.Validate(checked, b.limits...); err != nil {
		return err
	}
	if message.Delay != 0 {
		h.DeliverAt = time.Now().Add(message.Delay).UTC()
	}
	encoded, err := json.Marshal(h)
	if err != nil { // Only a time can fail.
		return &rocketmq.MessageError{Field: "DeliverAt", Reason: "its year is not between 0 and 9999"}
	}
	id := producer.NewID()
	_, err = tx.ExecContext(ctx, b.sql(`INSERT INTO {outbox} (message_id, created_at, key_hash, size, header, body) VALUES (?, {now}, ?, ?, ?, ?)`),
		id, keyHash(h.Topic, cmp.Or(h.ShardingKey, id)), len(encoded)+len(message.Body), encoded, message.Body)
	if err != nil {
		return fmt.Errorf("outbox: store the message: %w", err)
	}
	return nil
}

// keyHash is positive and has 62 bits. Two keys that shared one would only wait for each other.
func keyHash(topic, key string) int64 {
	sum := sha256.Sum256([]byte(topic + " " + key))
	return int64(binary.BigEndian.Uint64(sum[:])>>2) + 1
}

// header is the stored form of a message without its body.
type header struct {
	Topic       string            `json:"topic"`
	Tag         string            `json:"tag,omitempty"`
	Keys        []string          `json:"keys,omitempty"`
	ShardingKey string            `json:"shardingKey,omitempty"`
	Priority    int               `json:"priority,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`
	DelayLevel  int               `json:"delayLevel,omitempty"`
	DeliverAt   time.Time         `json:"deliverAt,omitzero"`
}

func (h *header) message(body []byte) *rocketmq.Message {
	return &rocketmq.Message{
		Topic: h.Topic, Tag: h.Tag, Keys: h.Keys, ShardingKey: h.ShardingKey, Priority: h.Priority,
		Properties: h.Properties, DelayLevel: h.DelayLevel, DeliverAt: h.DeliverAt, Body: body,
	}
}

var errUnreadable = errors.New("the stored header cannot be read")

// decode returns a message, if only with the body, even when it fails.
func decode(encoded, body []byte) (*rocketmq.Message, error) {
	var h header
	if err := json.Unmarshal(encoded, &h); err != nil {
		return &rocketmq.Message{Body: body}, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return h.message(body), nil
}
