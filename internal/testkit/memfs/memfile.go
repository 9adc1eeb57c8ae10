package memfs

import (
	"io"
	"io/fs"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

type memFile struct {
	mem    *Mem
	node   *inode
	path   string
	mode   vfs.Mode
	closed bool
}

func (f *memFile) call(op Op, do func()) error {
	return f.mem.call(op, f.path, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case f.mode == vfs.Read && op != OpRead:
			return fs.ErrPermission
		}
		do()
		return nil
	})
}

func (f *memFile) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.call(OpRead, func() { n = copy(p, f.node.data[min(int(at), len(f.node.data)):]) })
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) WriteAt(p []byte, at int64) (int, error) {
	err := f.call(OpWrite, func() { f.node.write(p, int(at)) })
	if err == nil {
		return len(p), nil
	}
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	if !f.closed && f.mode != vfs.Read {
		f.node.write(p[:len(p)/2], int(at))
	}
	return 0, err // as os.File, which does not count a partial write either
}

func (n *inode) write(p []byte, at int) {
	n.data = resize(n.data, max(len(n.data), at+len(p)))
	copy(n.data[at:], p)
	n.clean = min(n.clean, at)
}

func (f *memFile) Truncate(size int64) error {
	return f.call(OpTruncate, func() {
		f.node.data = resize(f.node.data, int(size))
		f.node.clean = min(f.node.clean, int(size))
	})
}

func (f *memFile) Sync() error {
	return f.call(OpSync, func() {
		n := f.node
		n.synced = append(n.synced[:n.clean], n.data[n.clean:]...)
		n.clean = len(n.data)
	})
}

func (f *memFile) Close() error {
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.mem.open--
	return nil
}
