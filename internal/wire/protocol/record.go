package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
)

// A record is a message as brokers store and deliver it. Records lie end to end in pull, pop and query responses.
//
//	 0 int32 size, counting itself     36 int32 sysFlag
//	 4 int32 magic                     40 int64 born time, then the born host (IP of 4 or 16 bytes, int32 port)
//	 8 int32 body CRC                     int64 store time, then the store host
//	12 int32 queue id                     int32 reconsume times, int64 prepared offset
//	16 int32 flag                         int32 length, body
//	20 int64 queue offset                 int8 length (int16 under magic V2), topic
//	28 int64 commit log offset            int16 length, properties
const (
	RecordQueueIDAt     = 12
	RecordQueueOffsetAt = 20
	RecordLogOffsetAt   = 28

	MinRecordSize = 91

	magicV1 uint32 = 0xDAA320A7
	magicV2 uint32 = 0xDAA320AB // only 5.x Java reads it, so only topics too long for V1 get it
)

// Bits of a record's or a send's sysFlag.
const (
	SysFlagCompressed      int32 = 0x001
	SysFlagMultiTags       int32 = 0x002
	SysFlagTransactionMask int32 = 0x00C
	SysFlagPrepared        int32 = 0x004
	SysFlagCommit          int32 = 0x008
	SysFlagRollback        int32 = 0x00C
	SysFlagBornHostV6      int32 = 0x010
	SysFlagStoreHostV6     int32 = 0x020
	SysFlagNeedUnwrap      int32 = 0x040
	SysFlagInnerBatch      int32 = 0x080
	SysFlagCodecMask       int32 = 0x700
	SysFlagLZ4             int32 = 0x100
	SysFlagZstd            int32 = 0x200
	SysFlagZlib            int32 = 0x300 // codec bits of 0 mean zlib too
)

// ErrMalformedRecord is wrapped by every failure to decode a record or a batch item.
var ErrMalformedRecord = errors.New("malformed record")

// Record is one stored message. Its byte slices borrow from whatever it was decoded or built from.
type Record struct {
	QueueID        int32
	Flag           int32
	QueueOffset    int64
	LogOffset      int64
	SysFlag        int32 // Append sets the two IPv6 bits from the hosts
	ReconsumeTimes int32
	BornTime       int64
	BornHost       netip.AddrPort
	StoreTime      int64
	StoreHost      netip.AddrPort
	PreparedOffset int64
	BodyCRC        uint32 // set by Decode; Append computes its own
	Body           []byte // as stored, so possibly compressed
	Topic          []byte
	Properties     []byte
}

// Checksum is the CRC that records and registrations carry: CRC-32 with the top bit cleared.
func Checksum(body []byte) uint32 { return crc32.ChecksumIEEE(body) & math.MaxInt32 }

// Size returns the number of bytes that Append adds.
func (r *Record) Size() int {
	size := MinRecordSize - 8 + ipSize(r.BornHost) + ipSize(r.StoreHost) + len(r.Body) + len(r.Topic) + len(r.Properties)
	if len(r.Topic) > MaxTopicLength {
		size++
	}
	return size
}

// Append encodes the record. The caller has checked the topic and that the properties fit MaxPropertiesSize.
func (r *Record) Append(dst []byte) []byte {
	magic := magicV1
	if len(r.Topic) > MaxTopicLength {
		magic = magicV2
	}
	sysFlag := r.SysFlag &^ (SysFlagBornHostV6 | SysFlagStoreHostV6)
	if ipSize(r.BornHost) == 16 {
		sysFlag |= SysFlagBornHostV6
	}
	if ipSize(r.StoreHost) == 16 {
		sysFlag |= SysFlagStoreHostV6
	}
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(r.Size()))
	dst = be.AppendUint32(dst, magic)
	dst = be.AppendUint32(dst, Checksum(r.Body))
	dst = be.AppendUint32(dst, uint32(r.QueueID))
	dst = be.AppendUint32(dst, uint32(r.Flag))
	dst = be.AppendUint64(dst, uint64(r.QueueOffset))
	dst = be.AppendUint64(dst, uint64(r.LogOffset))
	dst = be.AppendUint32(dst, uint32(sysFlag))
	dst = appendHost(be.AppendUint64(dst, uint64(r.BornTime)), r.BornHost)
	dst = appendHost(be.AppendUint64(dst, uint64(r.StoreTime)), r.StoreHost)
	dst = be.AppendUint32(dst, uint32(r.ReconsumeTimes))
	dst = be.AppendUint64(dst, uint64(r.PreparedOffset))
	dst = append(be.AppendUint32(dst, uint32(len(r.Body))), r.Body...)
	if magic == magicV2 {
		dst = append(dst, byte(len(r.Topic)>>8))
	}
	dst = append(append(dst, byte(len(r.Topic))), r.Topic...)
	return append(be.AppendUint16(dst, uint16(len(r.Properties))), r.Properties...)
}

// Decode reads the first record of data and returns what follows it. It does not check BodyCRC.
// When only the inside of the record is damaged, the queue id, the offsets and rest are still right, so that a
// reader can name the record and go on; rest is nil when the record's end is unknown.
func (r *Record) Decode(data []byte) (rest []byte, err error) {
	*r = Record{}
	if len(data) < MinRecordSize {
		return nil, fmt.Errorf("%w: only %d bytes are left", ErrMalformedRecord, len(data))
	}
	be := binary.BigEndian
	size, magic := int64(be.Uint32(data)), be.Uint32(data[4:])
	if magic != magicV1 && magic != magicV2 {
		return nil, fmt.Errorf("%w: unknown magic %#x", ErrMalformedRecord, magic)
	}
	if size < MinRecordSize || size > int64(len(data)) {
		return nil, fmt.Errorf("%w: its size is %d, with %d bytes left", ErrMalformedRecord, size, len(data))
	}
	r.BodyCRC = be.Uint32(data[8:])
	r.QueueID = int32(be.Uint32(data[RecordQueueIDAt:]))
	r.Flag = int32(be.Uint32(data[16:]))
	r.QueueOffset = int64(be.Uint64(data[RecordQueueOffsetAt:]))
	r.LogOffset = int64(be.Uint64(data[RecordLogOffsetAt:]))
	r.SysFlag = int32(be.Uint32(data[36:]))
	in := cursor{data: data[40:size]}
	r.BornTime = in.int64()
	r.BornHost = in.host(r.SysFlag&SysFlagBornHostV6 != 0)
	r.StoreTime = in.int64()
	r.StoreHost = in.host(r.SysFlag&SysFlagStoreHostV6 != 0)
	r.ReconsumeTimes = in.int32()
	r.PreparedOffset = in.int64()
	r.Body = in.bytes(int(in.int32()))
	if magic == magicV1 {
		r.Topic = in.bytes(in.uint8())
	} else {
		r.Topic = in.bytes(in.uint16())
	}
	r.Properties = in.bytes(in.uint16())
	if in.overrun {
		return data[size:], fmt.Errorf("%w: the fields at queue offset %d run past its %d bytes", ErrMalformedRecord, r.QueueOffset, size)
	}
	return data[size:], nil
}

// OffsetID returns the id that names this copy of the message on its broker.
func (r *Record) OffsetID() string {
	var id [MaxIDLength]byte
	return string(AppendOffsetID(id[:0], r.StoreHost, r.LogOffset))
}

func ipSize(host netip.AddrPort) int {
	if ip := host.Addr(); ip.Is6() && !ip.Is4In6() {
		return 16
	}
	return 4
}

// appendHost writes a zero address as 0.0.0.0.
func appendHost(dst []byte, host netip.AddrPort) []byte {
	ip := host.Addr().As16()
	return binary.BigEndian.AppendUint32(append(dst, ip[16-ipSize(host):]...), uint32(host.Port()))
}
