package store

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// offlineStore is a data directory as the tools see it: the log and the saved
// state are found, but nothing is replayed, cut or rebuilt.
type offlineStore struct {
	core
	origin origin
	dirs   []string
	rest   logFiles
	// short is why the segments do not make up the whole log, if they do not.
	short error
	held  io.Closer
}

// openOffline uses only Dir and FS of opts.
func openOffline(opts Options, lock bool) (*offlineStore, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &offlineStore{core: newCore(opts, vfs.Read)}
	if err := c.load(lock); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *offlineStore) load(lock bool) error {
	names, err := c.files.List(c.home)
	if err != nil {
		return err
	}
	if !slices.Contains(names, lockName) && !slices.Contains(names, syncedName) {
		return fmt.Errorf("%s is not a broker's data directory", c.home)
	}
	if lock {
		if c.held, err = c.lock(c.home); err != nil {
			return err
		}
	}
	if _, err := c.checkVersion(); err != nil {
		return err
	}
	if c.dirs, err = c.knownLogDirs(); err != nil {
		return err
	}
	if c.origin, err = c.findOrigin(); err != nil {
		return err
	}
	if c.rest, err = c.loadSegments(c.dirs, &c.origin); isDamage(err) {
		c.short, err = err, nil
	}
	return err
}

// shortAtEnd reports whether the only flaw in the files is that the last
// segment is cut short. If it ends with a whole entry, a later segment may just
// be on a disk that is not mounted.
func (c *offlineStore) shortAtEnd() bool {
	g, torn := c.log.active(), false
	if g == nil || !errors.As(c.short, new(endsEarly)) {
		return false
	}
	err := c.log.scan(g.base, g.end.Load(), scanner{
		visit:   func(*segment, int64, rawEntry) error { torn = false; return nil },
		damaged: func(int64, *DamageError) error { torn = true; return nil },
	})
	return err == nil && torn
}

func (c *offlineStore) close() {
	c.files.close()
	if c.held != nil {
		c.held.Close()
	}
}
