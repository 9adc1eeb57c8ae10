package protocol

import (
	"bytes"
	"encoding/base64"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/jsontext"
)

// EncodeBody writes one of this package's body types in the form that every peer reads: compact, with no nulls,
// integer keys in quotes and queue keys as objects. encoding/json can do neither the first nor the last.
// Fields follow their json tags, of which only the name and omitempty count.
func EncodeBody[T any](body T) []byte { return appendValue(nil, reflect.ValueOf(body)) }

func appendValue(dst []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && v.IsNil():
		return append(dst, "{}"...)
	case kind == reflect.Pointer:
		return appendValue(dst, v.Elem())
	case kind == reflect.Struct:
		return closeList(appendStructFields(append(dst, '{'), v), '}')
	case kind == reflect.Map:
		return appendMap(dst, v)
	case kind == reflect.Slice:
		return appendSlice(dst, v)
	case kind == reflect.String:
		return jsontext.AppendQuoted(dst, v.String())
	case kind == reflect.Bool:
		return strconv.AppendBool(dst, v.Bool())
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10)
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return append(dst, '0')
	case v.CanFloat():
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, 64)
	}
	panic("protocol: a body cannot hold a " + v.Type().String())
}

// closeList replaces the comma after a list's last item, if there is one.
func closeList(dst []byte, closer byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte{','}), closer)
}

func appendStructFields(dst []byte, v reflect.Value) []byte {
	for i := range v.NumField() {
		field := v.Type().Field(i)
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous:
			dst = appendStructFields(dst, v.Field(i))
		case name != "" && name != "-" && (option != "omitempty" || !v.Field(i).IsZero()):
			dst = append(jsontext.AppendQuoted(dst, name), ':')
			dst = append(appendValue(dst, v.Field(i)), ',')
		}
	}
	return dst
}

func appendSlice(dst []byte, v reflect.Value) []byte {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes()), '"')
	}
	dst = append(dst, '[')
	for i := range v.Len() {
		dst = append(appendValue(dst, v.Index(i)), ',')
	}
	return closeList(dst, ']')
}

// appendMap sorts the entries, so that equal bodies give equal bytes.
func appendMap(dst []byte, v reflect.Value) []byte {
	entries := make([][]byte, 0, v.Len())
	for key, value := range v.Seq2() {
		entry := appendValue(nil, key)
		if key.CanInt() {
			entry = jsontext.AppendQuoted(nil, entry)
		}
		entries = append(entries, appendValue(append(entry, ':'), value))
	}
	slices.SortFunc(entries, bytes.Compare)
	dst = append(dst, '{')
	for _, entry := range entries {
		dst = append(append(dst, entry...), ',')
	}
	return closeList(dst, '}')
}
