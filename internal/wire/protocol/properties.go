package protocol

import (
	"bytes"
	"iter"
	"math"
	"slices"
	"strings"
)

// Properties are text of the form "name 0x01 value 0x02", repeated, with no escaping. The last 0x02 is optional.
const (
	nameEnd = 0x01
	pairEnd = 0x02

	MaxPropertiesSize = math.MaxInt16
	// KeySeparator joins the keys in PropKeys.
	KeySeparator = " "
)

// Text is a string or the bytes of one, so that the hot paths need no conversion.
type Text interface{ string | []byte }

// HasSeparator reports whether text holds a byte that cannot stand in a property's name or value.
func HasSeparator(text string) bool {
	return strings.IndexByte(text, nameEnd) >= 0 || strings.IndexByte(text, pairEnd) >= 0
}

// AppendProperty adds a pair to encoded properties, unless the value is empty. dst must hold nothing but properties.
func AppendProperty[N, V Text](dst []byte, name N, value V) []byte {
	if len(value) == 0 {
		return dst
	}
	if len(dst) > 0 && dst[len(dst)-1] != pairEnd {
		dst = append(dst, pairEnd)
	}
	dst = append(append(dst, name...), nameEnd)
	return append(append(dst, value...), pairEnd)
}

// AppendPropertiesExcept adds every pair of properties to dst but those with the given names.
func AppendPropertiesExcept[T Text](dst []byte, properties T, names ...string) []byte {
	for name, value := range Properties(properties) {
		if !slices.Contains(names, string(name)) {
			dst = AppendProperty(dst, name, value)
		}
	}
	return dst
}

// Properties yields each pair in order. As Java does, it skips those with an empty name or value.
func Properties[T Text](properties T) iter.Seq2[T, T] {
	return func(yield func(name, value T) bool) {
		for rest := properties; len(rest) > 0; {
			var name, value T
			if name, value, rest = nextProperty(rest); len(name) > 0 && len(value) > 0 && !yield(name, value) {
				return
			}
		}
	}
}

// Property returns the value of name, which is empty if there is none. When a name repeats the last value wins.
func Property[T Text](properties T, name string) (value T) {
	for len(properties) > 0 {
		var pair T
		pair, properties = cutPair(properties)
		if n := len(name); len(pair) > n+1 && pair[n] == nameEnd && string(pair[:n]) == name {
			value = pair[n+1:]
		}
	}
	return value
}

func nextProperty[T Text](text T) (name, value, rest T) {
	split := 0
	for split < len(text) && text[split] != nameEnd && text[split] != pairEnd {
		split++
	}
	if value, rest = cutPair(text[split:]); len(value) > 0 {
		value = value[1:]
	}
	return text[:split], value, rest
}

func cutPair[T Text](text T) (pair, rest T) {
	end := indexByte(text, pairEnd)
	if end < 0 {
		return text, text[:0]
	}
	return text[:end], text[end+1:]
}

func indexByte[T Text](text T, c byte) int {
	if b, ok := any(text).([]byte); ok {
		return bytes.IndexByte(b, c)
	}
	return strings.IndexByte(string(text), c)
}
