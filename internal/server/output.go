package server

import (
	"encoding/binary"
	"net"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// minLoan is the size from which a body is written from where it lies. Copying a smaller one costs less than a write of its own.
const minLoan = 64 << 10

// output is what waits for a connection's transport.
type output struct {
	loans []loan
	tail  *[]byte // frames after the last loan; may be nil
}

// loan is a body that its owner wants back, and the frames before it, which end with its header.
type loan struct {
	before   *[]byte
	body     []byte
	giveBack func()
}

func (o *output) isEmpty() bool { return o.tail == nil && len(o.loans) == 0 }

// pieces yields the bytes in order.
func (o *output) pieces(yield func([]byte) bool) {
	for _, l := range o.loans {
		if !yield(*l.before) || !yield(l.body) {
			return
		}
	}
	if o.tail != nil {
		yield(*o.tail)
	}
}

func (o *output) recycle(pool *bufferPool) {
	for _, l := range o.loans {
		pool.put(l.before)
		l.giveBack()
	}
	if o.tail != nil {
		pool.put(o.tail)
	}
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
	tail := c.server.buffers.grow(c.out.tail, min(len(frame.Body), remoting.MaxFrameSize)+usualHeader)
	c.out.tail = tail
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

// takeOutput returns the output gathered so far, which the caller must recycle.
func (c *Conn) takeOutput() output {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := c.out
	c.out, c.collecting = output{}, false
	return out
}
