// Package jsontext reads and writes the tokens of JSON as RocketMQ's peers use it, without reflection or allocation.
// Unlike encoding/json it accepts raw control characters in strings and passes invalid UTF-8 through unchanged.
package jsontext

import (
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendQuoted appends text as a JSON string.
func AppendQuoted[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	plain := 0
	for i := range len(text) {
		b := text[i]
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		dst = append(dst, text[plain:i]...)
		plain = i + 1
		if b >= ' ' {
			dst = append(dst, '\\', b)
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&0xF])
		}
	}
	return append(append(dst, text[plain:]...), '"')
}

// appendEscape decodes the escape whose backslash precedes text, and returns how much of text it took; 0 if it is invalid.
func appendEscape(dst, text []byte) ([]byte, int) {
	if len(text) == 0 {
		return dst, 0
	}
	switch text[0] {
	case '"', '\\', '/':
		return append(dst, text[0]), 1
	case 'b':
		return append(dst, '\b'), 1
	case 'f':
		return append(dst, '\f'), 1
	case 'n':
		return append(dst, '\n'), 1
	case 'r':
		return append(dst, '\r'), 1
	case 't':
		return append(dst, '\t'), 1
	}
	first, ok := codeUnit(text)
	if !ok {
		return dst, 0
	}
	if utf16.IsSurrogate(first) && len(text) > 5 && text[5] == '\\' {
		second, _ := codeUnit(text[6:])
		if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
			return utf8.AppendRune(dst, pair), 11
		}
	}
	return utf8.AppendRune(dst, first), 5
}

func codeUnit(text []byte) (rune, bool) {
	if len(text) < 5 || text[0] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(text[1:5]), 16, 16)
	return rune(unit), err == nil
}
