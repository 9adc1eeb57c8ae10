package store

import (
	"errors"
	"fmt"
)

// Errors of the store. Test for them with errors.Is.
var (
	ErrClosed = errors.New("the store is closed")
	ErrLocked = errors.New("the data directory is in use by another process")
	// ErrNotFound means that no message is, or is still, at the place asked for.
	ErrNotFound = errors.New("no such message")
	// ErrDiskFull refuses entries with a message. Others are still taken.
	ErrDiskFull = errors.New("the disk is nearly full")
	// ErrBusy means that MaxPendingBytes are already waiting for the disk, or that
	// a sync has outlasted SyncTimeout.
	ErrBusy = errors.New("too many writes are waiting for the disk")
	// ErrWriteFailed means that the entry was not stored because of a failure,
	// which the error names. Reads go on.
	ErrWriteFailed = errors.New("the store cannot write")
	// ErrOutcomeUnknown means that the entry is not applied now but may be after
	// a restart.
	ErrOutcomeUnknown = errors.New("the write may or may not have been stored")
	// ErrConflict is explained at Guard.
	ErrConflict = errors.New("another write to the same state came first")
	// ErrInvalidEntry refuses a malformed record, an unregistered machine, or an
	// entry over MaxEntrySize.
	ErrInvalidEntry = errors.New("invalid log entry")
	// ErrNotLeader refuses appends to a replica that does not lead.
	ErrNotLeader = errors.New("this broker is not the master of its group")
	// ErrLeading refuses a leader entries and state from another replica.
	ErrLeading = errors.New("this replica leads")
	// ErrIncomplete is explained at Store.Whole.
	ErrIncomplete = errors.New("this replica is still copying another's store")
	// ErrNewerFormat refuses files that a later version wrote.
	ErrNewerFormat = errors.New("the store was written by a newer version")
)

// DamageError reports stored bytes that are not what was written.
type DamageError struct {
	File string
	// Position counts bytes from the start of File.
	Position int64
	Reason   string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.File, e.Position, e.Reason)
}

func isDamage(err error) bool {
	var damage *DamageError
	return errors.As(err, &damage)
}
