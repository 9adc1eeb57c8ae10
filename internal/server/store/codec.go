package store

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMalformed is wrapped by every failure to decode a change or a snapshot.
var ErrMalformed = errors.New("malformed state")

// Encoder builds a machine's change or snapshot, or the store's own saved state.
// Numbers are zigzag varints, flags are the numbers 0 and 1, and text and lists start with their length.
type Encoder []byte

// NewEncoder starts a change or a snapshot with its version.
func NewEncoder(version byte) Encoder { return append(make(Encoder, 0, 96), version) }

func (e Encoder) Int(n int64) Encoder   { return binary.AppendVarint(e, n) }
func (e Encoder) Len(n int) Encoder     { return e.Int(int64(n)) }
func (e Encoder) Text(s string) Encoder { return append(e.Len(len(s)), s...) }

// Raw adds bytes whose length the format fixes.
func (e Encoder) Raw(b []byte) Encoder { return append(e, b...) }

func (e Encoder) Flag(b bool) Encoder {
	if b {
		return e.Int(1)
	}
	return e.Int(0)
}

// For returns the encoded bytes as a change to a machine.
func (e Encoder) For(id MachineID) Change { return Change{Machine: id, Data: e} }

// Decoder reads what an Encoder wrote. After a failure every read gives zero, so one call of End checks them all.
type Decoder struct {
	data []byte
	err  error
}

// NewDecoder reads data, which must have the given version.
func NewDecoder(data []byte, version byte) *Decoder {
	d := &Decoder{data: data}
	if got := d.Raw(1)[0]; got > version {
		d.data, d.err = nil, fmt.Errorf("format %d: %w", got, ErrNewerFormat)
	} else if got != version {
		d.Fail("it has no version")
	}
	return d
}

// Fail makes End return an error.
func (d *Decoder) Fail(reason string) {
	if d.data = nil; d.err == nil {
		d.err = fmt.Errorf("%w: %s", ErrMalformed, reason)
	}
}

func (d *Decoder) Int() int64 {
	n, size := binary.Varint(d.data)
	if size <= 0 {
		d.Fail("a number is cut short")
		return 0
	}
	d.data = d.data[size:]
	return n
}

func (d *Decoder) Int32() int32 { return int32(d.Int()) }
func (d *Decoder) Flag() bool   { return d.Int() != 0 }
func (d *Decoder) Text() string { return string(d.Raw(d.Len())) }

// Len reads the length of text or of a list, which cannot exceed the bytes that are left.
func (d *Decoder) Len() int {
	n := d.Int()
	if n < 0 || n > int64(len(d.data)) {
		d.Fail("a length passes the end")
		return 0
	}
	return int(n)
}

// Raw returns n bytes, which it may borrow from the data.
func (d *Decoder) Raw(n int) []byte {
	if n > len(d.data) {
		d.Fail("it is cut short")
		return make([]byte, n)
	}
	raw := d.data[:n:n]
	d.data = d.data[n:]
	return raw
}

// End reports any failure so far, or bytes left over.
func (d *Decoder) End() error {
	if len(d.data) > 0 {
		d.Fail("bytes are left over")
	}
	return d.err
}

// CheckJSON judges state that is stored as JSON, given the error and the version that decoding it gave.
// A newer version is reported as such, even if its fields do not decode.
func CheckJSON(decoding error, got, version int) error {
	switch {
	case got > version:
		return fmt.Errorf("format %d: %w", got, ErrNewerFormat)
	case decoding != nil:
		return fmt.Errorf("%w: %w", ErrMalformed, decoding)
	case got != version:
		return fmt.Errorf("%w: it has no version", ErrMalformed)
	}
	return nil
}
