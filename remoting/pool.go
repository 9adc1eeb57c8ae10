package remoting

import (
	"context"
	"fmt"
	"runtime/pprof"
	"sync"
	"time"
)

// Pool keeps one connection per address, opened on first use and again after it fails.
// One address that is slow or down never delays another. It is safe for concurrent use.
type Pool struct {
	config  Config
	owners  sync.WaitGroup
	closing chan struct{}

	mu     sync.RWMutex
	slots  map[string]*slot
	closed bool
}

// slot is one attempt to connect and, if that succeeds, the life of the connection.
type slot struct {
	drop    context.CancelFunc
	retired chan struct{} // closed by Retire
	dialed  chan struct{} // closed once conn or err is set
	conn    *Conn
	err     error
}

// NewPool returns an empty pool. It does no I/O.
func NewPool(config Config) *Pool {
	return &Pool{config: config, closing: make(chan struct{}), slots: make(map[string]*slot)}
}

// Get returns the open connection to addr, dialing if there is none. Concurrent callers share one dial, which goes on
// if they give up. Its errors match ErrNotSent.
func (p *Pool) Get(ctx context.Context, addr string) (*Conn, error) {
	if conn := p.Connected(addr); conn != nil {
		return conn, nil
	}
	s := p.slotFor(addr)
	if s == nil {
		return nil, notSent(fmt.Errorf("%s: %w", addr, ErrClosed))
	}
	select {
	case <-s.dialed:
		return s.conn, s.err
	case <-ctx.Done():
		return nil, notSent(fmt.Errorf("connect to %s: %w", addr, ctx.Err()))
	}
}

// Connected returns the open connection to addr, or nil. It never dials or waits.
func (p *Pool) Connected(addr string) *Conn {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if s := p.slots[addr]; s != nil && s.conn != nil && s.conn.Err() == nil {
		return s.conn
	}
	return nil
}

func (p *Pool) slotFor(addr string) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	if s := p.slots[addr]; s != nil && (s.conn == nil || s.conn.Err() == nil) {
		return s
	}
	ctx, drop := context.WithCancel(context.Background())
	s := &slot{drop: drop, retired: make(chan struct{}), dialed: make(chan struct{})}
	p.slots[addr] = s
	p.owners.Go(func() { p.own(ctx, addr, s) })
	return s
}

// own dials, and stays until the connection has ended or the slot is dropped.
func (p *Pool) own(ctx context.Context, addr string, s *slot) {
	defer s.drop()
	// The connection is shared, so its goroutines must not inherit the profile labels of the first caller.
	pprof.SetGoroutineLabels(ctx)
	conn, err := Dial(ctx, addr, p.config)
	if err != nil {
		if ctx.Err() != nil {
			// The callers' own contexts have not ended, so they must not see context.Canceled.
			err = notSent(fmt.Errorf("%s: %w", addr, ErrClosed))
		}
		p.forget(addr, s)
	}
	p.mu.Lock()
	s.conn, s.err = conn, err
	p.mu.Unlock()
	close(s.dialed)
	if err != nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-conn.ctx.Done():
	case <-s.retired:
		p.awaitIdle(conn)
	}
	_ = conn.Close()
	p.forget(addr, s)
}

// awaitIdle looks only after a pause, which a caller that has just got the connection needs to begin its call.
func (p *Pool) awaitIdle(conn *Conn) {
	for busy := true; busy; {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-conn.ctx.Done():
			return
		case <-p.closing:
			return
		}
		conn.mu.Lock()
		busy = conn.pending.count > 0
		conn.mu.Unlock()
	}
}

// Retire has later calls use a new connection, and closes conn once its calls have ended. It does not wait.
func (p *Pool) Retire(conn *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.slots[conn.addr]; s != nil && s.conn == conn {
		delete(p.slots, conn.addr)
		close(s.retired)
	}
}

func (p *Pool) forget(addr string, s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slots[addr] == s {
		delete(p.slots, addr)
	}
}

// Drop ends the connection or dial to addr, failing its calls. It does not wait, so callbacks may use it.
func (p *Pool) Drop(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.slots[addr]; s != nil {
		delete(p.slots, addr)
		s.drop()
	}
}

// Close ends every connection and waits for their goroutines. Later calls of Get fail with ErrClosed.
func (p *Pool) Close() error {
	p.mu.Lock()
	if !p.closed {
		close(p.closing)
	}
	p.closed = true
	for _, s := range p.slots {
		s.drop()
	}
	clear(p.slots)
	p.mu.Unlock()
	p.owners.Wait()
	return nil
}
