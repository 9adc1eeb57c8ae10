package vfs

import (
	"errors"
	"io"
	"os"
	"runtime"

	"github.com/gofrs/flock"
)

// OS is the operating system's file system.
type OS struct{}

func (OS) Open(path string, mode Mode) (File, error) {
	flags := [...]int{Read: os.O_RDONLY, Write: os.O_RDWR, Create: os.O_RDWR | os.O_CREATE}
	f, err := os.OpenFile(path, flags[mode], 0o640)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (OS) Size(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (OS) Rename(from, to string) error { return os.Rename(from, to) }
func (OS) Remove(path string) error     { return os.Remove(path) }
func (OS) MkdirAll(dir string) error    { return os.MkdirAll(dir, 0o750) }

func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, 0, len(entries))
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func (OS) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // directories cannot be synced there
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (OS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path)
	held, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !held {
		return nil, ErrLocked
	}
	return lock, nil
}

type osFile struct{ *os.File }
