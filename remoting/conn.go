package remoting

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	"go.uber.org/atomic"
)

// Conn carries any number of calls at once over one socket. It is safe for concurrent use.
//
// Requests are written in the order in which they were accepted. Each is encoded before its call returns or waits,
// so the caller may reuse the Command and its body afterwards. Callers wait while 4 MiB are queued unwritten.
type Conn struct {
	addr   string
	socket net.Conn
	config Config
	opened time.Time

	ctx    context.Context // ends with the connection; its cause is the connection's error
	cancel context.CancelCauseFunc
	loops  sync.WaitGroup
	// stopped is closed once the goroutines of the connection and its handlers have returned.
	stopped chan struct{}

	in   *bufio.Reader // belongs to the read loop, except while that pauses
	turn readTurn

	heard    atomic.Bool // bytes arrived since the silence watch last looked
	handlers atomic.Int32
	wake     chan struct{} // tells the writer that out is not empty
	// idleCalls is not global, because a channel must not leave the synctest bubble that made it.
	idleCalls sync.Pool

	mu          sync.Mutex
	err         error
	out         []byte        // frames that the writer has not taken
	queued      int           // how many those are
	crowded     bool          // the last write held several
	direct      *directWriter // nil if only the writer can use the socket
	taken       int64         // counts the bytes that have left out, for the writer or the socket
	written     int64         // counts those that the socket has accepted
	progress    chan struct{} // if anyone waits: closed when taken or written moves
	smallWrites int64         // in a row
	pending     pendingCalls
	expiry      *time.Timer // one timer for every pending call
	expiryAt    instant
}

func newConn(socket net.Conn, addr string, config Config) *Conn {
	c := &Conn{
		addr:     addr,
		socket:   socket,
		config:   config,
		opened:   time.Now(),
		direct:   newDirectWriter(socket),
		stopped:  make(chan struct{}),
		wake:     make(chan struct{}, 1),
		expiryAt: never,
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.in = bufio.NewReaderSize(listener{c, newDirectReader(socket)}, readBufferSize)
	c.turn.recall = make(chan struct{}, 1)
	c.expiry = time.NewTimer(time.Hour)
	c.expiry.Stop()
	if config.OnConnect != nil {
		config.OnConnect(c)
	}
	c.loops.Go(c.readLoop)
	c.loops.Go(c.writeLoop)
	c.loops.Go(c.expiryLoop)
	if config.Probe != nil {
		c.loops.Go(c.watchSilence)
	}
	go func() {
		c.loops.Wait()
		if config.OnClose != nil {
			config.OnClose(c, c.Err())
		}
		close(c.stopped)
	}()
	return c
}

// Addr returns the address that was dialed.
func (c *Conn) Addr() string { return c.addr }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// Err returns nil while the connection is open, and then an error that matches ErrClosed and gives the cause.
func (c *Conn) Err() error {
	if c.ctx.Err() == nil {
		return nil
	}
	return context.Cause(c.ctx)
}

// Close fails the calls in flight and waits for the connection's goroutines, so a handler or callback must not call it.
// One-way requests not yet written are dropped: see Flush.
func (c *Conn) Close() error {
	c.fail(nil)
	<-c.stopped
	return nil
}

// fail ends the connection without waiting. The read loop then completes the pending calls.
func (c *Conn) fail(cause error) {
	err := fmt.Errorf("%s: %w", c.addr, ErrClosed)
	if cause != nil {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	c.mu.Lock()
	first := c.err == nil
	if first {
		c.err = err
		c.cancel(err)
		c.turn.endPause()
	}
	c.mu.Unlock()
	if !first {
		return
	}
	socket := c.socket
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn() // a TLS farewell could block on a dead peer
	}
	_ = socket.Close()
}
