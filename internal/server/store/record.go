package store

import "github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"

// record is a valid wire record, read and stamped in place. The store needs
// only its addresses, and decoding the rest for each would slow every send.
type record []byte

const (
	recordSysFlagAt  = 36
	recordBornHostAt = 48
	recordMagicV2    = 0xDAA320AB
)

func (r record) queueID() int32     { return int32(readUint32(r[protocol.RecordQueueIDAt:])) }
func (r record) queueOffset() int64 { return readInt64(r[protocol.RecordQueueOffsetAt:]) }
func (r record) handle() int64      { return readInt64(r[protocol.RecordLogOffsetAt:]) }

func (r record) hostSize(ipv6Flag int32) int {
	if int32(readUint32(r[recordSysFlagAt:]))&ipv6Flag != 0 {
		return 20
	}
	return 8
}

func (r record) storeTimeAt() int { return recordBornHostAt + r.hostSize(protocol.SysFlagBornHostV6) }

func (r record) stamp(queueOffset, handle, time int64) {
	putInt64(r[protocol.RecordQueueOffsetAt:], queueOffset)
	putInt64(r[protocol.RecordLogOffsetAt:], handle)
	putInt64(r[r.storeTimeAt():], time)
}

func (r record) split() (topic, properties []byte) {
	bodyAt := r.storeTimeAt() + 8 + r.hostSize(protocol.SysFlagStoreHostV6) + 12
	rest := r[bodyAt+4+int(readUint32(r[bodyAt:])):]
	size := int(rest[0])
	if readUint32(r[4:]) == recordMagicV2 {
		size, rest = size<<8|int(rest[1]), rest[1:]
	}
	topic, rest = rest[1:1+size], rest[1+size:]
	return topic, rest[2:][:int(rest[0])<<8|int(rest[1])]
}

func (r record) topic() []byte {
	topic, _ := r.split()
	return topic
}
