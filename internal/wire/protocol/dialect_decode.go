package protocol

import (
	"encoding/json"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/jsontext"
)

// DecodeBody reads a body written by fastjson, which is JSON except that a map's keys may be bare numbers or whole objects.
// Unknown fields are ignored, and missing ones keep what body holds. The result shares no memory with data.
func DecodeBody[T any](data []byte, body *T) error {
	strict, err := strictJSON(data)
	if err == nil {
		err = json.Unmarshal(strict, body)
	}
	if err != nil {
		return fmt.Errorf("malformed %T body: %w", *body, err)
	}
	return nil
}

// strictJSON rewrites the dialect as JSON, in which every key is a string. An object key becomes a string holding its JSON.
func strictJSON(data []byte) ([]byte, error) {
	w := rewriter{in: jsontext.NewScanner(data), out: make([]byte, 0, len(data)+len(data)/8)}
	w.value(0)
	return w.out, w.in.End()
}

// An item of two bytes can decode to a struct of a hundred, so the size of a frame does not bound a body's memory.
// A frame of real entries holds fewer than these.
const (
	maxBodyElements = 1 << 18
	maxBodyValues   = 1 << 20
)

type rewriter struct {
	in      jsontext.Scanner
	out     []byte
	scratch []byte
	inKey   bool
	// values counts all of them, and elements those in arrays.
	values, elements int
}

func (w *rewriter) value(depth int) {
	if depth > jsontext.MaxDepth {
		w.in.Fail("nested too deeply")
	}
	if w.values++; w.values > maxBodyValues || w.elements > maxBodyElements {
		w.in.Fail("too many items")
	}
	switch w.in.Peek() {
	case '{':
		w.out = append(w.out, '{')
		for more := w.in.OpenObject(); more; more = w.separate(w.in.NextMember()) {
			w.key(depth + 1)
			w.in.Expect(':')
			w.out = append(w.out, ':')
			w.value(depth + 1)
		}
		w.out = append(w.out, '}')
	case '[':
		w.out = append(w.out, '[')
		for more := w.in.OpenArray(); more; more = w.separate(w.in.NextElement()) {
			w.elements++
			w.value(depth + 1)
		}
		w.out = append(w.out, ']')
	case '"':
		w.scratch = w.in.AppendScalar(w.scratch[:0])
		w.out = jsontext.AppendQuoted(w.out, w.scratch)
	default:
		w.out = append(w.out, w.in.Literal()...)
	}
}

func (w *rewriter) separate(more bool) bool {
	if more {
		w.out = append(w.out, ',')
	}
	return more
}

func (w *rewriter) key(depth int) {
	switch {
	case w.in.Peek() != '{':
		if w.scratch = w.in.AppendScalar(w.scratch[:0]); string(w.scratch) == "$ref" {
			w.in.Fail("$ref is not supported")
		}
	case w.inKey:
		// Each level would double the escapes.
		w.in.Fail("an object key inside an object key")
	default:
		start := len(w.out)
		w.inKey = true
		w.value(depth)
		w.inKey = false
		w.scratch = append(w.scratch[:0], w.out[start:]...)
		w.out = w.out[:start]
	}
	w.out = jsontext.AppendQuoted(w.out, w.scratch)
}
