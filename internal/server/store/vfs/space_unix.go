//go:build linux || darwin || freebsd

package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

func (OS) Space(dir string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Space{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return Space{Free: int64(stat.Bavail) * block, Reserved: (int64(stat.Bfree) - int64(stat.Bavail)) * block, Total: int64(stat.Blocks) * block}, nil
}
