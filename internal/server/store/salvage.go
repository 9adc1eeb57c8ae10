package store

import (
	"errors"
	"fmt"
)

// maxFiller bounds one entry that stands in for lost bytes.
const maxFiller = 1 << 20

// Loss is a part of the log that Salvage gave up.
type Loss struct {
	Damage *DamageError
	Bytes  int64
}

// Salvage gives up the damaged entries of a closed store, so that it opens and
// its consumers can pass them. Every intact entry is kept, at its offsets.
// It returns what it gave up; the next Open rebuilds the indexes.
func Salvage(opts Options) ([]Loss, error) {
	c, err := openOffline(opts, true)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if c.short != nil && !c.shortAtEnd() {
		return nil, fmt.Errorf("only entries can be given up, not whole files: %w", c.short)
	}
	holes, err := c.findHoles()
	if err != nil || len(holes) == 0 {
		return nil, err
	}
	// The checkpoint's slots point into the holes, but its machines still hold
	// the changes that were there.
	if err := c.files.replace(c.path(baseName), c.origin.withoutIndex().encode()); err != nil {
		return nil, err
	}
	if err := c.files.remove(c.path(checkpointName)); err != nil {
		return nil, err
	}
	if err := errors.Join(c.files.MkdirAll(c.path(indexDirName)), c.files.SyncDir(c.path(indexDirName))); err != nil {
		return nil, err
	}
	var losses []Loss
	for _, h := range holes {
		if err := c.fill(h); err != nil {
			return losses, err
		}
		losses = append(losses, Loss{h.segment.damage(h.from, reasonBroken), h.to - h.from})
	}
	return losses, nil
}

type hole struct {
	span
	segment *segment
}

// findHoles returns the damaged spans that begin where the log was durable.
func (c *offlineStore) findHoles() ([]hole, error) {
	var holes []hole
	for _, g := range c.log.list() {
		end := g.end.Load()
		if g == c.log.active() {
			end = max(end, c.origin.durable)
		}
		next := g.base
		reach := func(offset int64) {
			if offset > next && next < c.origin.durable {
				holes = append(holes, hole{span{next, max(offset, next+headerSize)}, g})
			}
		}
		err := c.log.scan(g.base, g.end.Load(), scanner{damaged: skipDamage, visit: func(_ *segment, offset int64, e rawEntry) error {
			reach(offset)
			next = offset + int64(len(e))
			return nil
		}})
		if err != nil {
			return nil, err
		}
		reach(end)
	}
	return holes, nil
}

func (c *offlineStore) fill(h hole) error {
	for h.from < h.to {
		size := h.to - h.from
		if size >= maxFiller+headerSize {
			size = maxFiller
		}
		filler := make(rawEntry, size)
		putUint32(filler, uint32(size))
		filler[atVersion], filler[atFlags] = formatVersion, flagLost
		filler.seal(h.from, 0, h.segment.salt)
		if err := c.files.writeAt(h.segment.path, filler, h.segment.position(h.from), true); err != nil {
			return err
		}
		h.from += size
	}
	return nil
}
