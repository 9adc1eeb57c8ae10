package store

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// keySpanBytes is how much of the log one key file covers.
const keySpanBytes = 32 << 20

// keyIndex finds messages by key. Its files are written in the background, and a query scans whatever has none yet.
type keyIndex struct {
	*core
	dir       string
	spanBytes int64
	notes     keyNotes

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
	outside := func(p span) bool { return p.from < start || p.to > end }
	k.notes.forget(outside)
	return k.forget(outside)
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
	keys, noted := k.notes.take(p)
	if !noted {
		var err error
		if keys, err = k.readKeys(ctx, keys.span); err != nil {
			return p.to, err
		}
		k.notes.forget(func(other span) bool { return other.to <= keys.to })
	}
	return keys.to, k.save(keys.span, keys.encode())
}

// readKeys gets the keys of a first part of p from the log.
func (k *keyIndex) readKeys(ctx context.Context, p span) (spanKeys, error) {
	keys := spanKeys{span: p}
	err := k.log.scan(p.from, p.to, scanner{damaged: skipDamage, visit: func(_ *segment, offset int64, e rawEntry) error {
		if offset-p.from >= k.spanBytes {
			p.to = offset
			return errEnough
		}
		keys.add(offset, e)
		return ctx.Err()
	}})
	keys.to = p.to
	if errors.Is(err, errEnough) {
		err = nil
	}
	return keys, err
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
