package listener

import (
	"net"
	"runtime"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// streamTransport serves a connection with a reading and a writing goroutine.
type streamTransport struct {
	conn *Conn
	// stream carries the frames; socket is beneath it, and closes without waiting for the peer.
	stream, socket net.Conn
	// ready says that there is output; drained, that some was written.
	ready, drained syncx.Signal
	closing        chan struct{}
}

func serveStream(c *Conn, stream, socket net.Conn) {
	t := &streamTransport{
		conn: c, stream: stream, socket: socket,
		ready: syncx.NewSignal(), drained: syncx.NewSignal(), closing: make(chan struct{}),
	}
	c.attach(t)
	c.begin()
	c.server.others.Go(t.write)
	c.server.others.Go(t.read)
}

func (t *streamTransport) wake() { t.ready.Raise() }

func (t *streamTransport) close() {
	// The last replies get a moment to leave, even towards a peer that has stopped reading.
	_ = t.socket.SetWriteDeadline(time.Now().Add(250 * time.Millisecond))
	close(t.closing)
}

func (t *streamTransport) read() {
	const minRead = 16 << 10 // one TLS record
	c := t.conn
	defer c.finish()
	defer c.Close()
	var input []byte
	for {
		var arrived int
		if c.waiting {
			// Reading no further is what pushes back on the peer.
			select {
			case <-t.drained:
			case <-t.closing:
				return
			}
		} else {
			input = slices.Grow(input, minRead)
			var err error
			if arrived, err = t.stream.Read(input[len(input):cap(input)]); arrived == 0 && err != nil {
				return
			}
			input = input[:len(input)+arrived]
		}
		used, ok := c.handleBatch(input, true)
		if !ok {
			return
		}
		input = keepRest(input, input, used)
		c.noteInput(len(input), arrived > 0)
		t.wake()
	}
}

func (t *streamTransport) write() {
	defer t.socket.Close()
	defer t.conn.Close()
	for {
		select {
		case <-t.ready:
			runtime.Gosched() // lets other replies join this write
			if !t.flush() {
				return
			}
		case <-t.closing:
			t.flush()
			return
		}
	}
}

func (t *streamTransport) flush() bool {
	out := t.conn.takeOutput()
	defer out.discard()
	for pieces := out.next(nil); len(pieces) > 0; pieces = out.next(pieces[:0]) {
		for _, piece := range pieces {
			if _, err := t.stream.Write(piece); err != nil {
				return false
			}
			t.conn.noteSent(len(piece))
		}
		t.drained.Raise()
	}
	return true
}

// keepRest returns what follows the used part of input, in buf, which is empty or is input itself.
func keepRest(buf, input []byte, used int) []byte {
	rest := input[used:]
	switch {
	case used == 0 && len(buf) > 0:
		return buf
	case cap(buf) > 2*readSize && len(rest) < cap(buf)/4:
		return append([]byte(nil), rest...) // one large frame must not pin its buffer
	}
	return append(buf[:0], rest...)
}
