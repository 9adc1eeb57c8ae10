package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// The journal is Raft's log and hard state: numbered files of frames. Each frame is synced before the next is
// written, so only the very last can be torn. Numbers are big-endian.
//
//	 0  4  size of what follows the header
//	 4  4  CRC-32C of what follows the header
//	 8  4  CRC-32C of the above
//	12  1  version
//	13  1  1 if all earlier entries are void
//	14 16  term, vote
//	30 24  snapshot: index, term, log offset
//	54     entries: index (8), term (8), size (4), data
const (
	journalVersion = 1
	journalSuffix  = ".raft"
	frameHeader    = 12
	entryHeader    = 20
)

// point is a place in Raft's log, with the offset at which the store's log ends there.
type point struct {
	Index, Term uint64
	Offset      int64
}

// durable is the part of a frame that each one repeats.
type durable struct {
	Term, Vote uint64
	Snapshot   point
}

type frameStart struct {
	Version uint8
	Reset   bool
	State   durable
}

type journalFile struct {
	number    uint64
	lastIndex uint64 // the highest in it
}

// journal is for one goroutine at a time.
type journal struct {
	fs       vfs.FS
	dir      string
	fileSize int64

	state  durable // zero if nothing was ever saved
	files  []journalFile
	active vfs.File
	size   int64
	buf    []byte
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func (j *journal) path(number uint64) string {
	return filepath.Join(j.dir, fmt.Sprintf("%020d%s", number, journalSuffix))
}

// open returns the entries that follow the snapshot.
func (j *journal) open() (entries []raftpb.Entry, err error) {
	if err := j.fs.MkdirAll(j.dir); err != nil {
		return nil, err
	}
	names, err := j.fs.List(j.dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		text, found := strings.CutSuffix(name, journalSuffix)
		if number, err := strconv.ParseUint(text, 10, 63); found && err == nil {
			j.files = append(j.files, journalFile{number: number})
		}
	}
	for i := range j.files {
		if entries, err = j.load(&j.files[i], i == len(j.files)-1, entries); err != nil {
			return nil, err
		}
	}
	entries = slices.DeleteFunc(entries, func(e raftpb.Entry) bool { return e.Index <= j.state.Snapshot.Index })
	if len(entries) > 0 && entries[0].Index != j.state.Snapshot.Index+1 {
		return nil, &store.DamageError{File: j.dir, Reason: "a file is missing"}
	}
	return entries, j.syncNames()
}

// load reads one file, which stays open as the active one.
func (j *journal) load(file *journalFile, last bool, entries []raftpb.Entry) (_ []raftpb.Entry, err error) {
	path := j.path(file.number)
	size, err := j.fs.Size(path)
	if err == nil {
		err = j.activate(path)
	}
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := j.active.ReadAt(data, 0); err != nil && size > 0 {
		return nil, err
	}
	for payload := frameAt(data); payload != nil; payload = frameAt(data[j.size:]) {
		if entries, err = j.replay(file, payload, entries); err != nil {
			return nil, fmt.Errorf("%s at offset %d: %w", path, j.size, err)
		}
		j.size += int64(frameHeader + len(payload))
	}
	for at := j.size; at < size; at++ {
		if !last || frameAt(data[at:]) != nil {
			return nil, &store.DamageError{File: path, Position: j.size, Reason: "a frame fails its checksum"}
		}
	}
	// A killed process may have left its last frame unsynced, and it is about to be relied on.
	return entries, errors.Join(j.active.Truncate(j.size), j.active.Sync())
}

// frameAt returns the payload of the intact frame that data starts with, or nil.
func frameAt(data []byte) []byte {
	if len(data) <= frameHeader || binary.BigEndian.Uint32(data[8:]) != checksum(data[:8]) {
		return nil
	}
	size, rest := int64(binary.BigEndian.Uint32(data)), data[frameHeader:]
	if size == 0 || size > int64(len(rest)) || binary.BigEndian.Uint32(data[4:]) != checksum(rest[:size]) {
		return nil
	}
	return rest[:size]
}

func (j *journal) replay(file *journalFile, payload []byte, entries []raftpb.Entry) ([]raftpb.Entry, error) {
	if payload[0] != journalVersion {
		return nil, fmt.Errorf("%w: the frame has format %d", store.ErrNewerFormat, payload[0])
	}
	var start frameStart
	n, err := binary.Decode(payload, binary.BigEndian, &start)
	if err != nil {
		return nil, err
	}
	if j.state = start.State; start.Reset {
		entries = nil
	}
	for rest := payload[n:]; len(rest) > 0; {
		if len(rest) < entryHeader || int64(binary.BigEndian.Uint32(rest[16:])) > int64(len(rest)-entryHeader) {
			return nil, errors.New("an entry runs past the end of its frame")
		}
		end := entryHeader + int(binary.BigEndian.Uint32(rest[16:]))
		e := raftpb.Entry{Index: binary.BigEndian.Uint64(rest), Term: binary.BigEndian.Uint64(rest[8:]), Data: rest[entryHeader:end:end]}
		// An entry replaces those from its index on. After a gap, the earlier ones are from files that were being deleted.
		if len(entries) > 0 && e.Index >= entries[0].Index && e.Index-entries[0].Index <= uint64(len(entries)) {
			entries = entries[:e.Index-entries[0].Index]
		} else {
			entries = nil
		}
		entries, rest = append(entries, e), rest[end:]
		file.lastIndex = max(file.lastIndex, e.Index)
	}
	return entries, nil
}

// save makes state and entries durable, and deletes the files that the snapshot has passed.
func (j *journal) save(state durable, reset bool, entries []raftpb.Entry) error {
	if state == j.state && !reset && len(entries) == 0 {
		return nil
	}
	if j.active == nil || j.size >= j.fileSize {
		if err := j.roll(); err != nil {
			return err
		}
	}
	frame, _ := binary.Append(append(j.buf[:0], make([]byte, frameHeader)...), binary.BigEndian, frameStart{journalVersion, reset, state})
	file := &j.files[len(j.files)-1]
	for _, e := range entries {
		frame = binary.BigEndian.AppendUint64(frame, e.Index)
		frame = binary.BigEndian.AppendUint64(frame, e.Term)
		frame = binary.BigEndian.AppendUint32(frame, uint32(len(e.Data)))
		frame = append(frame, e.Data...)
		file.lastIndex = max(file.lastIndex, e.Index)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeader))
	binary.BigEndian.PutUint32(frame[4:], checksum(frame[frameHeader:]))
	binary.BigEndian.PutUint32(frame[8:], checksum(frame[:8]))
	if _, err := j.active.WriteAt(frame, j.size); err != nil {
		return err
	}
	if err := j.active.Sync(); err != nil {
		return err
	}
	if j.state, j.size = state, j.size+int64(len(frame)); int64(cap(frame)) <= j.fileSize {
		j.buf = frame
	}
	for len(j.files) > 1 && j.files[0].lastIndex <= state.Snapshot.Index {
		if err := j.fs.Remove(j.path(j.files[0].number)); err != nil {
			return err
		}
		j.files = j.files[1:]
	}
	return nil
}

func (j *journal) roll() error {
	next := journalFile{number: 1}
	if len(j.files) > 0 {
		next.number += j.files[len(j.files)-1].number
	}
	if err := j.activate(j.path(next.number)); err != nil {
		return err
	}
	j.files = append(j.files, next)
	return j.syncNames()
}

func (j *journal) syncNames() error {
	return errors.Join(j.fs.SyncDir(j.dir), j.fs.SyncDir(filepath.Dir(j.dir)))
}

func (j *journal) activate(path string) error {
	file, err := j.fs.Open(path, vfs.Create)
	if err == nil {
		j.close()
		j.active, j.size = file, 0
	}
	return err
}

func (j *journal) close() {
	if j.active != nil {
		j.active.Close() // Everything in it is synced.
		j.active = nil
	}
}
