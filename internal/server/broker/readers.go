package broker

import (
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// maxReaders bounds the reads from the store at one time, and so the reply buffers in use.
	maxReaders = 32
	// maxQueuedReads bounds the new requests that wait for a reader.
	maxQueuedReads = 100_000
)

// readers runs the work that may wait for the disk, which an event loop must not. It queues rather than refuses,
// because one consumer opens a pull on each of its queues at once. An idle pool has no goroutines.
// The bulky reads of a client that is behind with reading are set aside until it catches up.
type readers struct {
	mu      sync.Mutex
	queue   []queuedRead
	aside   map[*listener.Conn][]queuedRead
	waiting int // in queue and aside
	running int
	closed  bool
	done    sync.WaitGroup
	slowest stats.Longest
}

type queuedRead struct {
	to   listener.Responder
	task func() // nil stands for the first read that is set aside for to's connection
	// bulky is set if the reply carries messages.
	bulky bool
	since time.Time
}

// run never blocks. It drops the read once the pool is closed.
func (r *readers) run(read queuedRead) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.waiting++
	read.since = time.Now()
	r.enqueue(read)
}

// enqueue needs mu.
func (r *readers) enqueue(read queuedRead) {
	r.queue = append(r.queue, read)
	if r.running < maxReaders {
		r.running++
		r.done.Go(r.work)
	}
}

func (r *readers) work() {
	for read := r.next(); read.task != nil; read = r.next() {
		began := time.Now()
		read.to.Guard(read.task)
		r.slowest.Observe(time.Since(began))
	}
}

func (r *readers) next() queuedRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.queue) > 0 {
		read := r.queue[0]
		r.queue[0], r.queue = queuedRead{}, r.queue[1:]
		conn := read.to.Conn()
		switch {
		case read.task == nil && r.deferUntilCaughtUp(read.to):
			continue
		case read.task == nil:
			read = r.takeAside(conn)
		case read.bulky && (r.aside[conn] != nil || r.deferUntilCaughtUp(read.to)):
			r.setAside(read)
			continue
		}
		r.waiting--
		return read
	}
	r.running--
	return queuedRead{}
}

// deferUntilCaughtUp reports whether the client is behind. If so, its reads get their next turn once it has caught up.
func (r *readers) deferUntilCaughtUp(to listener.Responder) bool {
	return to.Conn().Congested() && to.Conn().AfterCongestion(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.closed {
			r.enqueue(queuedRead{to: to, since: time.Now()})
		}
	})
}

// setAside and takeAside need mu.
func (r *readers) setAside(read queuedRead) {
	if r.aside == nil {
		r.aside = make(map[*listener.Conn][]queuedRead)
	}
	r.aside[read.to.Conn()] = append(r.aside[read.to.Conn()], read)
}

// takeAside takes one read at a time, since the next may find the client behind again.
func (r *readers) takeAside(conn *listener.Conn) queuedRead {
	reads := r.aside[conn]
	first := reads[0]
	if reads[0] = (queuedRead{}); len(reads) == 1 {
		delete(r.aside, conn)
	} else {
		r.aside[conn] = reads[1:]
		r.enqueue(queuedRead{to: first.to, since: time.Now()})
	}
	return first
}

func (r *readers) queued() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.waiting
}

func (r *readers) longestWait(now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		return 0
	}
	return max(now.Sub(r.queue[0].since), 0)
}

// close drops the queued tasks and waits for the running ones.
func (r *readers) close() {
	r.mu.Lock()
	r.closed, r.queue, r.aside, r.waiting = true, nil, nil, 0
	r.mu.Unlock()
	r.done.Wait()
}

// admit takes on a new request's work, unless too much is waiting already.
func (r *readers) admit(read queuedRead) error {
	if r.queued() >= maxQueuedReads {
		return refuse(protocol.SystemBusy, "%d reads are waiting for the disk or for their clients: try again", maxQueuedReads)
	}
	r.run(read)
	return nil
}
