package listener

import (
	"net"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"
	"github.com/sirupsen/logrus"
)

// eventLoops serves plain connections. It is a gnet.Client because gnet.Run
// takes half a second to stop, and cannot hand a TLS connection to anyone else.
type eventLoops struct {
	gnet.BuiltinEventEngine
	client *gnet.Client
	// enrolling takes connections one at a time, since each has two descriptors meanwhile.
	enrolling sync.Mutex
}

// starting makes servers start one at a time, so that each restores the program's gnet logger and not another's wrapper.
var starting sync.Mutex

// startEventLoops leaves gnet's global logger as it found it, since that belongs to the program.
func startEventLoops(log logrus.FieldLogger) (*eventLoops, error) {
	starting.Lock()
	defer starting.Unlock()
	// Start announces itself to the global logger, which by default prints to standard output.
	global, flush := logging.GetDefaultLogger(), logging.GetDefaultFlusher()
	logging.SetDefaultLoggerAndFlusher(withoutStartNotice{global}, flush)
	defer logging.SetDefaultLoggerAndFlusher(global, flush)

	l := new(eventLoops)
	var options *gnet.Options
	var err error
	l.client, err = gnet.NewClient(l,
		gnet.WithNumEventLoop(min(max(runtime.GOMAXPROCS(0)/2, 1), 4)),
		gnet.WithReadBufferCap(readSize),
		func(o *gnet.Options) { options = o })
	if err != nil {
		return nil, err
	}
	options.Logger = gnetLogger{log} // gnet.WithLogger would make it the global one too
	return l, l.client.Start()
}

func (l *eventLoops) stop() {
	_ = l.client.Stop() // a loop that failed has logged why
}

func (l *eventLoops) enroll(c *Conn, nc net.Conn, first []byte) error {
	l.enrolling.Lock()
	defer l.enrolling.Unlock()
	t := &loopTransport{conn: c, unhandled: first}
	if _, err := l.client.EnrollContext(nc, t); err != nil {
		return err
	}
	if t.socket == nil {
		return net.ErrClosed // gnet does not report that the poller refused the socket
	}
	return nil
}

func (*eventLoops) OnOpen(socket gnet.Conn) ([]byte, gnet.Action) {
	t := socket.Context().(*loopTransport)
	t.socket = socket
	t.conn.attach(t)
	t.conn.begin()
	return nil, gnet.None
}

func (*eventLoops) OnTraffic(socket gnet.Conn) gnet.Action {
	t := socket.Context().(*loopTransport)
	// gnet's own input buffer stays empty, so this is a view of the bytes just read.
	fresh, _ := socket.Next(-1)
	if !t.receive(fresh) {
		return gnet.Close
	}
	t.flush()
	return gnet.None
}

func (*eventLoops) OnClose(socket gnet.Conn, _ error) gnet.Action {
	t := socket.Context().(*loopTransport)
	t.closed = true
	if t.poll != nil {
		t.poll.Stop()
	}
	t.flush()
	t.conn.finish()
	return gnet.None
}

// loopTransport is a connection on an event loop, which alone touches its fields.
type loopTransport struct {
	conn      *Conn
	socket    gnet.Conn
	unhandled []byte
	taken     outgoing
	pieces    [][]byte // of one write
	closed    bool

	// gnet does not say when its backlog shrinks, so while there is one it is polled.
	backlog   int
	poll      *time.Timer
	pollDelay time.Duration
}

// A failure of these two means that the loop has stopped, which closes the socket.
func (t *loopTransport) wake()  { _ = t.socket.Wake(nil) }
func (t *loopTransport) close() { _ = t.socket.Close() }

// receive handles the complete frames and keeps the rest. It returns false to close the connection.
func (t *loopTransport) receive(fresh []byte) bool {
	c := t.conn
	t.noteBacklog(0)
	input := fresh
	if len(t.unhandled) > 0 {
		t.unhandled = append(t.unhandled, fresh...)
		input = t.unhandled
	}
	// gnet cannot stop reading, so a congested peer's requests wait here. If they pile up as well
	// they are handled after all: a slow link then keeps working, and MaxBuffered ends a dead one.
	mayWait := len(input) <= c.server.cfg.MaxFrameSize
	used, ok := c.handleBatch(input, mayWait)
	t.unhandled = keepRest(t.unhandled, input, used)
	c.noteInput(len(t.unhandled), len(fresh) > 0)
	return ok
}

// flush writes until gnet has a backlog. More would only be copied into it, so the rest waits where it is.
func (t *loopTransport) flush() {
	written := t.writeTaken()
	if t.mayWrite() {
		t.taken = t.conn.takeOutput()
		written += t.writeTaken()
	}
	if !t.closed {
		t.noteBacklog(written)
		t.schedulePoll(written > 0)
	}
}

// mayWrite is always true of a closing socket, which gets one try at everything.
func (t *loopTransport) mayWrite() bool { return t.closed || t.socket.OutboundBuffered() == 0 }

func (t *loopTransport) writeTaken() (written int) {
	for t.mayWrite() {
		if t.pieces = t.taken.next(t.pieces[:0]); len(t.pieces) == 0 {
			break
		}
		for _, piece := range t.pieces {
			written += len(piece)
		}
		var err error
		if len(t.pieces) == 1 {
			_, err = t.socket.Write(t.pieces[0]) // Writev would allocate.
		} else {
			_, err = t.socket.Writev(t.pieces)
		}
		if clear(t.pieces); err != nil {
			t.taken.discard() // gnet has closed the socket
		}
	}
	return written
}

// noteBacklog reports what the socket has taken since the last look, given that added bytes went to gnet meanwhile.
func (t *loopTransport) noteBacklog(added int) {
	before := t.backlog + added
	t.backlog = t.socket.OutboundBuffered()
	if sent := before - t.backlog; sent > 0 {
		t.conn.noteSent(sent)
		t.pollDelay = 0
	}
}

func (t *loopTransport) schedulePoll(wrote bool) {
	const shortest, longest = 500 * time.Microsecond, 100 * time.Millisecond
	switch {
	case t.closed:
	case t.backlog > 0:
		t.pollDelay = min(max(2*t.pollDelay, shortest), longest)
		if t.poll == nil {
			t.poll = time.AfterFunc(t.pollDelay, t.conn.wake)
		} else {
			t.poll.Reset(t.pollDelay)
		}
	case wrote && t.conn.waiting:
		t.conn.wake()
	}
}

// gnetLogger passes on gnet's errors and drops its other messages.
type gnetLogger struct{ logrus.FieldLogger }

func (gnetLogger) Debugf(string, ...any)               {}
func (gnetLogger) Infof(string, ...any)                {}
func (l gnetLogger) Fatalf(format string, args ...any) { l.Errorf(format, args...) }

// withoutStartNotice passes on everything else, since the program may log while a server starts.
type withoutStartNotice struct{ logging.Logger }

func (l withoutStartNotice) Infof(format string, args ...any) {
	if !strings.HasPrefix(format, "Starting gnet client") {
		l.Logger.Infof(format, args...)
	}
}
