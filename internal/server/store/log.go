package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// errSyncFailed marks failures after which the page cache cannot be trusted:
// the kernel may have dropped the pages, and a second sync would then succeed.
var errSyncFailed = errors.New("the log could not be synced")

// commitLog is the segments, end to end. Its writing methods (roll, write,
// truncate) need the store's append lock; the others are safe anywhere.
type commitLog struct {
	files  *files
	home   string
	onSync func(time.Duration)
	watch  stallWatch

	// marked is set once the mark's file is durable.
	marked bool

	end    atomic.Int64
	synced atomic.Int64

	listMu   sync.Mutex                 // serialises changes to segments
	segments atomic.Pointer[[]*segment] // sorted; copied on write

	syncMu   sync.Mutex
	syncErr  error
	mark     vfs.File
	syncs    atomic.Int64
	syncTime atomic.Duration
}

func (l *commitLog) list() []*segment { return *l.segments.Load() }

func (l *commitLog) edit(change func([]*segment) []*segment) {
	l.listMu.Lock()
	defer l.listMu.Unlock()
	segments := change(slices.Clone(l.list()))
	l.segments.Store(&segments)
}

func (l *commitLog) start() int64 {
	if segments := l.list(); len(segments) > 0 {
		return segments[0].base
	}
	return l.end.Load()
}

// active returns the last segment, or nil.
func (l *commitLog) active() *segment {
	if segments := l.list(); len(segments) > 0 {
		return segments[len(segments)-1]
	}
	return nil
}

// segmentAt returns the segment that holds offset, or nil.
func (l *commitLog) segmentAt(offset int64) *segment {
	segments := l.list()
	i := sort.Search(len(segments), func(i int) bool { return segments[i].end.Load() > offset })
	if i == len(segments) || segments[i].base > offset {
		return nil
	}
	return segments[i]
}

// roll starts a segment. It runs on the send path, so it syncs nothing, except
// the mark before a store's first.
func (l *commitLog) roll(dir string) error {
	if !l.marked {
		if err := l.createMark(); err != nil {
			return err
		}
	}
	g, err := createSegment(l.files, dir, l.end.Load())
	if err != nil {
		return errors.Join(err, l.files.remove(g.path))
	}
	l.edit(func(segments []*segment) []*segment { return append(segments, g) })
	return nil
}

// write adds sealed entries to the active segment. After an error, part of them
// may lie beyond the end: see truncate.
func (l *commitLog) write(entries []byte) error {
	g := l.active()
	end := g.end.Load()
	err := l.files.use(g.path, func(f vfs.File) error {
		_, err := f.WriteAt(entries, g.position(end))
		return err
	})
	if err == nil {
		g.end.Store(end + int64(len(entries)))
		l.end.Store(end + int64(len(entries)))
	}
	return err
}

// truncate durably removes everything from offset on, which must be at or past
// the commit point.
func (l *commitLog) truncate(offset int64) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if offset < l.synced.Load() {
		l.synced.Store(offset)
		if err := l.saveMark(); err != nil {
			return err
		}
	}
	for g := l.active(); g != nil; g = l.active() {
		if g.base <= offset {
			g.end.Store(offset)
			l.end.Store(offset)
			return l.files.use(g.path, func(f vfs.File) error {
				if err := f.Truncate(g.position(offset)); err != nil {
					return err
				}
				return l.syncFile(f)
			})
		}
		if err := l.removeSegment(g); err != nil {
			return err
		}
		l.edit(func(segments []*segment) []*segment { return segments[:len(segments)-1] })
	}
	l.end.Store(offset)
	return nil
}

func (l *commitLog) removeSegment(g *segment) error {
	if err := l.files.remove(g.path); err != nil {
		return err
	}
	return l.files.SyncDir(filepath.Dir(g.path))
}

// dropBefore deletes the segments that end by offset, except the active one.
func (l *commitLog) dropBefore(offset int64) error {
	for {
		segments := l.list()
		if len(segments) < 2 || segments[0].end.Load() > offset {
			return nil
		}
		l.edit(func(segments []*segment) []*segment { return segments[1:] })
		if err := l.files.remove(segments[0].path); err != nil {
			l.edit(func(rest []*segment) []*segment { return slices.Insert(rest, 0, segments[0]) })
			return err
		}
	}
}

// sync makes everything written so far durable. Once it has returned
// errSyncFailed it always does.
func (l *commitLog) sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if l.syncErr != nil {
		return l.syncErr
	}
	from, to := l.synced.Load(), l.end.Load()
	segments := l.list()
	first := len(segments)
	for first > 0 && (segments[first-1].end.Load() > from && to > from || !segments[first-1].linked.Load()) {
		first--
	}
	if first == len(segments) {
		return nil
	}
	began := time.Now()
	defer l.watch.begin()()
	for _, g := range segments[first:] {
		if err := l.syncSegment(g); err != nil {
			return err
		}
	}
	took := time.Since(began)
	l.syncs.Inc()
	l.syncTime.Add(took)
	if l.onSync != nil {
		l.onSync(took)
	}
	l.synced.Store(to)
	l.writeMark(to)
	return nil
}

// syncSegment can be tried again unless the sync itself failed: running out of
// descriptors must not stop the store for good.
func (l *commitLog) syncSegment(g *segment) error {
	err := l.files.use(g.path, l.syncFile)
	if err != nil || g.linked.Load() {
		return err
	}
	dir := filepath.Dir(g.path)
	if err := l.files.SyncDir(dir); err != nil {
		return err
	}
	// The directories may be new too. Their parents need not be readable.
	for _, parent := range slices.Compact([]string{filepath.Dir(dir), filepath.Dir(l.home)}) {
		if err := l.files.SyncDir(parent); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	g.linked.Store(true)
	return nil
}

func (l *commitLog) syncFile(f vfs.File) error {
	if err := f.Sync(); err != nil {
		l.syncErr = fmt.Errorf("%w: %w", errSyncFailed, err)
		return l.syncErr
	}
	return nil
}

func (l *commitLog) close() {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.syncErr = ErrClosed
	if l.mark != nil {
		l.mark.Close()
	}
}
