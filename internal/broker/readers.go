package broker

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/server"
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
	log logrus.FieldLogger

	mu      sync.Mutex
	queue   []queuedRead
	aside   map[*server.Conn][]queuedRead
	waiting int // in queue and aside
	running int
	closed  bool
	done    sync.WaitGroup
}

type queuedRead struct {
	to   server.Responder
	task func()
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
func (r *readers) enqueue(reads ...queuedRead) {
	r.queue = append(r.queue, reads...)
	for range min(len(reads), maxReaders-r.running) {
		r.running++
		r.done.Go(r.work)
	}
}

func (r *readers) work() {
	for read := r.next(); read.task != nil; read = r.next() {
		r.contain(read)
	}
}

// contain keeps one request's panic from ending the process, as the server does on its own goroutines.
func (r *readers) contain(read queuedRead) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.WithFields(logrus.Fields{"panic": fmt.Sprint(cause), "stack": string(debug.Stack())}).Error("a read panicked")
			read.to.FailInternally()
		}
	}()
	read.task()
}

func (r *readers) next() queuedRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.queue) > 0 {
		read := r.queue[0]
		r.queue[0], r.queue = queuedRead{}, r.queue[1:]
		if !read.bulky || !r.setAside(read) {
			r.waiting--
			return read
		}
	}
	r.running--
	return queuedRead{}
}

// setAside reports whether the read must wait for its client. It needs mu.
func (r *readers) setAside(read queuedRead) bool {
	conn := read.to.Conn()
	if r.aside[conn] == nil && !(conn.Congested() && conn.AfterRelief(func() { r.takeUp(conn) })) {
		return false
	}
	if r.aside == nil {
		r.aside = make(map[*server.Conn][]queuedRead)
	}
	r.aside[conn] = append(r.aside[conn], read)
	return true
}

func (r *readers) takeUp(conn *server.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.enqueue(r.aside[conn]...)
	delete(r.aside, conn)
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

// read takes on a new request's work, unless too much is waiting already.
func (b *Broker) read(read queuedRead) error {
	if b.readers.queued() >= maxQueuedReads {
		return refuse(protocol.SystemBusy, "%d reads are waiting for the disk or for their clients: try again", maxQueuedReads)
	}
	b.readers.run(read)
	return nil
}
