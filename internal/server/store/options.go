package store

import (
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Limits of the store.
const (
	// MaxEntrySize bounds one entry, with its record and changes.
	MaxEntrySize = 256 << 20
	// MaxPendingBytes bounds what is appended but not yet committed.
	MaxPendingBytes = 256 << 20
)

// Options configure Open. Only Dir is required, and any size may differ from
// that of the last run.
type Options struct {
	// Dir holds the lock, the indexes and the saved state.
	Dir string
	// LogDirs take new segments in turn, passing over those that are nearly full.
	// The default is Dir/commitlog. Directories of earlier runs are still read.
	LogDirs []string
	// Machines must include every machine that the log mentions.
	Machines map[MachineID]Machine
	// OnArrival is called after messages become readable, once for each queue of
	// a commit, with the queue's new Max. Calls may be concurrent and out of
	// order. It must not block. Open does not call it.
	OnArrival func(queue QueueID, maxOffset int64)
	// OnSync is told how long each sync of the log took. It must not block.
	OnSync func(time.Duration)

	// OnPanic is told of a panic under the append lock, as in a machine, or in the background.
	// Batches may then never be reported, and the owner must Abandon the store. It must not block.
	OnPanic syncx.PanicHandler

	// Group makes the store a replica in the named group, which then commits its
	// entries, whatever SyncFlush says. See Follow.
	Group string
	// SyncFlush commits an entry once it is on disk. By default it commits once
	// the operating system has it, which survives a crash of the process.
	SyncFlush bool
	// SyncTimeout is how long a sync may take before it is logged and, under
	// SyncFlush, appends get ErrBusy. Default 5 s.
	SyncTimeout time.Duration
	// FlushInterval is the time between background syncs. Default 500 ms.
	FlushInterval time.Duration
	// Ephemeral skips every sync and the checkpoint at Close, for a directory
	// that is about to be deleted.
	Ephemeral bool

	// SegmentSize is the size at which a log file ends. Default 1 GiB.
	SegmentSize int64
	// IndexFileSize is the size at which a queue's index file ends. Default 6 MB.
	IndexFileSize int64
	// CheckpointBytes is how much log starts a checkpoint, and so about how much
	// a restart replays. Default 128 MiB.
	CheckpointBytes int64
	// MaxOpenFiles bounds the segments and index files that are open, apart from a few that are being written. Default 256.
	MaxOpenFiles int

	// Retention limits the log. By default everything is kept.
	Retention Retention
	// MinFreeBytes is the free space below which messages are refused. The
	// default is 256 MiB or a twentieth of the disk, whichever is less.
	MinFreeBytes int64

	// FS is the file layer. Default vfs.OS.
	FS vfs.FS
	// Now gives store times and the age of segments. Default time.Now.
	Now func() time.Time
	// Logger gets reports of recovery and of background failures. Default none.
	Logger logrus.FieldLogger
}

// Retention says when the oldest segments go. Zero means no limit.
type Retention struct {
	MaxAge time.Duration
	// MaxBytes may be passed by up to four times the size of the pinned messages.
	MaxBytes int64
}

func (o Options) withDefaults() (Options, error) {
	if o.Dir == "" {
		return o, errors.New("the store needs a directory")
	}
	if min(o.SegmentSize, o.IndexFileSize, o.CheckpointBytes, o.MinFreeBytes, o.Retention.MaxBytes,
		int64(o.Retention.MaxAge), int64(o.FlushInterval), int64(o.SyncTimeout), int64(o.MaxOpenFiles)) < 0 {
		return o, errors.New("the store's sizes and durations cannot be negative")
	}
	if _, taken := o.Machines[machineStore]; taken {
		return o, errors.New("machine id 0 is the store's own")
	}
	if len(o.LogDirs) == 0 {
		o.LogDirs = []string{filepath.Join(o.Dir, logDirName)}
	}
	o.FlushInterval = cmp.Or(o.FlushInterval, 500*time.Millisecond)
	o.SyncTimeout = cmp.Or(o.SyncTimeout, 5*time.Second)
	o.SegmentSize = cmp.Or(o.SegmentSize, 1<<30)
	o.IndexFileSize = cmp.Or(o.IndexFileSize, 6_000_000)
	o.CheckpointBytes = cmp.Or(o.CheckpointBytes, 128<<20)
	o.MaxOpenFiles = cmp.Or(o.MaxOpenFiles, 256)
	if o.FS == nil {
		o.FS = vfs.OS{}
	}
	if o.Ephemeral {
		o.FS = vfs.WithoutSync(o.FS)
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Logger == nil {
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		o.Logger = silent
	}
	err := o.absolute()
	return o, err
}
