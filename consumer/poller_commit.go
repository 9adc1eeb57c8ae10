package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

type offsetCommit struct {
	queue  *polledQueue
	offset int64
	// yieldAbove, unless noOffset, is the most that the store can hold without another member being
	// further on. Brokers take any offset from anyone, so committing regardless would rewind the group.
	yieldAbove int64
	ahead      int64 // set by save: what the store held instead, or 0
}

// Commit declares everything that Poll has returned finished, stores the
// offsets and waits for the store's answer. Once Close has begun, as in the
// last revoke hook, it leaves out the messages of a Poll that was not followed by another.
func (p *Poller) Commit(ctx context.Context) error {
	p.mu.Lock()
	if !p.core.life.closing() {
		p.finishHeld()
	}
	p.mu.Unlock()
	return p.commitFinished(ctx)
}

// CommitOffsets stores the given offsets, each the next to read, for queues that
// the poller holds. It needs [WithManualCommit], and does not move Poll.
func (p *Poller) CommitOffsets(ctx context.Context, offsets map[rocketmq.Queue]int64) error {
	if !p.core.manualCommit {
		return errors.New("consumer: CommitOffsets needs WithManualCommit, or the next automatic commit would undo it")
	}
	var refusals []error
	err := p.commit(ctx, func() (commits []offsetCommit) {
		for name, offset := range offsets {
			q := p.queues[name]
			if err := checkOffset(name, offset); err != nil {
				refusals = append(refusals, err)
			} else if q == nil {
				refusals = append(refusals, fmt.Errorf("%w: %v", ErrNotAssigned, name))
			} else {
				commits = append(commits, q.dueCommit(offset)...)
			}
		}
		return commits
	})
	return errors.Join(err, errors.Join(refusals...))
}

func (q *polledQueue) dueCommit(offset int64) []offsetCommit {
	if offset == noOffset || offset == q.committed {
		return nil
	}
	c := offsetCommit{queue: q, offset: offset, yieldAbove: noOffset}
	switch p := q.poller; {
	case p.mode != subscribing || p.core.broadcast:
	case q.leaving:
		c.yieldAbove = offset
	case q.absent:
		c.yieldAbove = max(offset, q.peak)
	}
	return []offsetCommit{c}
}

func (p *Poller) commitFinished(ctx context.Context) error {
	return p.commit(ctx, func() (commits []offsetCommit) {
		for _, q := range p.queues {
			commits = append(commits, q.dueCommit(q.finished())...)
		}
		return commits
	})
}

func (p *Poller) commitPeriodically() {
	failing := false
	for syncx.Sleep(p.core.life.ctx, p.core.commitInterval) == nil {
		err := p.commitFinished(p.core.life.ctx)
		if !failing && !p.core.life.closing() {
			p.reportCommit(err)
		}
		failing = err != nil
	}
}

func (p *Poller) reportCommit(err error) {
	if err == nil {
		return
	}
	e := rocketmq.Event{Kind: EventCommitFailed, Err: err, Detail: "cannot store offsets, so a successor would repeat messages"}
	if failed := namesOf(p.pick(func(q *polledQueue) bool { return q.commitErr != nil })); len(failed) > 0 {
		e.Queue, e.Count = failed[0], int64(len(failed))
	}
	p.core.emit(e)
}

// commit stores what choose, which runs under the lock, returns. Commits take
// turns, and choose when it is theirs, so an older one never lands on a newer.
func (p *Poller) commit(ctx context.Context, choose func() []offsetCommit) error {
	if err := p.committing.enter(ctx); err != nil {
		return err
	}
	var moves []rocketmq.Event
	defer func() { // after the turn, since a callback may commit
		for _, e := range moves {
			p.core.inform(e)
		}
	}()
	defer p.committing.leave()
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return rocketmq.ErrClosed
	}
	byBroker := make(map[string][]offsetCommit)
	for _, c := range choose() {
		byBroker[c.queue.name.Broker] = append(byBroker[c.queue.name.Broker], c)
	}
	p.mu.Unlock()

	// One broker that is down must not make the others' queues look uncommitted.
	var (
		saves sync.WaitGroup
		errs  []error
	)
	for _, commits := range byBroker {
		saves.Go(func() {
			err := p.save(ctx, commits)
			p.mu.Lock()
			defer p.mu.Unlock()
			errs = append(errs, err)
			for _, c := range commits {
				if c.queue.noteCommit(c, err); c.ahead > c.queue.position() && !c.queue.leaving {
					moves = append(moves, overtaken(c.queue.name, c.queue.position(), c.ahead))
					c.queue.moveTo(c.ahead)
				}
			}
		})
	}
	saves.Wait()
	return errors.Join(errs...)
}

func (q *polledQueue) noteCommit(c offsetCommit, err error) {
	if (err == nil) != (q.commitErr == nil) && q.err == nil {
		q.since = time.Now()
	}
	q.committed, q.commitErr, q.peak = max(c.offset, c.ahead), err, max(q.peak, c.offset)
	switch {
	case err != nil:
		q.committed, q.absent = noOffset, true
	case c.ahead == 0 && c.yieldAbove != noOffset && q.err == nil:
		q.absent = false
	}
}

func (p *Poller) save(ctx context.Context, commits []offsetCommit) error {
	store, group := p.core.offsetStore, p.core.group
	offsets := make(map[rocketmq.Queue]int64, len(commits))
	for i, c := range commits {
		if c.yieldAbove != noOffset {
			stored, found, err := store.Load(ctx, group, c.queue.name)
			if err != nil {
				return err
			}
			if found && stored > c.yieldAbove {
				commits[i].ahead = stored
				continue
			}
		}
		offsets[c.queue.name] = c.offset
	}
	if len(offsets) == 0 {
		return nil
	}
	return store.Save(ctx, group, offsets)
}

// commitReset stores an operator's offset even when commits are manual, since
// the broker relies on the consumer for that.
func (q *polledQueue) commitReset(offset int64) {
	p := q.poller
	err := p.commit(p.core.life.ctx, func() []offsetCommit { return []offsetCommit{{queue: q, offset: offset, yieldAbove: noOffset}} })
	if !p.core.life.closing() {
		p.reportCommit(err)
	}
}

// resetOffset implements offsetResetter.
func (p *Poller) resetOffset(name rocketmq.Queue, offset int64) {
	var (
		held *polledQueue
		from int64
	)
	err := p.change([]rocketmq.Queue{name}, func(q *polledQueue) {
		held, from = q, q.position()
		q.moveTo(offset)
		q.heldFrom = noOffset
	})
	if err == nil {
		p.core.reportMove(name, from, fetch.Result{Status: fetch.Reset, Next: offset})
		held.commitReset(offset)
	}
}
