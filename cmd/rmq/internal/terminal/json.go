package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
)

// WriteJSON writes a value on one line, or indented. It escapes what Safe does, which encoding/json leaves partly raw,
// and writes a nil list as an empty one.
func WriteJSON[T any](w io.Writer, value T, indent bool) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if indent {
		encoder.SetIndent("", "  ")
	}
	if v := reflect.ValueOf(value); v.Kind() == reflect.Slice && v.IsNil() {
		encoded.WriteString("[]\n")
	} else if err := encoder.Encode(value); err != nil {
		return err
	}
	out := make([]byte, 0, encoded.Len())
	for _, r := range encoded.String() {
		if r > '~' && IsUnsafe(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = append(out, string(r)...)
		}
	}
	_, err := w.Write(out)
	return err
}
