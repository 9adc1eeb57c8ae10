package offsetfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

const (
	maxSize   = 16 << 20
	lockRetry = 5 * time.Millisecond
)

var errTooLarge = fmt.Errorf("an offset file holds at most %d MiB", maxSize>>20)

// Read returns the offsets at path. A file that does not exist holds none.
func Read(path string) (Offsets, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Offsets{}, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxSize {
		return nil, errTooLarge
	}
	return decode(data)
}

// Update merges changes into the file at path, atomically and durably.
func Update(ctx context.Context, path string, changes Offsets) error {
	if path == "" {
		return errors.New("the path is empty")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return fmt.Errorf("lock the file: %w", err)
	}
	defer lock.Close()

	offsets, err := Read(path)
	if err != nil {
		return err
	}
	maps.Copy(offsets, changes)
	data, err := encode(offsets)
	if err != nil {
		return err
	}
	if len(data) > maxSize {
		return errTooLarge
	}
	return replace(path, data)
}

// replace needs the lock. That lets it use one temporary name, so crashes leave no litter.
func replace(path string, data []byte) error {
	temporary := path + ".tmp"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // Directories cannot be synced there.
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
