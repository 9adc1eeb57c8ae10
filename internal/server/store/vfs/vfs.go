// Package vfs is the file layer under the store, which tests replace with one that fails.
package vfs

import (
	"errors"
	"io"
)

// ErrLocked is Lock's answer when someone else holds the lock.
var ErrLocked = errors.New("locked")

// Mode says how a file is opened.
type Mode int

// The modes of FS.Open.
const (
	Read   Mode = iota // an existing file, for reading
	Write              // an existing file, for reading and writing
	Create             // as Write, but a missing file is created
)

// FS is a file system. Missing files give errors that match fs.ErrNotExist.
// Creating, renaming and removing are durable only after SyncDir.
type FS interface {
	Open(path string, mode Mode) (File, error)
	Size(path string) (int64, error)
	Rename(from, to string) error
	Remove(path string) error
	MkdirAll(dir string) error
	// List returns the sorted names of the files in dir.
	List(dir string) ([]string, error)
	SyncDir(dir string) error
	// Lock takes an exclusive lock that ends with Close or with the process.
	Lock(path string) (io.Closer, error)
	Space(dir string) (Space, error)
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// Space is the size of a disk and how much of it this process may still use.
// Reserved is the part of Total that is neither used nor free for this user.
type Space struct{ Free, Reserved, Total int64 }

// WithoutSync returns fsys with every sync turned into nothing.
func WithoutSync(fsys FS) FS { return unsyncedFS{fsys} }

type unsyncedFS struct{ FS }

func (unsyncedFS) SyncDir(string) error { return nil }

func (unsyncedFS) syncDisk(string) error { return nil }

func (u unsyncedFS) Open(path string, mode Mode) (File, error) {
	f, err := u.FS.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

type unsyncedFile struct{ File }

func (unsyncedFile) Sync() error { return nil }
