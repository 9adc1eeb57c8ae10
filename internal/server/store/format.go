package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// A log entry. Numbers are big-endian, as in the record.
//
//	 0  4  size, counting the header
//	 4  4  CRC-32C of the rest, seeded with the segment's salt
//	 8  1  version
//	 9  1  flags
//	10  2  zero
//	12  4  low half of the entry's own log offset
//	16  4  size of the record
//	20  4  tag hash
//	24  8  time, Unix milliseconds
//	32 16  zero
//	48     the record, then changes: machine (1), size (4), data
const (
	formatVersion = 1

	atChecksum   = 4
	atVersion    = 8
	atFlags      = 9
	atOffset     = 12
	atRecordSize = 16
	atTagHash    = 20
	atTime       = 24
	headerSize   = 48

	changeHeaderSize = 5
)

const (
	flagQueued  = 1 << iota // the record belongs to a queue
	flagCarried             // the record is a copy, and holds the original's offsets
	flagLost                // the entry fills the place of damaged ones, and means nothing
)

// machineStore's changes are a Drop: changeDrop or changeEmpty (1), first queue (4), topic.
const (
	machineStore MachineID = 0
	changeDrop   byte      = 1
	changeEmpty  byte      = 2
)

func checksum(seed uint32, data []byte) uint32 {
	return crc32.Update(seed, crc32.MakeTable(crc32.Castagnoli), data)
}

func readUint32(b []byte) uint32     { return binary.BigEndian.Uint32(b) }
func readInt64(b []byte) int64       { return int64(binary.BigEndian.Uint64(b)) }
func putUint32(b []byte, v uint32)   { binary.BigEndian.PutUint32(b, v) }
func putInt64(b []byte, value int64) { binary.BigEndian.PutUint64(b, uint64(value)) }

// rawEntry is an encoded entry, or at least its header.
type rawEntry []byte

func (e rawEntry) size() int       { return int(readUint32(e)) }
func (e rawEntry) queued() bool    { return e[atFlags]&(flagQueued|flagLost) == flagQueued }
func (e rawEntry) carried() bool   { return e[atFlags]&(flagCarried|flagLost) == flagCarried }
func (e rawEntry) lost() bool      { return e[atFlags]&flagLost != 0 }
func (e rawEntry) recordSize() int { return int(readUint32(e[atRecordSize:])) }
func (e rawEntry) tagHash() int32  { return int32(readUint32(e[atTagHash:])) }
func (e rawEntry) time() int64     { return readInt64(e[atTime:]) }

// changes is empty for a lost entry, whose bytes are whatever the damage left. So is its record, and it has no other flag.
func (e rawEntry) changes() []byte {
	if e.lost() {
		return nil
	}
	return e[headerSize+e.recordSize():]
}

// joinsQueue reports whether applying the entry lengthens a queue.
func (e rawEntry) joinsQueue() bool { return e.queued() && !e.carried() }

// indexedUnder returns the topic under which the key index lists the entry, and its properties. A parked message is under no topic.
func (e rawEntry) indexedUnder() (topic, properties []byte) {
	switch r := e.record(); {
	case r == nil, e.queued() && e.carried():
		return nil, nil
	case e.queued():
		return r.split()
	default:
		_, properties = r.split()
		return nil, properties
	}
}

func (e rawEntry) record() record {
	if e.recordSize() == 0 || e.lost() {
		return nil
	}
	end := headerSize + e.recordSize()
	return record(e[headerSize:end:end])
}

// plausible reports whether a header could be that of an entry at offset with
// at most room bytes. It is the cheap test before reading the rest.
func (e rawEntry) plausible(offset, room int64) bool {
	size := int64(readUint32(e))
	return readUint32(e[atOffset:]) == uint32(offset) &&
		size <= min(room, MaxEntrySize) &&
		size >= headerSize+int64(readUint32(e[atRecordSize:]))
}

// intact reports whether e is exactly the entry that was sealed at offset.
func (e rawEntry) intact(offset int64, salt uint32) bool {
	return len(e) >= headerSize && e.plausible(offset, int64(len(e))) && e.size() == len(e) &&
		readUint32(e[atChecksum:]) == checksum(salt, e[atVersion:])
}

func (e rawEntry) seal(offset, time int64, salt uint32) {
	putUint32(e[atOffset:], uint32(offset))
	putInt64(e[atTime:], time)
	putUint32(e[atChecksum:], checksum(salt, e[atVersion:]))
}

// appendEntry encodes everything that does not depend on the entry's place.
func appendEntry(buf []byte, e *Entry, flags byte, tagHash int32) []byte {
	start := len(buf)
	buf = append(buf, make([]byte, headerSize)...)
	if buf = append(buf, e.Record...); e.Message != nil {
		buf = e.Message.Append(buf)
	}
	recordSize := len(buf) - start - headerSize
	if e.Drop != nil {
		drop := binary.BigEndian.AppendUint32([]byte{changeDrop}, uint32(e.Drop.FromQueue))
		if e.Drop.Empty {
			drop[0] = changeEmpty
		}
		buf = appendChange(buf, Change{machineStore, append(drop, e.Drop.Topic...)})
	}
	for _, change := range e.Changes {
		buf = appendChange(buf, change)
	}
	header := buf[start:]
	putUint32(header, uint32(len(header)))
	header[atVersion], header[atFlags] = formatVersion, flags
	putUint32(header[atRecordSize:], uint32(recordSize))
	putUint32(header[atTagHash:], uint32(tagHash))
	return buf
}

func appendChange(buf []byte, change Change) []byte {
	buf = append(buf, byte(change.Machine))
	buf = binary.BigEndian.AppendUint32(buf, uint32(len(change.Data)))
	return append(buf, change.Data...)
}

func eachChange(data []byte, visit func(Change) error) error {
	for len(data) > 0 {
		if len(data) < changeHeaderSize || int64(readUint32(data[1:])) > int64(len(data)-changeHeaderSize) {
			return errors.New("a change runs past the end of its entry")
		}
		end := changeHeaderSize + int(readUint32(data[1:]))
		if err := visit(Change{MachineID(data[0]), data[changeHeaderSize:end:end]}); err != nil {
			return err
		}
		data = data[end:]
	}
	return nil
}

func decodeDrop(data []byte) (Drop, error) {
	if len(data) < 5 || data[0] != changeDrop && data[0] != changeEmpty {
		return Drop{}, fmt.Errorf("%w: unknown change to the queues", ErrNewerFormat)
	}
	return Drop{Topic: string(data[5:]), FromQueue: int32(readUint32(data[1:])), Empty: data[0] == changeEmpty}, nil
}

// drop returns the Drop of an entry that this version encoded.
func (e rawEntry) drop() (Drop, bool) {
	changes := e.changes()
	if len(changes) == 0 || MachineID(changes[0]) != machineStore {
		return Drop{}, false
	}
	drop, err := decodeDrop(changes[changeHeaderSize:][:readUint32(changes[1:])])
	return drop, err == nil
}
