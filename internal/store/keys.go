package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

// The key index costs a send nothing. It is built afterwards, one file for each
// span of the log, and a query scans whatever has no file yet. A file is named
// by its span, and holds a table of buckets and then the buckets:
//
//	table row   position (4), size (4), CRC-32C of the bucket seeded with its row and span (4)
//	bucket row  hash of topic and key (4), log offset within the span (4)
const (
	keySpanBytes = 32 << 20
	keyBuckets   = 256
	keyTableRow  = 12
	keyBucketRow = 8
)

// span is a range of whole entries within one segment.
type span struct{ from, to int64 }

func (p span) seed(bucket uint32) uint32 { return uint32(p.from) + bucket + 1 }

type keyIndex struct {
	*core
	dir       string
	spanBytes int64

	mu    sync.Mutex
	built []span // sorted; copied on write
}

func newKeyIndex(c *core) *keyIndex {
	return &keyIndex{core: c, dir: c.path(keyDirName), spanBytes: keySpanBytes}
}

func (k *keyIndex) fileOf(p span) string { return filepath.Join(k.dir, pairName(p.from, p.to)) }

func (k *keyIndex) list() error {
	names, err := k.files.names(k.dir)
	for _, name := range names {
		if from, to, ok := parsePairName(name); ok {
			k.built = append(k.built, span{from, to})
		}
	}
	return err
}

func (k *keyIndex) load(start, end int64) error {
	if err := k.list(); err != nil {
		return err
	}
	// A file that was forgotten may outlive a crash, and overlap its successor.
	var overlapping []span
	for i := 1; i < len(k.built); i++ {
		if k.built[i].from < k.built[i-1].to {
			overlapping = append(overlapping, k.built[i-1])
		}
	}
	return errors.Join(k.forget(func(p span) bool { return slices.Contains(overlapping, p) }), k.dropOutside(start, end))
}

func (k *keyIndex) dropOutside(start, end int64) error {
	return k.forget(func(p span) bool { return p.from < start || p.to > end })
}

func (k *keyIndex) forget(unwanted func(span) bool) (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.built = slices.DeleteFunc(slices.Clone(k.built), func(p span) bool {
		if !unwanted(p) {
			return false
		}
		err = errors.Join(err, k.files.remove(k.fileOf(p)))
		return true
	})
	return err
}

// piece is a span with or without a file.
type piece struct {
	span
	built bool
}

// pieces divides a segment, up to end, into pieces.
func (k *keyIndex) pieces(g *segment, end int64) []piece {
	k.mu.Lock()
	built := k.built
	k.mu.Unlock()
	var pieces []piece
	at, end := g.base, min(end, g.end.Load())
	first, _ := slices.BinarySearchFunc(built, at, compareSpan)
	for _, p := range built[first:] {
		if p.to > end {
			break
		}
		if p.from > at {
			pieces = append(pieces, piece{span: span{at, p.from}})
		}
		pieces, at = append(pieces, piece{p, true}), p.to
	}
	if at < end {
		pieces = append(pieces, piece{span: span{at, end}})
	}
	return pieces
}

func compareSpan(p span, from int64) int { return cmp.Compare(p.from, from) }

func (s *Store) keyLoop() {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-s.stopping.Done():
			return
		case <-ticker.C:
		}
		err := s.keys.catchUp(s.stopping, min(s.committed.Load(), s.log.synced.Load()))
		if err != nil && !failing && s.stopping.Err() == nil {
			s.opts.Logger.WithError(err).Warn("the key index is falling behind, so queries are slower")
		}
		failing = err != nil
	}
}

// catchUp builds every file that is due below end, which must be durable.
func (k *keyIndex) catchUp(ctx context.Context, end int64) error {
	for _, g := range k.log.list() {
		growing := g == k.log.active() || g.end.Load() > end
		for _, p := range k.pieces(g, end) {
			for !p.built && p.from < p.to && (!growing || p.to < end || p.to-p.from >= k.spanBytes) {
				var err error
				if p.from, err = k.build(ctx, p.span); err != nil && g.base >= k.log.start() {
					return err
				}
			}
		}
	}
	return nil
}

// build indexes a first part of p and returns where it ends.
func (k *keyIndex) build(ctx context.Context, p span) (int64, error) {
	var buckets [keyBuckets][]byte
	err := k.log.scan(p.from, p.to, scanner{damaged: skipDamage, visit: func(_ *segment, offset int64, e rawEntry) error {
		if offset-p.from >= k.spanBytes {
			p.to = offset
			return errEnough
		}
		if !e.joinsQueue() {
			return nil
		}
		topic, properties := e.record().split()
		eachKey(properties, false, func(key []byte) {
			hash := keyHash(topic, key)
			row := uint64(hash)<<32 | uint64(offset-p.from)
			buckets[hash%keyBuckets] = binary.BigEndian.AppendUint64(buckets[hash%keyBuckets], row)
		})
		select {
		case <-ctx.Done():
			return ctx.Err()
		default:
			return nil
		}
	}})
	if err != nil && !errors.Is(err, errEnough) {
		return p.to, err
	}
	data := make([]byte, keyBuckets*keyTableRow)
	for i, bucket := range buckets {
		row := data[i*keyTableRow:]
		putUint32(row, uint32(len(data)))
		putUint32(row[4:], uint32(len(bucket)))
		putUint32(row[8:], checksum(p.seed(uint32(i)), bucket))
		data = append(data, bucket...)
	}
	return p.to, k.save(p, data)
}

// save does not sync: a file that a crash tears fails its checksums and is built again.
func (k *keyIndex) save(p span, data []byte) error {
	if err := k.files.MkdirAll(k.dir); err != nil {
		return err
	}
	if err := k.files.writeAt(k.fileOf(p), data, 0, false); err != nil {
		return errors.Join(err, k.files.remove(k.fileOf(p)))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if p.from < k.log.start() { // expired meanwhile
		return k.files.remove(k.fileOf(p))
	}
	if i, found := slices.BinarySearchFunc(k.built, p.from, compareSpan); !found {
		k.built = slices.Insert(slices.Clone(k.built), i, p)
	}
	return nil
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
