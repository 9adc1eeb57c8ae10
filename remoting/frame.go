package remoting

import (
	"encoding/binary"
	"fmt"
)

// A frame is, in big-endian order:
//
//	4 bytes   length of all that follows
//	1 byte    header encoding
//	3 bytes   header length
//	header, body
const framePrefixSize = 8

// MaxFrameSize is the largest frame, length prefix included, that Apache's peers accept.
const MaxFrameSize = 16 << 20

// FrameSize returns the size of the frame that starts with the given four or more bytes, those included.
func FrameSize(start []byte) (int, error) {
	if len(start) < 4 {
		return 0, fmt.Errorf("%w: %d bytes cannot hold a length", ErrMalformedFrame, len(start))
	}
	size := int64(binary.BigEndian.Uint32(start)) + 4
	if size > MaxFrameSize {
		return 0, fmt.Errorf("%w: the peer announced %d bytes (is it a RocketMQ peer, and do both sides agree on TLS?)", ErrFrameTooLarge, size)
	}
	if size < framePrefixSize {
		return 0, fmt.Errorf("%w: %d bytes cannot hold a header", ErrMalformedFrame, size)
	}
	return int(size), nil
}

// AppendFrame appends c to dst as one frame. On failure it returns dst as it was.
func (c *Command) AppendFrame(dst []byte) ([]byte, error) {
	if c.Fields.badKey {
		return dst, fmt.Errorf("%w: a field's name is over %d bytes", ErrMalformedFrame, maxKeySize)
	}
	start := len(dst)
	out := append(dst, make([]byte, framePrefixSize)...) //nolint:gocritic // dst is the result on failure
	encoding := JSON
	if c.Encoding == Binary && int32(int16(c.Code)) == c.Code {
		encoding = Binary
		out = appendBinaryHeader(out, c)
	} else {
		out = appendJSONHeader(out, c)
	}
	headerSize := len(out) - start - framePrefixSize
	size := framePrefixSize + headerSize + len(c.Body)
	if size > MaxFrameSize {
		return dst, fmt.Errorf("%w: it would take %d bytes", ErrFrameTooLarge, size)
	}
	binary.BigEndian.PutUint32(out[start:], uint32(size-4))
	binary.BigEndian.PutUint32(out[start+4:], uint32(encoding)<<24|uint32(headerSize))
	return append(out, c.Body...), nil
}

// DecodeFrame replaces c with the command in one whole frame. The body is a part of frame, not a copy.
// The memory of c.Fields is reused, so decoding into one Command again and again allocates only for remarks.
func (c *Command) DecodeFrame(frame []byte) error {
	size, err := FrameSize(frame)
	if err != nil {
		return err
	}
	if size != len(frame) {
		return fmt.Errorf("%w: it announces %d bytes and has %d", ErrMalformedFrame, size, len(frame))
	}
	headerEnd := framePrefixSize + int(binary.BigEndian.Uint32(frame[4:])&0xFFFFFF)
	if headerEnd > size {
		return fmt.Errorf("%w: the header ends at byte %d of %d", ErrMalformedFrame, headerEnd, size)
	}
	*c = Command{Encoding: Encoding(frame[4]), Fields: Fields{buf: c.Fields.buf[:0]}}
	if headerEnd < size {
		c.Body = frame[headerEnd:size:size]
	}
	header := frame[framePrefixSize:headerEnd]
	switch c.Encoding {
	case JSON:
		return decodeJSONHeader(c, header)
	case Binary:
		return decodeBinaryHeader(c, header)
	}
	return fmt.Errorf("%w: unknown header encoding %d", ErrMalformedFrame, c.Encoding)
}
