package vfs

import (
	"os"

	"golang.org/x/sys/windows"
)

func (OS) Space(dir string) (Space, error) {
	var free, total uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	if err != nil {
		return Space{}, &os.PathError{Op: "free space", Path: dir, Err: err}
	}
	return Space{Free: int64(free), Total: int64(total)}, nil
}
