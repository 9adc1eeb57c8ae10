package protocol

import (
	"encoding/binary"
	"fmt"
)

// BatchItemOverhead is what an item takes besides its body and properties.
const BatchItemOverhead = 22

// BatchItem is one message in the body of a batch send:
//
//	int32 size, int32 0, int32 0, int32 flag, int32 length, body, int16 length, properties
type BatchItem struct {
	Flag       int32
	Body       []byte
	Properties []byte
}

func (b *BatchItem) Size() int { return BatchItemOverhead + len(b.Body) + len(b.Properties) }

// Append encodes the item. The caller has checked that the properties fit MaxPropertiesSize.
func (b *BatchItem) Append(dst []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint64(be.AppendUint32(dst, uint32(b.Size())), 0)
	dst = be.AppendUint32(dst, uint32(b.Flag))
	dst = append(be.AppendUint32(dst, uint32(len(b.Body))), b.Body...)
	return append(be.AppendUint16(dst, uint16(len(b.Properties))), b.Properties...)
}

// Decode reads the first item of data, borrowing from it, and returns what follows.
// Like Apache's brokers it walks the fields and ignores the stated size.
func (b *BatchItem) Decode(data []byte) (rest []byte, err error) {
	in := cursor{data: data}
	in.bytes(12)
	b.Flag = in.int32()
	b.Body = in.bytes(int(in.int32()))
	b.Properties = in.bytes(in.uint16())
	if in.overrun {
		return nil, fmt.Errorf("%w: a batch item runs past the %d bytes that are left", ErrMalformedRecord, len(data))
	}
	return in.data, nil
}
