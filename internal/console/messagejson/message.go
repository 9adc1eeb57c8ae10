// Package messagejson is the JSON form of a message, which the command line prints and reads back.
package messagejson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unicode/utf8"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Message has the body as text if it is UTF-8, and otherwise in base64.
type Message struct {
	Topic       string            `json:"topic,omitempty"`
	Tag         string            `json:"tag,omitempty"`
	Keys        []string          `json:"keys,omitempty"`
	ShardingKey string            `json:"shardingKey,omitempty"`
	Priority    int               `json:"priority,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`
	Body        Body              `json:"body,omitempty"`
	BodyBase64  []byte            `json:"bodyBase64,omitempty"`

	// The rest describes a stored copy, and is not sent again. A message with an ID may keep a tag that a new one may not have.
	ID       string         `json:"id,omitempty"`
	OffsetID string         `json:"offsetId,omitempty"`
	Queue    rocketmq.Queue `json:"queue,omitzero"`
	Offset   int64          `json:"offset"`
	Attempt  int            `json:"attempt,omitempty"`
	BornAt   time.Time      `json:"bornAt,omitzero"`
	StoredAt time.Time      `json:"storedAt,omitzero"`
	// DueAt is set for a delayed message that still waits.
	DueAt     time.Time      `json:"dueAt,omitzero"`
	BornHost  netip.AddrPort `json:"bornHost,omitzero"`
	StoreHost netip.AddrPort `json:"storeHost,omitzero"`

	DeadLetter *DeadLetter `json:"deadLetter,omitempty"`
}

// Body is text. Any other JSON value is read as its own text, so that {"body": {"id": 1}} needs no quoting.
type Body string

func (b *Body) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(b))
	}
	*b = Body(data)
	return nil
}

func Of(d *rocketmq.Delivery) Message {
	m := Message{
		Topic: d.Topic, Tag: d.Tag, Keys: d.Keys, ShardingKey: d.ShardingKey, Priority: d.Priority, Properties: d.Properties,
		ID: d.ID, OffsetID: d.OffsetID(), Queue: d.Queue, Offset: d.Offset, Attempt: d.Attempt,
		BornAt: d.BornAt, StoredAt: d.StoredAt, DueAt: d.DeliverAt, BornHost: d.BornHost, StoreHost: d.StoreHost,
	}
	if utf8.Valid(d.Body) {
		m.Body = Body(d.Body)
	} else {
		m.BodyBase64 = d.Body
	}
	return m
}

// Parse reads one JSON object. An unknown field is an error, since it is most likely a body that was meant to be sent whole.
func Parse(line []byte) (rocketmq.Message, error) {
	if !utf8.Valid(line) {
		return rocketmq.Message{}, errors.New("it is not UTF-8")
	}
	var m Message
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&m); err != nil {
		return rocketmq.Message{}, fmt.Errorf(`want an object such as {"body":"text","tag":"t","keys":["k"]}: %w`, err)
	}
	if len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0 {
		return rocketmq.Message{}, errors.New("text follows the object; put each message on a line of its own")
	}
	if m.Body != "" && m.BodyBase64 != nil {
		return rocketmq.Message{}, errors.New("it has both body and bodyBase64")
	}
	message := rocketmq.Message{
		Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, ShardingKey: m.ShardingKey, Priority: m.Priority, Properties: m.Properties,
		Body: append(m.BodyBase64, m.Body...),
	}
	if m.ID != "" {
		protocol.KeepTag(&message, m.Tag)
	}
	return message, nil
}
