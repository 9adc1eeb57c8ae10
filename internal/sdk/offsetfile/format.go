// Package offsetfile keeps consumer offsets in a versioned JSON file:
//
//	{
//	  "version": 1,
//	  "offsets": [
//	    {"group": "audit", "topic": "orders", "broker": "broker-a", "queue": 0, "offset": 42}
//	  ]
//	}
//
// Operators read and edit it, so every field is required and nothing is guessed.
package offsetfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const version = 1

// Key names one group's place in one queue.
type Key struct {
	Group, Topic, Broker string
	Queue                int
}

// Offsets is the content of a file.
type Offsets map[Key]int64

type document struct {
	Version int     `json:"version"`
	Offsets []entry `json:"offsets"`
}

// entry uses pointers so that a missing number is not read as 0.
type entry struct {
	Group  string `json:"group"`
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	Queue  *int   `json:"queue"`
	Offset *int64 `json:"offset"`
}

func (e entry) validate() error {
	switch {
	case e.Group == "" || e.Topic == "" || e.Broker == "" || e.Queue == nil || e.Offset == nil:
		return errors.New("group, topic, broker, queue and offset are all required")
	case *e.Queue < 0 || *e.Offset < 0:
		return fmt.Errorf("queue %d and offset %d must not be negative", *e.Queue, *e.Offset)
	case e.Broker != strings.TrimSpace(e.Broker):
		return fmt.Errorf("the broker name %q has spaces around it", e.Broker)
	}
	// A mistyped name would read as "no offset", and the consumer start at the end.
	return errors.Join(protocol.CheckGroup(e.Group), protocol.CheckTopic(e.Topic))
}

func decode(data []byte) (Offsets, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	// The version comes first, since another one may have another shape.
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, withLine(data, err)
	}
	if head.Version != version {
		return nil, fmt.Errorf("the file has version %d, and this release reads version %d", head.Version, version)
	}
	var doc document
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, withLine(data, err)
	}
	if doc.Offsets == nil {
		return nil, errors.New(`the list "offsets" is missing`)
	}
	offsets := make(Offsets, len(doc.Offsets))
	for i, e := range doc.Offsets {
		if err := e.validate(); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		key := Key{e.Group, e.Topic, e.Broker, *e.Queue}
		if earlier, repeated := offsets[key]; repeated && earlier != *e.Offset {
			return nil, fmt.Errorf("entry %d: its queue is listed twice, at offsets %d and %d", i+1, earlier, *e.Offset)
		}
		offsets[key] = *e.Offset
	}
	return offsets, nil
}

func withLine(data []byte, err error) error {
	var (
		syntax    *json.SyntaxError
		wrongType *json.UnmarshalTypeError
		at        int64
	)
	if errors.As(err, &syntax) {
		at = syntax.Offset
	} else if errors.As(err, &wrongType) {
		at = wrongType.Offset
	}
	line := 1 + bytes.Count(data[:min(at, int64(len(data)))], []byte("\n"))
	return fmt.Errorf("line %d: not an offset file in UTF-8 JSON; repair it, or delete it to start afresh: %w", line, err)
}

func encode(offsets Offsets) ([]byte, error) {
	keys := slices.SortedFunc(maps.Keys(offsets), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Topic, b.Topic),
			cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Queue, b.Queue))
	})
	doc := document{Version: version, Offsets: make([]entry, len(keys))}
	for i, key := range keys {
		offset := offsets[key]
		doc.Offsets[i] = entry{key.Group, key.Topic, key.Broker, &key.Queue, &offset}
		if err := doc.Offsets[i].validate(); err != nil {
			return nil, err
		}
	}
	data, err := json.MarshalIndent(doc, "", "  ")
	return append(data, '\n'), err
}
