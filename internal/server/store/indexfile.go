package store

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sort"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// An index file is slots end to end. Its name gives the queue (by born) and
// the first queue offset, so no setting is needed to read it.
//
//	 0  8  log offset
//	 8  8  time
//	16  4  entry size
//	20  4  tag hash
//	24  4  CRC-32C of the above, seeded with born + queue offset
const (
	slotSize = 28
	// minSpill is the shortest tail that goes to a file. Shorter ones are saved
	// in the checkpoint, so quiet queues cost no file and no sync.
	minSpill = 32
	// Each file costs a sync, so beyond the usualSpills longest tails, more go
	// only while over maxKeptSlots would stay.
	usualSpills  = 64
	maxKeptSlots = 256 << 10
)

type indexFile struct {
	first int64
	path  string
}

// indexDamage is damage that the log can repair.
type indexDamage struct{ error }

func (d indexDamage) Unwrap() error { return d.error }

func (x *index) fileOf(q *queue, first int64) indexFile {
	return indexFile{first, filepath.Join(x.dir, pairName(q.born, first))}
}

func (q *queue) encodeSlots(slots []slot, first int64) []byte {
	data := make([]byte, len(slots)*slotSize)
	for i, s := range slots {
		b := data[i*slotSize:]
		putInt64(b, s.offset)
		putInt64(b[8:], s.time)
		putUint32(b[16:], s.size)
		putUint32(b[20:], uint32(s.tagHash))
		putUint32(b[24:], checksum(uint32(q.born+first+int64(i)), b[:24]))
	}
	return data
}

// fileAt returns the file that holds a queue offset below tailAt, and the
// offset at which that file ends.
func (q *queue) fileAt(offset int64) (file indexFile, end int64) {
	next := sort.Search(len(q.files), func(i int) bool { return q.files[i].first > offset })
	if next == len(q.files) {
		return q.files[next-1], q.tailAt
	}
	return q.files[next-1], q.files[next].first
}

// slotReader keeps the buffers for reading slots.
type slotReader struct {
	data  []byte
	slots []slot
}

// read returns between one and limit slots from an offset within q's bounds.
// They are valid until the next call.
func (r *slotReader) read(c *files, q *queue, from int64, limit int) ([]slot, error) {
	if from >= q.tailAt {
		tail := q.tail[from-q.tailAt:]
		return tail[:min(limit, len(tail))], nil
	}
	file, end := q.fileAt(from)
	size := int(min(int64(limit), end-from)) * slotSize
	position := (from - file.first) * slotSize
	r.data, r.slots = slices.Grow(r.data[:0], size)[:size], r.slots[:0]
	if err := c.readAt(file.path, r.data, position); isDamage(err) {
		return nil, indexDamage{err}
	} else if err != nil {
		return nil, err
	}
	for i := range int64(size / slotSize) {
		b := r.data[i*slotSize:]
		if readUint32(b[24:]) != checksum(uint32(q.born+from+i), b[:24]) {
			return nil, indexDamage{&DamageError{file.path, position + i*slotSize, "a slot fails its checksum"}}
		}
		r.slots = append(r.slots, slot{readInt64(b), readInt64(b[8:]), readUint32(b[16:]), int32(readUint32(b[20:]))})
	}
	return r.slots, nil
}

// eachSlot visits all of q's slots in order.
func (x *index) eachSlot(q *queue, visit func(slot)) error {
	var r slotReader
	for from := q.min; from < q.max(); {
		slots, err := r.read(x.files, q, from, 4096)
		if err != nil {
			return err
		}
		for _, s := range slots {
			visit(s)
		}
		from += int64(len(slots))
	}
	return nil
}

// search returns the first offset of q whose slot is reached, or its Max.
// Every slot after a reached one must be reached too.
func (x *index) search(q *queue, reached func(slot) bool) (int64, error) {
	var r slotReader
	low, high := q.min, q.max()
	// The first probe is the oldest slot, which settles most of retention's calls.
	for probe := low; low < high; probe = low + (high-low)/2 {
		slots, err := r.read(x.files, q, probe, 1)
		if err != nil {
			return 0, err
		}
		if reached(slots[0]) {
			high = probe
		} else {
			low = probe + 1
		}
	}
	return low, nil
}

// spill moves the tails that are due to files, and updates both the views and the queues. The caller holds the upkeep lock.
// With durable, it first syncs those files and all that earlier calls did not, so that a checkpoint can rely on them.
func (x *index) spill(views []queue, fileSize int64, durable bool) error {
	if err := x.files.MkdirAll(x.dir); err != nil {
		return err
	}
	due := dueToSpill(views)
	for _, view := range due {
		if err := x.writeTail(view, max(fileSize/slotSize, minSpill)); err != nil {
			return err
		}
	}
	if durable {
		if err := vfs.SyncFiles(x.files.FS, x.dir, slices.Sorted(maps.Keys(x.unsynced))); err != nil {
			return err
		}
		x.unsynced = map[string]bool{}
	}
	for _, view := range due {
		x.update(view, func(q *queue) {
			q.tail = slices.Clone(q.tail[view.tailAt-q.tailAt:])
			q.tailAt, q.files = view.tailAt, view.files
		})
	}
	return nil
}

func dueToSpill(views []queue) []*queue {
	var long []*queue
	kept := 0
	for i := range views {
		if view := &views[i]; len(view.tail) >= minSpill {
			long, kept = append(long, view), kept+len(view.tail)
		}
	}
	slices.SortStableFunc(long, func(a, b *queue) int { return cmp.Compare(len(b.tail), len(a.tail)) })
	for i, view := range long {
		if i >= usualSpills && kept <= maxKeptSlots {
			return long[:i]
		}
		kept -= len(view.tail)
	}
	return long
}

func (x *index) writeTail(q *queue, slotsPerFile int64) error {
	for len(q.tail) > 0 {
		// A file that retention has partly expired is not added to, however short it is.
		if n := len(q.files); n == 0 || q.tailAt-q.files[n-1].first >= slotsPerFile || q.files[n-1].first < q.min {
			q.files = append(slices.Clip(q.files), x.fileOf(q, q.tailAt))
		}
		file := q.files[len(q.files)-1]
		used := q.tailAt - file.first
		n := min(int64(len(q.tail)), slotsPerFile-used)
		x.unsynced[file.path] = true
		if err := x.files.writeAt(file.path, q.encodeSlots(q.tail[:n], q.tailAt), used*slotSize, false); err != nil {
			return err
		}
		q.tailAt, q.tail = q.tailAt+n, q.tail[n:]
	}
	return nil
}

// expire raises q's Min. The files that it lets go are left to sweep.
func (q *queue) expire(newMin int64) {
	q.min = newMin
	if newMin >= q.tailAt {
		q.files, q.tail, q.tailAt = nil, slices.Clone(q.tail[newMin-q.tailAt:]), newMin
	}
	for len(q.files) > 1 && q.files[1].first <= newMin {
		q.files = q.files[1:]
	}
}

// compareFiles returns the files on disk that no queue uses, and those in use
// that are not on disk.
func (x *index) compareFiles(queues []queue) (unused, missing []string, err error) {
	names, err := x.files.names(x.dir)
	if err != nil {
		return nil, nil, err
	}
	present := make(map[string]bool, len(names))
	for _, name := range names {
		if _, _, ours := parsePairName(name); ours {
			present[filepath.Join(x.dir, name)] = true
		}
	}
	for _, q := range queues {
		for _, file := range q.files {
			if !present[file.path] {
				missing = append(missing, file.path)
			}
			delete(present, file.path)
		}
	}
	for path := range present {
		unused = append(unused, path)
	}
	return unused, missing, nil
}

// sweep deletes the files that the queues of a saved checkpoint do not use.
func (x *index) sweep(saved []queue) error {
	unused, _, err := x.compareFiles(saved)
	for _, path := range unused {
		err = errors.Join(err, x.files.remove(path))
	}
	return err
}
