package remoting

import (
	"encoding/binary"
	"iter"
	"math"
	"strconv"
)

// Fields is the list of named text values in a command's header (Java's extFields). The zero value is empty.
// Copies share memory, as slices do.
type Fields struct {
	// buf is always well formed, in the binary header's layout: uint16 key length, key, uint32 value length, value.
	buf []byte
	// badKey makes AppendFrame fail after a key that the layout cannot hold.
	badKey bool
}

const maxKeySize = math.MaxInt16

// Add appends a field. An empty value is left out, because Java would read it as null and sign it as "null".
func (f *Fields) Add(key, value string) { addField(f, key, value) }

// AddBytes is Add for a value held in a byte slice, which it copies.
func (f *Fields) AddBytes(key string, value []byte) { addField(f, key, value) }

// AddInt appends a field holding a decimal number.
func (f *Fields) AddInt(key string, value int64) {
	if 0 <= value && value <= 9 { // most are
		addField(f, key, "0123456789"[value:value+1])
		return
	}
	var digits [20]byte
	addField(f, key, strconv.AppendInt(digits[:0], value, 10))
}

// AddBool appends a field holding "true" or "false".
func (f *Fields) AddBool(key string, value bool) { addField(f, key, strconv.FormatBool(value)) }

func addField[V string | []byte](f *Fields, key string, value V) {
	if len(value) == 0 {
		return
	}
	if len(key) > maxKeySize {
		f.badKey = true
		return
	}
	buf := f.buf
	if buf == nil {
		buf = make([]byte, 0, 256)
	}
	buf = append(binary.BigEndian.AppendUint16(buf, uint16(len(key))), key...)
	f.buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(value))), value...)
}

// Reset empties the list and keeps its memory for reuse.
func (f *Fields) Reset() { *f = Fields{buf: f.buf[:0]} }

// Get returns the last value of key, or "" if there is none. Peers treat empty and absent alike.
func (f *Fields) Get(key string) string {
	var found []byte
	for k, v := range f.Raw() {
		if string(k) == key {
			found = v
		}
	}
	return string(found)
}

// All yields the fields in order.
func (f *Fields) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := string(f.buf); len(rest) > 0; {
			var key, value string
			if key, value, rest = cutField(rest); !yield(key, value) {
				return
			}
		}
	}
}

// Raw is All without a copy. The slices are valid until the list changes and must not be written to.
func (f *Fields) Raw() iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		for rest := f.buf; len(rest) > 0; {
			var key, value []byte
			if key, value, rest = cutField(rest); !yield(key, value) {
				return
			}
		}
	}
}

func cutField[T string | []byte](buf T) (key, value, rest T) {
	keyEnd := 2 + (int(buf[0])<<8 | int(buf[1]))
	size := buf[keyEnd : keyEnd+4]
	end := keyEnd + 4 + (int(size[0])<<24 | int(size[1])<<16 | int(size[2])<<8 | int(size[3]))
	return buf[2:keyEnd], buf[keyEnd+4 : end], buf[end:]
}

func wellFormedFields(buf []byte) bool {
	for len(buf) >= 2 {
		keySize := int(binary.BigEndian.Uint16(buf))
		if keySize > maxKeySize || len(buf) < keySize+6 {
			return false
		}
		valueSize := binary.BigEndian.Uint32(buf[2+keySize:])
		if buf = buf[keySize+6:]; uint64(valueSize) > uint64(len(buf)) {
			return false
		}
		buf = buf[valueSize:]
	}
	return len(buf) == 0
}
