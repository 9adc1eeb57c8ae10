package listener

import (
	"fmt"

	"golang.org/x/sync/semaphore"
)

// Sockets is the file descriptors that the servers of one process may use for connections, so that their stores keep
// the rest. Nil stands for no limit.
type Sockets struct {
	free *semaphore.Weighted
	size int
}

// NewSockets has room for n.
func NewSockets(n int) *Sockets { return &Sockets{semaphore.NewWeighted(int64(n)), n} }

// Take takes n, to be given back with Release, or says why not.
func (s *Sockets) Take(n int) error {
	if s != nil && !s.free.TryAcquire(int64(n)) {
		return fmt.Errorf("the limit on open files leaves room for %d connections: raise it with ulimit -n", s.size)
	}
	return nil
}

// Release gives back n.
func (s *Sockets) Release(n int) {
	if s != nil {
		s.free.Release(int64(n))
	}
}
