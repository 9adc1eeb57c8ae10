package transaction

import (
	"cmp"
	"slices"
	"unique"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// The stored forms, described in internal/server/store/FORMAT.md.
const (
	version = 1

	opBegin     = 1 // the entry's message is a half message
	opChecked   = 2
	opSettle    = 3
	opDropTopic = 4

	// rememberedEndings is how many settled transactions can still tell a repeated end from a contrary one.
	rememberedEndings = 1 << 16
)

// outcome is how a transaction ended. The values are part of the format.
type outcome int8

const (
	committed outcome = iota + 1
	rolledBack
	givenUp
)

func (o outcome) String() string {
	switch o {
	case committed:
		return "committed"
	case rolledBack:
		return "rolled back"
	}
	return "given up"
}

// ending is a settled transaction.
type ending struct {
	handle int64
	how    outcome
}

// half is an open transaction. It is always in byWake, and its stored fields never change, since a snapshot may be reading them.
type half struct {
	handle       int64
	group, topic unique.Handle[string]
	began, due   int64 // due is the time of the next check
	checks       int64

	// wake is when this process next looks at it, which is later than due while it has nobody to ask.
	wake int64
}

// origin decides which producers can be asked about a transaction.
type origin struct{ group, topic unique.Handle[string] }

func (h *half) origin() origin { return origin{h.group, h.topic} }

func wakeFirst(a, b *half) bool {
	return a.wake < b.wake || a.wake == b.wake && a.handle < b.handle
}

func (h *half) encode(e store.Encoder) store.Encoder {
	return e.Text(h.group.Value()).Text(h.topic.Value()).Int(h.began).Int(h.due).Int(h.checks)
}

func decodeHalf(d *store.Decoder, handle int64) *half {
	return &half{
		handle: handle, group: unique.Make(d.Text()), topic: unique.Make(d.Text()), began: d.Int(), due: d.Int(), checks: d.Int(),
	}
}

func beginChange(h *half) store.Change {
	return h.encode(store.NewEncoder(version).Int(opBegin)).For(store.MachineTransactions)
}

func checkedChange(handle, checks, nextCheck int64) store.Change {
	return store.NewEncoder(version).Int(opChecked).Int(handle).Int(checks).Int(nextCheck).For(store.MachineTransactions)
}

func settleChange(handle int64, how outcome) store.Change {
	return store.NewEncoder(version).Int(opSettle).Int(handle).Int(int64(how)).For(store.MachineTransactions)
}

// DropTopic returns the change that forgets the open transactions of a deleted topic.
func DropTopic(topic string) store.Change {
	return store.NewEncoder(version).Int(opDropTopic).Text(topic).For(store.MachineTransactions)
}

// Apply implements store.Machine.
func (c *Coordinator) Apply(a store.Applied) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := store.NewDecoder(a.Data, version)
	switch d.Int() {
	case opBegin:
		c.add(decodeHalf(d, a.Offset))
	case opChecked:
		if h, checks, due := c.open[d.Int()], d.Int(), d.Int(); h != nil {
			checked := *h
			checked.checks, checked.due = checks, due
			c.add(&checked)
		}
	case opSettle:
		if h, how := c.open[d.Int()], outcome(d.Int()); h != nil {
			c.remove(h)
			c.rememberEnding(h.handle, how)
		}
	case opDropTopic:
		topic := unique.Make(d.Text())
		for _, h := range c.open {
			if h.topic == topic {
				c.remove(h)
			}
		}
	default:
		d.Fail("unknown transaction operation")
	}
	return d.End()
}

func (c *Coordinator) add(h *half) {
	if old := c.open[h.handle]; old != nil {
		c.unschedule(old)
	}
	c.open[h.handle] = h
	c.wakeAt(h, h.due)
}

func (c *Coordinator) wakeAt(h *half, wake int64) {
	c.unschedule(h)
	h.wake = wake
	c.byWake.ReplaceOrInsert(h)
	c.alarm.RunBy(wake)
}

func (c *Coordinator) unschedule(h *half) {
	c.byWake.Delete(h)
	if delete(c.withoutProducer[h.origin()], h); len(c.withoutProducer[h.origin()]) == 0 {
		delete(c.withoutProducer, h.origin())
	}
}

func (c *Coordinator) remove(h *half) {
	c.unschedule(h)
	delete(c.open, h.handle)
}

func (c *Coordinator) rememberEnding(handle int64, how outcome) {
	c.endings[handle] = how
	if c.ended = append(c.ended, ending{handle, how}); len(c.ended) > rememberedEndings {
		delete(c.endings, c.ended[0].handle)
		c.ended = c.ended[1:]
	}
}

// Snapshot implements store.Machine.
func (c *Coordinator) Snapshot() store.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	scheduled, ended := c.byWake.Clone(), c.ended
	return store.InOnePiece(func() []byte {
		open := make([]*half, 0, scheduled.Len())
		scheduled.Ascend(func(h *half) bool {
			open = append(open, h)
			return true
		})
		slices.SortFunc(open, func(a, b *half) int { return cmp.Compare(a.handle, b.handle) })
		e := store.NewEncoder(version).Len(len(open))
		for _, h := range open {
			e = h.encode(e.Int(h.handle))
		}
		e = e.Len(len(ended))
		for _, settled := range ended {
			e = e.Int(settled.handle).Int(int64(settled.how))
		}
		return e
	})
}

// Restore implements store.Machine.
func (c *Coordinator) Restore(snapshot []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reset()
	d := store.NewDecoder(snapshot, version)
	for range d.Len() {
		c.add(decodeHalf(d, d.Int()))
	}
	for range d.Len() {
		c.rememberEnding(d.Int(), outcome(d.Int()))
	}
	return d.End()
}

// Pinned implements store.Pinner.
func (c *Coordinator) Pinned(before int64) (handles []int64) {
	c.mu.Lock()
	scheduled := c.byWake.Clone()
	c.mu.Unlock()
	scheduled.Ascend(func(h *half) bool {
		if h.handle < before {
			handles = append(handles, h.handle)
		}
		return true
	})
	return handles
}
