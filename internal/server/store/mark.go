package store

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

// The mark is an offset (8) and its CRC-32C (4): the log was durable up to it.
// Recovery needs it to tell a torn tail from damage. An old mark is still
// true, so it is written without a sync and a failure is harmless.
const markSize = 12

func (l *commitLog) writeMark(offset int64) {
	if l.mark == nil {
		mark, err := l.files.Open(filepath.Join(l.home, syncedName), vfs.Create)
		if err != nil {
			return
		}
		l.mark = mark
	}
	_, _ = l.mark.WriteAt(encodeMark(offset), 0)
}

func encodeMark(offset int64) []byte {
	data := make([]byte, markSize)
	putInt64(data, offset)
	putUint32(data[8:], checksum(0, data[:8]))
	return data
}

func (l *commitLog) saveMark() error {
	return l.files.writeAt(filepath.Join(l.home, syncedName), encodeMark(l.synced.Load()), 0, true)
}

func (l *commitLog) createMark() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.saveMark(); err != nil {
		return err
	}
	err := l.files.SyncDir(l.home)
	l.marked = err == nil
	return err
}

// readMark returns -1 if there is no intact mark.
func (l *commitLog) readMark() (int64, error) {
	data, err := l.files.readAll(filepath.Join(l.home, syncedName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if len(data) != markSize || readUint32(data[8:]) != checksum(0, data[:8]) {
		return -1, nil
	}
	return readInt64(data), nil
}
