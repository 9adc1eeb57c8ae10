// Package memfs is a file system in memory that can lose power and fail any call.
package memfs

import (
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// Op names a call, for faults.
type Op string

// The calls that can fail.
const (
	OpOpen     Op = "open"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpSize     Op = "size"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpMkdir    Op = "mkdir"
	OpList     Op = "list"
	OpSyncDir  Op = "syncdir"
	OpLock     Op = "lock"
	OpSpace    Op = "space"
)

// Fault runs before every call, with no lock held, and fails the call by
// returning an error. A failed write still writes half of its bytes.
type Fault func(op Op, path string) error

const (
	memDiskSize = 1 << 40
	sectorSize  = 512
)

// Mem is a file system in memory that knows which bytes and names are synced.
// Directories exist implicitly.
type Mem struct {
	fault atomic.Pointer[Fault]

	mu      sync.Mutex
	files   map[string]*inode
	durable map[string]*inode
	locks   map[string]bool
	free    map[string]int64 // by directory; "" is for all others
	open    int
}

type inode struct {
	data, synced []byte
	clean        int // data and synced agree below this
}

// NewMem returns an empty file system with a terabyte free.
func NewMem() *Mem {
	return &Mem{
		files:   map[string]*inode{},
		durable: map[string]*inode{},
		locks:   map[string]bool{},
		free:    map[string]int64{"": memDiskSize},
	}
}

// SetFault installs fault, or removes it if nil.
func (m *Mem) SetFault(fault Fault) { m.fault.Store(&fault) }

// SetFree sets the free space that Space reports for dirs, or by default.
func (m *Mem) SetFree(bytes int64, dirs ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(dirs) == 0 {
		dirs = []string{""}
	}
	for _, dir := range dirs {
		m.free[dir] = bytes
	}
}

// OpenFiles counts the files that are open.
func (m *Mem) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.open
}

// Crash returns what a power cut would leave now: only what is synced.
// Like Kill and CrashPartly, it makes a copy, without locks or faults.
func (m *Mem) Crash() *Mem { return m.survivors(func() bool { return false }) }

// CrashPartly is Crash where each unsynced name, length and sector may survive.
func (m *Mem) CrashPartly(rng *rand.Rand) *Mem {
	return m.survivors(func() bool { return rng.IntN(4) > 0 })
}

// Kill returns what the death of the process would leave now: everything, with
// the unsynced parts still unsynced.
func (m *Mem) Kill() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := NewMem()
	copies := map[*inode]*inode{}
	copyAll := func(to, from map[string]*inode) {
		for path, node := range from {
			if copies[node] == nil {
				copies[node] = &inode{slices.Clone(node.data), slices.Clone(node.synced), node.clean}
			}
			to[path] = copies[node]
		}
	}
	copyAll(next.files, m.files)
	copyAll(next.durable, m.durable)
	return next
}

func (m *Mem) survivors(survives func() bool) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	var paths []string
	for _, names := range []map[string]*inode{m.files, m.durable} {
		for path := range names {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	next := NewMem()
	for _, path := range slices.Compact(paths) {
		node := m.durable[path]
		if survives() {
			node = m.files[path]
		}
		if node == nil {
			continue
		}
		data := slices.Clone(node.synced)
		if survives() {
			data = resize(data, len(node.data))
		}
		size := min(len(data), len(node.data))
		for at := node.clean / sectorSize * sectorSize; at < size; at += sectorSize {
			if survives() {
				copy(data[at:], node.data[at:min(at+sectorSize, size)])
			}
		}
		next.files[path] = &inode{data, slices.Clone(data), len(data)}
		next.durable[path] = next.files[path]
	}
	return next
}

func resize(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

// call runs do under the lock unless the fault refuses.
func (m *Mem) call(op Op, path string, do func() error) error {
	var err error
	if fault := m.fault.Load(); fault != nil && *fault != nil {
		err = (*fault)(op, path)
	}
	if err == nil {
		m.mu.Lock()
		err = do()
		m.mu.Unlock()
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

// callOn is call for a file that must exist.
func (m *Mem) callOn(op Op, path string, do func(*inode)) error {
	return m.call(op, path, func() error {
		if m.files[path] == nil {
			return fs.ErrNotExist
		}
		do(m.files[path])
		return nil
	})
}

func (m *Mem) Open(path string, mode vfs.Mode) (file vfs.File, err error) {
	err = m.call(OpOpen, path, func() error {
		if m.files[path] == nil {
			if mode != vfs.Create {
				return fs.ErrNotExist
			}
			m.files[path] = &inode{}
		}
		m.open++
		file = &memFile{mem: m, node: m.files[path], path: path, mode: mode}
		return nil
	})
	return file, err
}

func (m *Mem) Size(path string) (size int64, err error) {
	err = m.callOn(OpSize, path, func(node *inode) { size = int64(len(node.data)) })
	return size, err
}

func (m *Mem) Rename(from, to string) error {
	return m.callOn(OpRename, from, func(node *inode) {
		delete(m.files, from)
		m.files[to] = node
	})
}

func (m *Mem) Remove(path string) error {
	return m.callOn(OpRemove, path, func(*inode) { delete(m.files, path) })
}

func (m *Mem) MkdirAll(dir string) error {
	return m.call(OpMkdir, dir, func() error { return nil })
}

func (m *Mem) List(dir string) (names []string, err error) {
	err = m.call(OpList, dir, func() error {
		for path := range m.files {
			if filepath.Dir(path) == dir {
				names = append(names, filepath.Base(path))
			}
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

func (m *Mem) SyncDir(dir string) error {
	return m.call(OpSyncDir, dir, func() error {
		for path := range m.durable {
			if filepath.Dir(path) == dir {
				delete(m.durable, path)
			}
		}
		for path, node := range m.files {
			if filepath.Dir(path) == dir {
				m.durable[path] = node
			}
		}
		return nil
	})
}

func (m *Mem) Lock(path string) (lock io.Closer, err error) {
	err = m.call(OpLock, path, func() error {
		if m.locks[path] {
			return vfs.ErrLocked
		}
		m.locks[path] = true
		lock = memLock{m, path}
		return nil
	})
	return lock, err
}

func (m *Mem) Space(dir string) (space vfs.Space, err error) {
	err = m.call(OpSpace, dir, func() error {
		free, own := m.free[dir]
		if !own {
			free = m.free[""]
		}
		space = vfs.Space{Free: free, Total: memDiskSize}
		return nil
	})
	return space, err
}

type memLock struct {
	mem  *Mem
	path string
}

func (l memLock) Close() error {
	l.mem.mu.Lock()
	defer l.mem.mu.Unlock()
	delete(l.mem.locks, l.path)
	return nil
}
