package remoting

import (
	"encoding/binary"
	"fmt"
)

// A binary header is:
//
//	int16 code, byte language, int16 version, int32 opaque, int32 flag
//	int32 length, remark
//	int32 length, fields
const binaryFixedSize = 13

func appendBinaryHeader(dst []byte, c *Command) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(c.Code))
	dst = append(dst, byte(c.Language))
	dst = binary.BigEndian.AppendUint16(dst, uint16(c.Version))
	dst = binary.BigEndian.AppendUint32(dst, uint32(c.Opaque))
	dst = binary.BigEndian.AppendUint32(dst, uint32(c.Flag))
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(c.Remark)))
	dst = append(dst, c.Remark...)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(c.Fields.buf)))
	return append(dst, c.Fields.buf...)
}

func decodeBinaryHeader(c *Command, header []byte) error {
	if len(header) < binaryFixedSize {
		return fmt.Errorf("%w: a binary header of %d bytes is too short", ErrMalformedFrame, len(header))
	}
	c.Code = int32(int16(binary.BigEndian.Uint16(header)))
	c.Language = Language(header[2])
	c.Version = int16(binary.BigEndian.Uint16(header[3:]))
	c.Opaque = int32(binary.BigEndian.Uint32(header[5:]))
	c.Flag = int32(binary.BigEndian.Uint32(header[9:]))
	remark, rest, ok := cutSized(header[binaryFixedSize:])
	if !ok {
		return fmt.Errorf("%w: the remark runs past the header", ErrMalformedFrame)
	}
	fields, _, ok := cutSized(rest)
	if !ok || !wellFormedFields(fields) {
		return fmt.Errorf("%w: a field runs past the header", ErrMalformedFrame)
	}
	c.Remark = string(remark)
	c.Fields.buf = append(c.Fields.buf, fields...)
	return nil
}

func cutSized(b []byte) (item, rest []byte, ok bool) {
	if len(b) < 4 || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-4) {
		return nil, nil, false
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	return b[4:end], b[end:], true
}
