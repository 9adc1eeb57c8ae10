package listener

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// transport moves a connection's bytes. Both methods are called under Conn.mu, and
// never after close: gnet would write to a descriptor that may belong to someone else by then.
type transport interface {
	// wake makes the transport collect the output soon.
	wake()
	// close makes it send what it can, close the socket and call Conn.finish.
	close()
}

// Conn is one client's connection. Its methods are safe for concurrent use.
type Conn struct {
	server        *Server
	remote, local netip.AddrPort
	ctx           context.Context
	cancel        context.CancelFunc
	// waiting says that the last batch stopped at a congestion. It belongs to the transport's reader.
	waiting bool

	serial  sync.Mutex
	session Session // nil before begin and after finish
	request Request

	// unsent counts the output from its encoding until the socket takes it. It changes under mu.
	unsent atomic.Int64

	mu               sync.Mutex
	transport        transport
	closed, finished bool
	out              output
	// collecting says that the transport will take the output without being woken.
	collecting            bool
	unhandled             int
	frames, input, output activity
	calls                 map[int32]chan<- *remoting.Command
	lastOpaque            int32
	afterCongestion       []func()
}

func newConn(s *Server, nc net.Conn) *Conn {
	c := &Conn{server: s, remote: AddrPort(nc.RemoteAddr()), local: AddrPort(nc.LocalAddr())}
	c.ctx, c.cancel = context.WithCancel(s.stopping)
	return c
}

// AddrPort converts a TCP address, with IPv4 in its short form.
func AddrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	ap := tcp.AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// LocalAddr returns the address that the client connected to.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// Done is closed once the connection is, or the server starts to stop.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Congested reports that the client is behind with reading. Its new requests wait
// meanwhile; whoever holds its earlier ones should answer them briefly or later.
func (c *Conn) Congested() bool { return c.unsent.Load() >= congestedBytes }

// AfterCongestion arranges one call of caughtUp, which must not block, for when the connection is no longer congested
// or has ended. If that is now, it returns false instead.
func (c *Conn) AfterCongestion(caughtUp func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished || !c.Congested() {
		return false
	}
	c.afterCongestion = append(c.afterCongestion, caughtUp)
	return true
}

// Close starts to close the connection. Session.Closed follows on another goroutine.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed && c.transport != nil {
		c.transport.close()
	}
	c.closed = true
}

// drop closes the connection of a client that broke a limit.
func (c *Conn) drop(cause error) {
	c.server.warn(c.remote.String(), "connection closed", cause)
	c.Close()
}

func (c *Conn) attach(t transport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.transport = t
	if c.closed {
		t.close()
	}
}

func (c *Conn) begin() {
	c.serial.Lock()
	defer c.serial.Unlock()
	defer c.recoverPanic(c.Close)
	c.session = c.server.open(c)
}

func (c *Conn) finish() {
	c.mu.Lock()
	c.closed, c.finished = true, true
	c.server.account(-c.unhandled - int(c.unsent.Load()))
	caughtUp := c.afterCongestion
	c.afterCongestion = nil
	c.mu.Unlock()
	c.cancel()
	callAll(caughtUp)
	defer c.server.forget(c)

	c.serial.Lock()
	defer c.serial.Unlock()
	if session := c.session; session != nil {
		c.session = nil
		defer c.recoverPanic(func() {})
		session.Closed()
	}
}

func (c *Conn) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.transport.wake()
	}
}

func (c *Conn) noteSent(n int) {
	c.mu.Lock()
	var caughtUp []func()
	if !c.finished {
		c.unsent.Sub(int64(n))
		c.server.account(-n)
		c.output.moved, c.frames.moved = true, true
		// Input that waited for this output has not been the client's delay.
		c.input.moved = true
	}
	if !c.Congested() {
		caughtUp, c.afterCongestion = c.afterCongestion, nil
	}
	c.mu.Unlock()
	callAll(caughtUp)
}

func callAll(calls []func()) {
	for _, call := range calls {
		call()
	}
}

func (c *Conn) noteInput(unhandled int, arrived bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.finished {
		c.server.account(unhandled - c.unhandled)
		c.unhandled = unhandled
		c.input.moved = c.input.moved || arrived
	}
}

// held returns the bytes that closing the connection would free.
func (c *Conn) held() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0
	}
	return c.unhandled + int(c.unsent.Load())
}
