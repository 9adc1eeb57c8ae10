package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Store is an open data directory. Its methods are safe for concurrent use.
//
// Locks are taken in the order upkeepMu, mu, repairMu, then those of the log,
// the indexes and the files.
type Store struct {
	core
	opts  Options
	keys  *keyIndex
	locks []io.Closer

	// committed is the commit point. Nothing past it is applied or read.
	committed atomic.Int64

	replica    *replication // nil on a lone broker
	incomplete atomic.Bool

	mu         sync.Mutex // the append lock
	pending    []*Batch   // appended and not yet committed, in log order
	maxPending int64
	// heads are the next queue offsets, counting pending entries.
	heads byQueue[int64]
	// claims are the guard keys of pending entries.
	claims map[string]bool
	// room is how much may be written before the next look at the free space.
	room     int64
	refusing bool
	closed   bool
	writeErr error // of the last write
	failure  error // refuses every append
	// stateBroken is set if an entry was applied in part.
	stateBroken                    bool
	writes, messages, messageBytes int64

	upkeepMu sync.Mutex
	// savedStart is where the log begins according to the checkpoint.
	savedStart    int64
	putOff        putOff
	checkpointed  atomic.Int64
	checkpointDue atomic.Bool
	checkpointErr atomic.Error // of the last attempt

	repairMu                sync.Mutex
	indexRepairs            atomic.Int64
	replayedBytes, cutBytes int64

	readers sync.Pool // of *reader

	flushWanted, upkeepWanted syncx.Signal
	stopping                  context.Context
	stop                      context.CancelFunc
	loops                     sync.WaitGroup
	closeOnce                 sync.Once
	closeErr                  error
}

// Open locks a data directory, creating it if need be, and recovers its state
// into the machines. It cuts a torn tail and rebuilds indexes, and returns a
// *DamageError if the log that it must read is damaged where it was durable.
func Open(opts Options) (*Store, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Store{
		core:         newCore(opts, vfs.Write),
		opts:         opts,
		maxPending:   MaxPendingBytes,
		claims:       map[string]bool{},
		flushWanted:  syncx.NewSignal(),
		upkeepWanted: syncx.NewSignal(),
	}
	if opts.Group != "" {
		s.replica = &replication{outbox: outbox{filled: syncx.NewSignal()}}
	}
	s.keys = newKeyIndex(&s.core)
	s.readers.New = func() any { return new(reader) }
	if err := syncx.GuardFallible(s.load); err != nil {
		if isDamage(err) {
			err = fmt.Errorf("%w; see rmq store verify", err)
		}
		return nil, errors.Join(fmt.Errorf("opening the store in %s: %w", opts.Dir, err), s.release())
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.loops.Go(opts.OnPanic.Wrap(s.flushLoop))
	s.loops.Go(opts.OnPanic.Wrap(s.upkeepLoop))
	s.loops.Go(opts.OnPanic.Wrap(s.keyLoop))
	return s, nil
}

func (s *Store) load() error {
	for _, dir := range union([]string{s.home}, s.opts.LogDirs...) {
		if err := s.files.MkdirAll(dir); err != nil {
			return err
		}
		lock, err := s.lock(dir)
		if err != nil {
			return err
		}
		s.locks = append(s.locks, lock)
	}
	if _, err := s.checkVersion(); err != nil {
		return err
	}
	known, err := s.knownLogDirs()
	if err != nil {
		return err
	}
	if err := s.undoTransfer(known); err != nil {
		return err
	}
	if err := s.recover(known); err != nil {
		return err
	}
	if err := s.claim(); err != nil {
		return err
	}
	inUse := union(known[:1], s.opts.LogDirs...)
	for _, g := range s.log.list() {
		inUse = union(inUse, filepath.Dir(g.path))
	}
	if slices.Equal(inUse, known) {
		return nil
	}
	return s.saveLogDirs(inUse)
}

func (c *core) lock(dir string) (io.Closer, error) {
	lock, err := c.files.Lock(filepath.Join(dir, lockName))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%w: stop the broker that holds %s, or choose another directory", ErrLocked, filepath.Join(dir, lockName))
	}
	return lock, err
}

// Close commits what is pending, takes a checkpoint and releases the directory.
// It is idempotent, and must not be called from a commit callback.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		s.halt()
		err := s.opts.OnPanic.Try(s.save)
		s.upkeepMu.Lock()
		defer s.upkeepMu.Unlock()
		s.closeErr = errors.Join(err, s.release())
	})
	return s.closeErr
}

func (s *Store) save() error {
	if s.replica != nil {
		s.Resign()
	}
	err := s.flush(true)

	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	changed := s.committed.Load() > s.checkpointed.Load() || s.checkpointDue.Load()
	if err == nil && changed && !s.opts.Ephemeral && s.Whole() {
		err = s.checkpoint(s.log.start(), false)
	}
	return err
}

// Abandon ends the store as the death of its process would, with no sync and no
// checkpoint. Pending batches get ErrOutcomeUnknown. Close then does nothing.
func (s *Store) Abandon() {
	s.closeOnce.Do(func() {
		s.halt()
		s.mu.Lock()
		abandoned := s.abandonPending(fmt.Errorf("%w: %w", ErrOutcomeUnknown, ErrClosed))
		s.mu.Unlock()
		for _, b := range abandoned {
			s.report(b)
		}
		s.upkeepMu.Lock()
		defer s.upkeepMu.Unlock()
		s.closeErr = s.release()
	})
}

// halt ends the background loops and refuses further appends.
func (s *Store) halt() {
	s.stop()
	s.loops.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

func (s *Store) release() (err error) {
	s.log.close()
	s.files.close()
	for _, lock := range slices.Backward(s.locks) {
		err = errors.Join(err, lock.Close())
	}
	return err
}
