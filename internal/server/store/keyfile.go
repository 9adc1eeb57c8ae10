package store

import (
	"bytes"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// A key file is named by its span of the log, and holds a table of buckets and then the buckets:
//
//	table row   position (4), size (4), CRC-32C of the bucket seeded with its row and span (4)
//	bucket row  hash of topic and key (4), log offset within the span (4)
const (
	keyBuckets   = 256
	keyTableRow  = 12
	keyBucketRow = 8
)

// span is a range of whole entries within one segment.
type span struct{ from, to int64 }

func (p span) seed(bucket uint32) uint32 { return uint32(p.from) + bucket + 1 }

type keyRow struct{ hash, offset uint32 }

// spanKeys is the contents of one key file, in log order.
type spanKeys struct {
	span
	rows []keyRow
}

// add extends the span over the entry at offset.
func (k *spanKeys) add(offset int64, e rawEntry) {
	k.to = offset + int64(len(e))
	topic, properties := e.indexedUnder()
	eachKey(properties, false, func(key []byte) {
		k.rows = append(k.rows, keyRow{keyHash(topic, key), uint32(offset - k.from)})
	})
}

func (k *spanKeys) encode() []byte {
	var starts, ends [keyBuckets]int
	for _, row := range k.rows {
		ends[row.hash%keyBuckets] += keyBucketRow
	}
	size := keyBuckets * keyTableRow
	for i, bucketSize := range ends {
		starts[i], ends[i] = size, size
		size += bucketSize
	}
	data := make([]byte, size)
	for _, row := range k.rows {
		end := &ends[row.hash%keyBuckets]
		putUint32(data[*end:], row.hash)
		putUint32(data[*end+4:], row.offset)
		*end += keyBucketRow
	}
	for i, start := range starts {
		row, bucket := data[i*keyTableRow:], data[start:ends[i]]
		putUint32(row, uint32(start))
		putUint32(row[4:], uint32(len(bucket)))
		putUint32(row[8:], checksum(k.seed(uint32(i)), bucket))
	}
	return data
}

func (k *keyIndex) readBucket(p span, bucket uint32) ([]byte, error) {
	path, position := k.fileOf(p), int64(bucket)*keyTableRow
	row := make([]byte, keyTableRow)
	if err := k.files.readAt(path, row, position); err != nil {
		return nil, err
	}
	// A key takes at least two bytes of the log.
	if size := int64(readUint32(row[4:])); size <= (p.to-p.from)*keyBucketRow/2 && size%keyBucketRow == 0 {
		data := make([]byte, size)
		if err := k.files.readAt(path, data, int64(readUint32(row))); err != nil {
			return nil, err
		}
		if readUint32(row[8:]) == checksum(p.seed(bucket), data) {
			return data, nil
		}
	}
	return nil, &DamageError{path, position, "a bucket fails its checksum"}
}

func keyHash(topic, key []byte) uint32 { return checksum(checksum(uint32(len(topic)), topic), key) }

func eachKey(properties []byte, uniqueOnly bool, visit func(key []byte)) {
	if key := protocol.Property(properties, protocol.PropUniqueKey); len(key) > 0 {
		visit(key)
	}
	if uniqueOnly {
		return
	}
	for keys := protocol.Property(properties, protocol.PropKeys); len(keys) > 0; {
		var key []byte
		if key, keys, _ = bytes.Cut(keys, []byte{' '}); len(key) > 0 {
			visit(key)
		}
	}
}
