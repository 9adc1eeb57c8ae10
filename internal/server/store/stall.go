package store

import (
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"
)

// stallWatch notices a sync that takes too long. Syncs run one at a time.
type stallWatch struct {
	timeout time.Duration
	logger  logrus.FieldLogger
	stalled atomic.Bool
}

// begin watches one sync until end is called.
func (w *stallWatch) begin() (end func()) {
	reported := make(chan struct{})
	timer := time.AfterFunc(w.timeout, func() {
		defer close(reported)
		w.stalled.Store(true)
		w.logger.Errorf("the disk has not finished a sync in %v", w.timeout)
	})
	return func() {
		if !timer.Stop() {
			<-reported
			w.stalled.Store(false)
			w.logger.Warn("the stalled sync has ended")
		}
	}
}

// stallRefusal is why entries would wait without end for their commit, or nil.
func (s *Store) stallRefusal() error {
	if !s.opts.SyncFlush || s.replica != nil || !s.log.watch.stalled.Load() {
		return nil
	}
	return fmt.Errorf("%w: it has not finished a sync in %v", ErrBusy, s.opts.SyncTimeout)
}
