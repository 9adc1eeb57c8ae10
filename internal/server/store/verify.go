package store

import (
	"context"
	"errors"
	"io/fs"
)

// maxFindings bounds each list of a Report.
const maxFindings = 1000

// Report is what Verify found.
type Report struct {
	Segments int   `json:"segments"`
	Entries  int64 `json:"entries"`
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// TornBytes were never synced, and the next Open cuts them.
	TornBytes int64 `json:"tornBytes"`
	// Damage is to data that cannot be derived again.
	Damage []error `json:"-"`
	// Rebuildable is damage to indexes, which the store repairs from the log.
	Rebuildable []error `json:"-"`
}

func note(findings *[]error, err error) {
	if err != nil && len(*findings) < maxFindings {
		*findings = append(*findings, err)
	}
}

// Verify reads every byte of a closed store and changes nothing. It uses only
// Dir and FS of opts. The error is for a check that could not be made.
func Verify(ctx context.Context, opts Options) (Report, error) {
	c, err := openOffline(opts, true)
	if isDamage(err) {
		return Report{Damage: []error{err}}, nil
	}
	if err != nil {
		return Report{}, err
	}
	defer c.close()
	v := verifier{offlineStore: c, sums: map[int64]uint64{}}
	note(&v.Damage, c.short)
	note(&v.Rebuildable, c.origin.reason)
	if _, err := c.readState(baseName); err != nil && (!errors.Is(err, fs.ErrNotExist) || c.origin.start > 0) {
		note(&v.Damage, err)
	}
	if err := c.restore(c.origin.state); err != nil {
		return v.Report, err
	}
	for _, check := range []func(context.Context) error{v.checkLog, v.checkQueues, v.checkKeys} {
		if err := check(ctx); err != nil {
			return v.Report, err
		}
	}
	return v.Report, nil
}

type verifier struct {
	*offlineStore
	Report
	// sums has, by queue, a sum over the slots that the log says it should have.
	sums map[int64]uint64
}

func (s slot) digest() uint64 {
	if s.size < headerSize {
		return 0
	}
	return (uint64(s.offset)*0x9E3779B97F4A7C15 + 1) * (uint64(s.size)<<32 | uint64(uint32(s.tagHash)) | 1)
}

func (v *verifier) checkLog(ctx context.Context) error {
	v.Segments = len(v.log.list())
	for _, g := range v.rest.torn {
		v.TornBytes += g.size()
	}
	err := v.log.scan(v.origin.start, v.log.end.Load(), scanner{
		visit: func(_ *segment, offset int64, e rawEntry) error {
			v.Entries++
			v.Bytes += int64(len(e))
			if e.joinsQueue() {
				v.Messages++
				r := e.record()
				if q := v.index.queues[string(r.topic())][r.queueID()]; q != nil && q.born <= offset &&
					offset < v.origin.applied && r.queueOffset() >= q.min {
					v.sums[q.born] += slot{offset: offset, size: uint32(len(e)), tagHash: e.tagHash()}.digest()
				}
			}
			return ctx.Err()
		},
		damaged: func(offset int64, damage *DamageError) error {
			if offset >= v.origin.durable {
				v.TornBytes += v.log.end.Load() - offset
				return errEnough
			}
			note(&v.Damage, damage)
			return nil
		},
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (v *verifier) checkQueues(ctx context.Context) error {
	logIntact := len(v.Damage) == 0
	for _, q := range v.index.views() {
		var sum uint64
		err := v.index.eachSlot(&q, func(s slot) { sum += s.digest() })
		switch {
		case isDamage(err):
			note(&v.Rebuildable, err)
		case err != nil:
			return err
		case logIntact && sum != v.sums[q.born]:
			reason := "the index of " + q.id.String() + " disagrees with the log; delete this file to have it rebuilt"
			note(&v.Damage, &DamageError{v.path(checkpointName), 0, reason})
		}
		if ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

func (v *verifier) checkKeys(ctx context.Context) error {
	keys := newKeyIndex(&v.core)
	if err := keys.list(); err != nil {
		return err
	}
	for _, p := range keys.built {
		var err error
		for bucket := uint32(0); bucket < keyBuckets && err == nil; bucket++ {
			_, err = keys.readBucket(p, bucket)
		}
		if err != nil && !isDamage(err) {
			return err
		}
		if note(&v.Rebuildable, err); ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}
