package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
)

const (
	defaultQueryMessages = 64
	defaultQueryBytes    = 8 << 20
)

// KeyQuery asks for the queued messages of a topic that have a key.
type KeyQuery struct {
	// An empty Topic asks for the parked messages of all topics instead, whether or not they still wait.
	Topic, Key string
	// Unique matches UNIQ_KEY only. Otherwise each of KEYS matches too.
	Unique bool
	// Begin and End bound the store time, inclusively, in Unix milliseconds.
	// An End of zero is no bound.
	Begin, End int64
	// MaxMessages defaults to 64.
	MaxMessages int
	// MaxBytes defaults to 8 MiB. The first message is returned even if larger.
	MaxBytes int
}

// Query returns matching wire records, newest first. It sees everything that is
// committed, and may scan tens of megabytes to do so.
func (s *Store) Query(ctx context.Context, q KeyQuery) ([][]byte, error) {
	q.End = cmp.Or(q.End, math.MaxInt64)
	q.MaxMessages = cmp.Or(max(q.MaxMessages, 0), defaultQueryMessages)
	q.MaxBytes = cmp.Or(max(q.MaxBytes, 0), defaultQueryBytes)
	search := keySearch{KeyQuery: q, store: s}
	committed := s.committed.Load()
	for _, g := range slices.Backward(s.log.list()) {
		if g.newest.Load() < q.Begin || g.oldest.Load() > q.End {
			continue
		}
		for _, p := range slices.Backward(s.keys.pieces(g, committed)) {
			err := search.collect(ctx, p)
			if errors.Is(err, errEnough) || err != nil && g.base < s.log.start() {
				return search.found, nil
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return search.found, nil
}

type keySearch struct {
	KeyQuery
	store *Store
	found [][]byte
	bytes int
}

func (k *keySearch) collect(ctx context.Context, p piece) error {
	offsets, err := k.candidates(ctx, p)
	if err != nil {
		return err
	}
	for _, offset := range slices.Backward(offsets) {
		if err := ctx.Err(); err != nil {
			return err
		}
		e, err := k.store.entryAt(nil, offset)
		if errors.Is(err, ErrNotFound) && !isDamage(err) {
			continue
		}
		if err != nil {
			return err
		}
		if !k.matches(e) {
			continue
		}
		if k.bytes += e.recordSize(); k.bytes > k.MaxBytes && len(k.found) > 0 {
			return errEnough
		}
		if k.found = append(k.found, e.record()); len(k.found) >= k.MaxMessages {
			return errEnough
		}
	}
	return ctx.Err()
}

// candidates returns, in order, offsets that include the newest matches in p.
func (k *keySearch) candidates(ctx context.Context, p piece) ([]int64, error) {
	if !p.built {
		return k.scan(ctx, p.span)
	}
	hash := keyHash([]byte(k.Topic), []byte(k.Key))
	bucket, err := k.store.keys.readBucket(p.span, hash%keyBuckets)
	if isDamage(err) && p.from >= k.store.log.start() {
		k.store.opts.Logger.WithError(err).Warn("rebuilding part of the key index from the log")
		k.store.indexRepairs.Inc()
		_ = k.store.keys.forget(func(other span) bool { return other == p.span }) // its successor overwrites it
		return k.scan(ctx, p.span)
	}
	var offsets []int64
	for row := range slices.Chunk(bucket, keyBucketRow) {
		if readUint32(row) == hash {
			offsets = append(offsets, p.from+int64(readUint32(row[4:])))
		}
	}
	return slices.Compact(offsets), err
}

func (k *keySearch) scan(ctx context.Context, p span) (offsets []int64, err error) {
	err = k.store.log.scan(p.from, p.to, scanner{damaged: skipDamage, visit: func(_ *segment, offset int64, e rawEntry) error {
		if k.matches(e) {
			offsets = append(offsets[max(len(offsets)-k.MaxMessages, 0):], offset)
		}
		return ctx.Err()
	}})
	return offsets, err
}

func (k *keySearch) matches(e rawEntry) (found bool) {
	if e.time() < k.Begin || e.time() > k.End {
		return false
	}
	topic, properties := e.indexedUnder()
	if string(topic) != k.Topic {
		return false
	}
	eachKey(properties, k.Unique, func(key []byte) { found = found || string(key) == k.Key })
	return found && (!e.queued() || k.store.index.holds(e.record()))
}
