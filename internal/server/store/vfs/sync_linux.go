package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Sync uses fdatasync, which spares the journal the file's times.
func (f osFile) Sync() error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}
