package vfs

import (
	"errors"
	"io/fs"
)

// manyFiles is the number from which one sync of a whole disk is taken to cost less than one of each file.
const manyFiles = 256

// diskSyncer is an FS that can sync everything on the disk of a directory.
type diskSyncer interface{ syncDisk(dir string) error }

// SyncFiles makes files of one directory durable, with their names. It passes over those that are gone.
func SyncFiles(fsys FS, dir string, paths []string) error {
	if disk, ok := fsys.(diskSyncer); ok && len(paths) >= manyFiles {
		if err := disk.syncDisk(dir); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	for _, path := range paths {
		f, err := fsys.Open(path, Write)
		if err == nil {
			err = errors.Join(f.Sync(), f.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fsys.SyncDir(dir)
}
