package protocol

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Header is the typed form of a command's fields. A pointer to any of this package's request and response structs is one.
type Header interface {
	// bind names each field once, for both directions.
	bind(b *binder)
}

// NewRequest builds a request with a binary header where the code allows one. header may be nil.
func NewRequest(code int32, header Header, body []byte) *remoting.Command {
	cmd := &remoting.Command{Code: code, Language: remoting.LanguageGo, Version: Version, Encoding: remoting.Binary, Body: body}
	if header != nil {
		EncodeHeader(&cmd.Fields, header)
	}
	return cmd
}

// NewResponse builds a response. Whoever writes it sets the opaque, and on a server the request's encoding.
func NewResponse(code int32, header Header, body []byte) *remoting.Command {
	cmd := NewRequest(code, header, body)
	cmd.Flag = remoting.FlagResponse
	return cmd
}

// Refusal builds a response that carries only a code and a reason.
func Refusal(code int32, format string, args ...any) *remoting.Command {
	cmd := NewResponse(code, nil, nil)
	cmd.Remark = fmt.Sprintf(format, args...)
	return cmd
}

// ResponseErr returns nil for a success, and otherwise a *remoting.ResponseError that names addr.
func ResponseErr(response *remoting.Command, addr string) error {
	if response.Code == Success {
		return nil
	}
	return &remoting.ResponseError{Code: response.Code, Remark: response.Remark, Address: addr}
}

// HeaderOf constrains a type parameter to *H, so that generic code can make a header and decode into it.
type HeaderOf[H any] interface {
	*H
	Header
}

// EncodeHeader appends the fields of header.
func EncodeHeader(fields *remoting.Fields, header Header) { header.bind(&binder{out: fields}) }

// DecodeHeader fills header from a command and names the first field that is missing or malformed.
// The strings are copies, so they outlive a borrowed command.
func DecodeHeader(cmd *remoting.Command, header Header) error {
	b := new(binder)
	b.in = b.few[:0]
	for key, value := range cmd.Fields.All() {
		b.in = append(b.in, field{key, value})
	}
	header.bind(b)
	return b.err
}

type field struct{ key, value string }

// binder copies between a header's struct fields and the wire: out when it is set, otherwise from in.
type binder struct {
	out *remoting.Fields
	in  []field
	few [12]field
	err error
}

// presence says whether decoding insists on a field. Encoding writes every number and flag, and no empty text.
type presence bool

const (
	required presence = true
	optional presence = false
)

func (b *binder) lookup(key string, p presence) string {
	for i := len(b.in) - 1; i >= 0; i-- {
		if b.in[i].key == key && b.in[i].value != "" {
			return b.in[i].value
		}
	}
	if p == required && b.err == nil {
		b.err = missingField(key)
	}
	return ""
}

func (b *binder) text(key string, value *string, p presence) {
	if b.out != nil {
		b.out.Add(key, *value)
		return
	}
	*value = b.lookup(key, p)
}

func (b *binder) flag(key string, value *bool) {
	if b.out != nil {
		b.out.AddBool(key, *value)
		return
	}
	*value = isTrue(b.lookup(key, optional))
}

// negatedFlag binds a flag whose default on the wire is true, so that the struct's zero value means that default.
func (b *binder) negatedFlag(key string, value *bool) {
	if b.out == nil {
		text := b.lookup(key, optional)
		*value = text != "" && !isTrue(text)
	} else if *value {
		b.out.AddBool(key, false)
	}
}

func number[N int32 | int64](b *binder, key string, value *N, p presence) {
	if b.out != nil {
		b.out.AddInt(key, int64(*value))
		return
	}
	*value = parseNumber[N](key, b.lookup(key, p), &b.err)
}

// numberOr binds an optional number for which absence differs from 0. The value absent stands for it in both directions.
func numberOr[N int32 | int64](b *binder, key string, value *N, absent N) {
	switch {
	case b.out == nil && b.lookup(key, optional) == "":
		*value = absent
	case b.out == nil || *value != absent:
		number(b, key, value, optional)
	}
}

// parseNumber reads empty text as 0, and keeps the first failure in firstErr.
func parseNumber[N int32 | int64, K, T Text](key K, text T, firstErr *error) N {
	n, ok := plainDigits(text)
	if !ok {
		var err error
		n, err = strconv.ParseInt(string(text), 10, 64)
		ok = err == nil
	}
	if (!ok || int64(N(n)) != n) && *firstErr == nil {
		*firstErr = fmt.Errorf("header field %s: %.40q is not a number in range", string(key), string(text))
	}
	return N(n)
}

// plainDigits reads the numbers that have no sign and cannot overflow, several times faster than strconv.
func plainDigits[T Text](text T) (n int64, ok bool) {
	const safeLength = 18
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = 10*n + int64(digit)
	}
	return n, len(text) <= safeLength
}

func isTrue[T Text](text T) bool { return len(text) == 4 && strings.EqualFold(string(text), "true") }

func missingField(key string) error { return fmt.Errorf("header field %s is missing", key) }
