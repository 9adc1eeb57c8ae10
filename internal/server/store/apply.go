package store

import (
	"fmt"
	"path/filepath"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// core is the log and what follows from it: the part of a store that recovery
// and the offline tools share with a running one.
type core struct {
	home     string
	files    *files
	log      *commitLog
	index    *index
	machines map[MachineID]Machine
	// offline is set by the tools, which have no machines and write nothing.
	offline bool
}

func newCore(opts Options, mode vfs.Mode) core {
	c := core{
		home:     opts.Dir,
		files:    newFiles(opts.FS, mode, opts.MaxOpenFiles),
		machines: opts.Machines,
		offline:  mode == vfs.Read,
	}
	c.log = &commitLog{files: c.files, home: c.home, onSync: opts.OnSync, watch: stallWatch{timeout: opts.SyncTimeout, logger: opts.Logger}}
	c.log.segments.Store(new([]*segment))
	c.index = &index{files: c.files, dir: c.path(queueDirName), queues: byQueue[queue]{}, carried: newCarried(), unsynced: map[string]bool{}}
	return c
}

func (c *core) path(name string) string { return filepath.Join(c.home, name) }

// apply is the one function through which an entry takes effect, when it
// commits and when it is replayed. It returns the queue that grew, if any.
func (c *core) apply(g *segment, offset int64, e rawEntry) (grown *queue, err error) {
	g.note(e)
	applied := Applied{Record: e.record(), Offset: offset, QueueOffset: -1, Time: e.time()}
	switch {
	case e.lost():
		return nil, nil
	case e.carried():
		c.index.carry(e.record().handle(), offset)
	case e.queued():
		grown = c.index.add(offset, e)
		applied.QueueOffset = e.record().queueOffset()
	}
	err = eachChange(e.changes(), func(change Change) error {
		applied.Data = change.Data
		return c.applyChange(change.Machine, applied)
	})
	if err != nil {
		return nil, fmt.Errorf("applying the entry at log offset %d in %s: %w", offset, g.path, err)
	}
	return grown, nil
}

func (c *core) applyChange(id MachineID, applied Applied) error {
	if id == machineStore {
		drop, err := decodeDrop(applied.Data)
		if err == nil {
			c.index.drop(drop, applied.Offset)
		}
		return err
	}
	if c.offline {
		return nil
	}
	machine, err := c.machine(id)
	if err != nil {
		return err
	}
	return machine.Apply(applied)
}

func (c *core) machine(id MachineID) (Machine, error) {
	if machine := c.machines[id]; machine != nil {
		return machine, nil
	}
	return nil, fmt.Errorf("%w: state machine %d is unknown", ErrNewerFormat, id)
}
