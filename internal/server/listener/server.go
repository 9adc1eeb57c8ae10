// Package listener is the network side of the NameServer and the broker.
//
// Connections are accepted with package net and told apart by their first
// byte. Plain ones join a gnet event loop; TLS ones, which gnet cannot serve,
// get a reading and a writing goroutine. Both kinds feed the same Conn, which
// cuts frames, calls its Session and gathers the replies into one write.
//
// Lock order: Conn.serial, then Conn.mu. Server.mu is taken alone.
package listener

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"
	"golang.org/x/time/rate"

	"github.com/rocketmqgo/rocketmq-go/internal/bubble"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Session serves one connection. Its methods are never called concurrently,
// but those of different connections are. They run on an event loop that other
// connections share, so anything that can wait long belongs in Request.Go.
type Session interface {
	// Handle serves one request. It is borrowed: req and its fields until
	// Handle returns, the bytes of its body until EndBatch returns.
	Handle(req *Request)
	// EndBatch follows the last request of one read. The replies made up to
	// its return leave in one write.
	EndBatch()
	// Closed is the last call.
	Closed()
}

// Server serves the connections of one listener.
type Server struct {
	cfg      Config
	listener net.Listener
	open     func(*Conn) Session
	loops    *eventLoops

	stopping context.Context
	stop     context.CancelFunc
	closing  sync.Once
	// arrivals may still enroll a connection, so they end before the loops do.
	arrivals, workers, others sync.WaitGroup

	workerBytes atomic.Int64
	busyWorkers atomic.Int64
	buffered    atomic.Int64
	overBudget  syncx.Signal
	buffers     bufferPool
	warnings    *rate.Limiter

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// Listen opens a TCP port, with an error that an operator can act on.
func Listen(addr string) (net.Listener, error) {
	if bubble.Inside() {
		return nil, fmt.Errorf("cannot listen on %s: %w", addr, bubble.ErrSocket)
	}
	ln, err := net.Listen("tcp", addr)
	if err == nil {
		return ln, nil
	}
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return nil, fmt.Errorf("cannot listen on %s: %w", addr, cause)
}

// Start serves ln until Close, calling open for each new connection. It owns
// ln from here on, even if it fails.
func Start(ln net.Listener, open func(*Conn) Session, cfg Config) (*Server, error) {
	s := &Server{
		cfg:        cfg.withDefaults(),
		listener:   ln,
		open:       open,
		overBudget: syncx.NewSignal(),
		warnings:   rate.NewLimiter(1, 20),
		conns:      make(map[*Conn]struct{}),
	}
	// On Windows gnet is itself a goroutine per connection, and hides its backlog. In a bubble its loops would stop the clock.
	if runtime.GOOS != "windows" && !bubble.Inside() {
		var err error
		if s.loops, err = startEventLoops(s.cfg.Log); err != nil {
			ln.Close()
			return nil, fmt.Errorf("start the event loop: %w", err)
		}
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.arrivals.Go(func() { s.accept(ln) })
	s.others.Go(s.enforceLimits)
	return s, nil
}

// AlsoServe serves another listener in the same way, and owns it from here on.
func (s *Server) AlsoServe(ln net.Listener) {
	context.AfterFunc(s.stopping, func() { ln.Close() })
	s.spawn(&s.arrivals, func() { s.accept(ln) })
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Conns returns the open connections.
func (s *Server) Conns() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// Close stops taking connections and requests, cancels and awaits the work in
// Request.Go, sends the replies that the sockets will take, and closes them.
// No Session is called after it returns. It must not be called from a Session.
func (s *Server) Close() {
	s.closing.Do(func() {
		s.mu.Lock()
		s.stop()
		s.mu.Unlock()
		s.listener.Close()
		s.arrivals.Wait()
		s.workers.Wait()
		for _, c := range s.Conns() {
			c.Close()
		}
		if s.loops != nil {
			s.loops.stop()
		}
		s.others.Wait()
	})
}

// spawn runs f under group, unless the server is stopping.
func (s *Server) spawn(group *sync.WaitGroup, f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return false
	}
	group.Go(f)
	return true
}

func (s *Server) accept(ln net.Listener) {
	const retryPause = 50 * time.Millisecond
	for {
		nc, err := ln.Accept()
		if err == nil {
			s.admit(nc)
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Running out of descriptors passes once some connections close.
		s.warn(ln.Addr().String(), "cannot accept a connection", err)
		if syncx.Sleep(s.stopping, retryPause) != nil {
			return
		}
	}
}

func (s *Server) admit(nc net.Conn) {
	c := newConn(s, nc)
	if err := s.remember(c); err != nil {
		s.warn(c.remote.String(), "connection refused", err)
		nc.Close()
		c.cancel()
		return
	}
	s.arrivals.Go(func() {
		err := errors.New("internal error")
		syncx.PanicHandler(s.cfg.ReportPanic).Run(func() { err = s.chooseTransport(c, nc) })
		if err != nil {
			nc.Close()
			if !errors.Is(err, errNeverSpoke) && s.stopping.Err() == nil {
				s.warn(c.remote.String(), "connection refused", err)
			}
			c.finish()
		}
	})
}

// remember counts a connection against the limits, until forget.
func (s *Server) remember(c *Conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= s.cfg.MaxConnections {
		return fmt.Errorf("the limit of %d connections is reached", s.cfg.MaxConnections)
	}
	err := s.cfg.Sockets.Take(1)
	if err == nil {
		s.conns[c] = struct{}{}
	}
	return err
}

func (s *Server) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, counted := s.conns[c]; counted {
		delete(s.conns, c)
		s.cfg.Sockets.Release(1)
	}
}

// warn logs what a peer did wrong, at a rate that no peer can turn into a flood.
func (s *Server) warn(peer, what string, cause error) {
	if s.warnings.Allow() {
		s.cfg.Log.WithFields(logrus.Fields{"peer": peer, logrus.ErrorKey: cause}).Warn(what)
	}
}
