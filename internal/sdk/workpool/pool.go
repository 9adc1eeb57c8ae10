// Package workpool runs one consumer group's handlers on named goroutines,
// times their calls, and lists the group's stacks.
package workpool

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"
)

const idleLifetime = time.Minute

// Pool is a set of workers that serve tasks in turn.
//
// Workers are woken in a chain: each one that finds more work waiting wakes
// one other. Quick tasks therefore cost a few wake-ups per burst rather than
// one each, and slow tasks still fan out to every worker.
type Pool struct {
	owner   Owner
	timeout time.Duration
	epoch   time.Time
	stop    chan struct{}
	done    chan struct{}

	mu          sync.Mutex
	least, most int
	workers     []*Worker // by number; nil where one has ended
	size        int       // workers that have not been told to end
	live        int       // goroutines
	idle        []*Worker // the most recently used last
	first, last *Task     // tasks with turns waiting
	waking      bool      // a worker is on its way to look for work
	watching    bool      // the watch runs, as it does while there are workers
	started     bool
	closed      bool
}

// Worker is one goroutine of a pool.
type Worker struct {
	pool      *Pool
	name      string
	number    int
	labels    context.Context
	wake      chan bool // false ends the worker
	idleSince time.Time
	call      atomic.Pointer[Call]
}

func (w *Worker) Name() string { return w.name }

// Task is work that runs once per turn. It holds only a count of turns, so
// queueing a message allocates nothing.
type Task struct {
	pool  *Pool
	run   func(*Worker)
	turns int
	next  *Task
}

// New returns a pool whose calls time out after timeout. It has no goroutine until Start.
func New(owner Owner, least, most int, timeout time.Duration) *Pool {
	return &Pool{
		owner: owner, least: least, most: most, timeout: timeout, epoch: time.Now(),
		stop: make(chan struct{}), done: make(chan struct{}),
	}
}

// Start starts the least number of workers. Others start when there is work for them.
func (p *Pool) Start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = true
	p.fit()
}

// Close makes workers end after their current turn and drops waiting turns.
// The channel closes once every goroutine has ended.
func (p *Pool) Close() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.closed = true
		close(p.stop)
		if p.live == 0 {
			close(p.done)
		}
		p.fit()
	}
	return p.done
}

// Resize changes the bounds. Surplus workers end after their current turn.
func (p *Pool) Resize(least, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.least, p.most = least, most
	p.fit()
}

// Bounds returns the least and the most workers.
func (p *Pool) Bounds() (least, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.least, p.most
}

// NewTask returns a task that calls run once per turn, on several workers at a time.
func (p *Pool) NewTask(run func(*Worker)) *Task { return &Task{pool: p, run: run} }

// Go calls run once on a worker, unless the pool closes first.
func (p *Pool) Go(run func(*Worker)) { p.NewTask(run).Add(1) }

// Add queues turns and never blocks.
func (t *Task) Add(turns int) {
	if turns <= 0 {
		return
	}
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.turns == 0 {
		p.enqueue(t)
	}
	t.turns += turns
	p.wakeOne()
}

func (p *Pool) enqueue(t *Task) {
	if p.last == nil {
		p.first = t
	} else {
		p.last.next = t
	}
	p.last = t
}

func (p *Pool) takeTurn() *Task {
	t := p.first
	if p.first, t.next = t.next, nil; p.first == nil {
		p.last = nil
	}
	if t.turns--; t.turns > 0 {
		p.enqueue(t)
	}
	return t
}

func (p *Pool) wakeOne() {
	if p.waking || p.first == nil || p.closed || !p.started {
		return
	}
	if n := len(p.idle); n > 0 {
		w := p.idle[n-1]
		p.idle = p.idle[:n-1]
		p.waking = true
		w.wake <- true
	} else if p.size < p.most {
		p.waking = true
		p.spawn()
	}
}

// fit starts or ends workers until their number is within bounds.
func (p *Pool) fit() {
	for len(p.idle) > 0 && (p.closed || p.size > p.most) {
		p.dismissOldest()
	}
	for p.started && !p.closed && p.size < p.least {
		p.spawn()
	}
	p.wakeOne()
}

func (p *Pool) dismissOldest() {
	w := p.idle[0]
	p.idle = p.idle[1:]
	p.remove(w)
	w.wake <- false
}

func (p *Pool) remove(w *Worker) {
	if p.workers[w.number] == w {
		p.workers[w.number] = nil
		p.size--
	}
}

func (p *Pool) spawn() {
	number := len(p.workers)
	if p.size < number {
		number = slices.Index(p.workers, nil)
	} else {
		p.workers = append(p.workers, nil)
	}
	name := p.owner.workerName(number + 1)
	w := &Worker{pool: p, name: name, number: number, labels: p.owner.labels(name), wake: make(chan bool, 1)}
	p.workers[number] = w
	p.size++
	p.live++
	go w.work()
	if !p.watching {
		p.watching = true
		p.live++ // the watch counts as one, so that done closes only after it
		go p.owner.Do("HandlerTimeoutService", p.watch)
	}
}

func (w *Worker) work() {
	pprof.SetGoroutineLabels(w.labels)
	p := w.pool
	defer p.ended(w) // deferred, because a task may call runtime.Goexit
	for task := p.next(w, true); task != nil; task = p.next(w, false) {
		task.run(w)
	}
}

// next waits for a turn. It returns nil when the worker should end.
func (p *Pool) next(w *Worker, woken bool) *Task {
	for {
		p.mu.Lock()
		if woken {
			p.waking = false
		}
		if p.closed || p.size > p.most {
			p.remove(w)
			p.mu.Unlock()
			return nil
		}
		if p.first != nil {
			task := p.takeTurn()
			p.wakeOne()
			p.mu.Unlock()
			return task
		}
		w.idleSince = time.Now()
		p.idle = append(p.idle, w)
		p.mu.Unlock()
		if woken = <-w.wake; !woken {
			return nil
		}
	}
}

// ended accounts for a goroutine's end; w is nil for the watch.
func (p *Pool) ended(w *Worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w != nil {
		p.remove(w)
	}
	p.fit()
	if p.live--; p.live == 0 && p.closed {
		close(p.done)
	}
}

// watch gives up on overdue calls and ends workers that have long been idle.
func (p *Pool) watch() {
	defer p.ended(nil)
	tick := time.NewTicker(min(max(p.timeout/4, 5*time.Millisecond), time.Second))
	defer tick.Stop()
	for watching := true; watching; {
		select {
		case <-p.stop:
			return
		case <-tick.C:
		}
		for _, w := range p.Workers() {
			if c := w.Call(); c != nil {
				c.abandonIfOverdue()
			}
		}
		p.mu.Lock()
		for len(p.idle) > 0 && p.size > p.least && time.Since(p.idle[0].idleSince) >= idleLifetime {
			p.dismissOldest()
		}
		watching = p.size > 0
		p.watching = watching
		p.mu.Unlock()
	}
}

// Workers returns the current workers in order of number.
func (p *Pool) Workers() []*Worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.workers), func(w *Worker) bool { return w == nil })
}

// now reads only the monotonic clock, which costs half of time.Now.
func (p *Pool) now() time.Duration { return time.Since(p.epoch) }

// Closing is closed by Close, after which a waiting task never runs.
func (p *Pool) Closing() <-chan struct{} { return p.stop }
