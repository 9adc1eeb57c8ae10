package store

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// Names within the data directory.
const (
	lockName       = "lock"
	logDirName     = "commitlog"
	logDirsName    = "logdirs"
	syncedName     = "synced"
	baseName       = "base"
	groupName      = "group"
	incompleteName = "incomplete"
	indexDirName   = "index"
	checkpointName = indexDirName + "/checkpoint"
	queueDirName   = indexDirName + "/queues"
	keyDirName     = indexDirName + "/keys"
)

// files shares open files, and keeps them within a limit: it closes the least recently used, or waits for one to be idle.
type files struct {
	vfs.FS
	mode  vfs.Mode
	limit int

	mu     sync.Mutex
	byPath map[string]*sharedFile
	recent list.List // of *sharedFile, most recent first
	open   int       // with those that are evicted and still in use
	idle   sync.Cond
	closed bool
}

type sharedFile struct {
	vfs.File
	path  string
	users int
	place *list.Element // nil once evicted; the last user then closes the file
}

func newFiles(fsys vfs.FS, mode vfs.Mode, limit int) *files {
	c := &files{FS: fsys, mode: mode, limit: limit, byPath: map[string]*sharedFile{}}
	c.idle.L = &c.mu
	return c
}

func (c *files) acquire(path string) (*sharedFile, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed && c.byPath[path] == nil && c.open >= c.limit && !c.evictIdle() {
		c.idle.Wait()
	}
	if c.closed {
		return nil, ErrClosed
	}
	f := c.byPath[path]
	if f == nil {
		file, err := c.Open(path, c.mode)
		if err != nil {
			return nil, err
		}
		c.open++
		f = &sharedFile{File: file, path: path}
		f.place = c.recent.PushFront(f)
		c.byPath[path] = f
	}
	c.recent.MoveToFront(f.place)
	f.users++
	return f, nil
}

func (c *files) release(f *sharedFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.users--; f.users > 0 {
		return
	}
	if f.place == nil {
		c.shut(f)
	}
	c.idle.Broadcast()
}

func (c *files) shut(f *sharedFile) {
	f.Close()
	c.open--
}

// evictIdle closes the least recently used file that nobody uses, if there is one.
func (c *files) evictIdle() bool {
	for place := c.recent.Back(); place != nil; place = place.Prev() {
		if f := place.Value.(*sharedFile); f.users == 0 {
			c.evict(f)
			return true
		}
	}
	return false
}

func (c *files) evict(f *sharedFile) {
	c.recent.Remove(f.place)
	delete(c.byPath, f.path)
	f.place = nil
	if f.users == 0 {
		c.shut(f)
	}
}

func (c *files) use(path string, do func(vfs.File) error) error {
	f, err := c.acquire(path)
	if err != nil {
		return err
	}
	defer c.release(f)
	return do(f)
}

// readAt fills p. A file that is missing or too short is damaged.
func (c *files) readAt(path string, p []byte, at int64) error {
	err := c.use(path, func(f vfs.File) error {
		_, err := f.ReadAt(p, at)
		return err
	})
	switch {
	case errors.Is(err, io.EOF):
		return &DamageError{path, at, "the file ends too soon"}
	case errors.Is(err, fs.ErrNotExist):
		return &DamageError{path, at, "the file is missing"}
	}
	return err
}

// writeAt writes p to a file that need not exist yet.
func (c *files) writeAt(path string, p []byte, at int64, durable bool) error {
	f, err := c.Open(path, vfs.Create)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(p, at); err == nil && durable {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func (c *files) readAll(path string) ([]byte, error) {
	size, err := c.Size(path)
	if err != nil {
		return nil, err
	}
	f, err := c.Open(path, vfs.Read)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, size)
	_, err = f.ReadAt(data, 0)
	return data, err
}

// replace gives path new contents, atomically and durably.
func (c *files) replace(path string, data []byte) error {
	return c.replaceBy(path, func(w io.WriterAt) error {
		_, err := w.WriteAt(data, 0)
		return err
	})
}

// replaceBy is replace for contents that are written bit by bit.
func (c *files) replaceBy(path string, write func(io.WriterAt) error) error {
	temp := path + ".tmp"
	if err := c.remove(temp); err != nil {
		return err
	}
	f, err := c.Open(temp, vfs.Create)
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, c.remove(temp))
	}
	if err := c.Rename(temp, path); err != nil {
		return err
	}
	return c.SyncDir(filepath.Dir(path))
}

// remove deletes a file if it exists. Its readers may finish.
func (c *files) remove(path string) error {
	c.forget(path)       // Windows cannot remove an open file
	defer c.forget(path) // in case a reader opened it again meanwhile
	if err := c.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (c *files) forget(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.byPath[path]; f != nil {
		c.evict(f)
	}
}

// names lists a directory that need not exist.
func (c *files) names(dir string) ([]string, error) {
	names, err := c.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

func (c *files) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.byPath)
}

func (c *files) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, f := range c.byPath {
		c.evict(f)
	}
}

// Numbers in file names have 20 digits, so that names sort as they do.
func numberName(n int64) string { return fmt.Sprintf("%020d", n) }

func parseNumberName(name string) (int64, bool) {
	n, err := strconv.ParseUint(name, 10, 63)
	return int64(n), err == nil && len(name) == 20
}

func pairName(a, b int64) string { return numberName(a) + "-" + numberName(b) }

func parsePairName(name string) (a, b int64, ok bool) {
	first, second, _ := strings.Cut(name, "-")
	a, firstOK := parseNumberName(first)
	b, secondOK := parseNumberName(second)
	return a, b, firstOK && secondOK
}

// ReadFile reads a file that the store's owner keeps in the data directory.
func (s *Store) ReadFile(name string) ([]byte, error) { return s.files.readAll(s.path(name)) }

// ReplaceFile writes such a file, atomically and durably.
func (s *Store) ReplaceFile(name string, data []byte) error {
	return s.files.replace(s.path(name), data)
}
