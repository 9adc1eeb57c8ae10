package listener

import (
	"encoding/binary"
	"math"
	"net"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// minLoan is the size from which a body is written from where it lies. A smaller one is not worth tying up its owner's buffer.
const minLoan = 32 << 10

// output is what waits for a connection's transport.
type output struct {
	loans []loan
	tail  *[]byte // frames after the last loan; may be nil
}

// loan is a body that its owner wants back, and the frames before it, which end with its header.
// One without a body is just a full buffer.
type loan struct {
	before   *[]byte
	body     []byte
	giveBack func()
}

// makeRoom returns the tail, with room for n more bytes. It starts another rather than grow one past writeSize.
func (o *output) makeRoom(pool *bufferPool, n int) *[]byte {
	if o.tail != nil && len(*o.tail) > 0 && len(*o.tail)+n > max(writeSize, cap(*o.tail)) {
		o.loans, o.tail = append(o.loans, loan{before: o.tail}), nil
	}
	o.tail = pool.grow(o.tail, n)
	return o.tail
}

// outgoing is output that a transport has taken, and writes a part at a time.
type outgoing struct {
	output
	pool *bufferPool
	at   int // bytes handed out, from the start of the first loan's frames
}

// next appends the pieces of the next write, up to writeSize in all, and none at the end.
// They are valid until the next call.
func (o *outgoing) next(pieces [][]byte) [][]byte {
	o.recycle()
	skip, room := o.at, writeSize
	add := func(piece []byte) {
		from := min(skip, len(piece))
		n := min(len(piece)-from, room)
		if skip -= from; n > 0 {
			pieces, room, o.at = append(pieces, piece[from:from+n]), room-n, o.at+n
		}
	}
	for i := 0; i < len(o.loans) && room > 0; i++ {
		add(*o.loans[i].before)
		add(o.loans[i].body)
	}
	if o.tail != nil {
		add(*o.tail)
	}
	return pieces
}

// recycle gives back the memory of what has been handed out.
func (o *outgoing) recycle() {
	for len(o.loans) > 0 {
		l := o.loans[0]
		size := len(*l.before) + len(l.body)
		if o.at < size {
			return
		}
		o.loans[0], o.loans, o.at = loan{}, o.loans[1:], o.at-size
		o.pool.put(l.before)
		if l.giveBack != nil {
			l.giveBack()
		}
	}
	if o.tail != nil && o.at >= len(*o.tail) {
		o.pool.put(o.tail)
		o.tail = nil
	}
	if o.tail == nil {
		o.output, o.at = output{}, 0
	}
}

// discard recycles what is left.
func (o *outgoing) discard() {
	o.at = math.MaxInt
	o.recycle()
}

// send queues a frame. With giveBack, its body is not copied.
func (c *Conn) send(frame *remoting.Command, giveBack func()) error {
	frame.Language, frame.Version = remoting.LanguageGo, protocol.Version
	var lent []byte
	if giveBack != nil {
		lent, frame.Body = frame.Body, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	const usualHeader = 1024
	tail := c.out.makeRoom(&c.server.buffers, min(len(frame.Body), remoting.MaxFrameSize)+usualHeader)
	start := len(*tail)
	encoded, err := frame.AppendFrame(*tail)
	if err != nil {
		return err
	}
	size := len(encoded) - start + len(lent)
	if size > remoting.MaxFrameSize {
		return remoting.ErrFrameTooLarge
	}
	if *tail = encoded; giveBack != nil {
		binary.BigEndian.PutUint32(encoded[start:], uint32(size-lengthSize))
		c.out = output{loans: append(c.out.loans, loan{tail, lent, giveBack})}
	}
	if c.unsent.Add(int64(size)) == int64(size) {
		c.output.moved = true // the client's time to read starts now
	}
	c.server.account(size)
	if !c.collecting {
		c.collecting = true
		c.transport.wake()
	}
	return nil
}

// takeOutput returns the output gathered so far, which the caller must go through or discard.
func (c *Conn) takeOutput() outgoing {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := outgoing{output: c.out, pool: &c.server.buffers}
	c.out, c.collecting = output{}, false
	return out
}
