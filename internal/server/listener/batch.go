package listener

import (
	"fmt"
	"runtime/debug"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// handleBatch serves the complete frames at the start of input and returns their length. If mayWait
// is set it stops at a congestion. The caller collects the output afterwards, and closes the
// connection unless ok is true.
func (c *Conn) handleBatch(input []byte, mayWait bool) (used int, ok bool) {
	c.waiting = false
	if len(input) == 0 {
		return 0, true
	}
	c.serial.Lock()
	defer c.serial.Unlock()
	defer c.recoverPanic(c.Close)
	c.mu.Lock()
	closed := c.closed
	c.collecting = true
	c.mu.Unlock()
	if closed {
		return len(input), true
	}

	used, err := c.handleFrames(input, mayWait)
	if used > 0 {
		c.endBatch()
		c.mu.Lock()
		c.frames.moved = true
		c.mu.Unlock()
	}
	if err != nil {
		c.server.warn(c.remote.String(), "connection closed", err)
	}
	return used, err == nil
}

func (c *Conn) handleFrames(input []byte, mayWait bool) (used int, err error) {
	req, stopping := &c.request, c.server.stopping.Err() != nil
	defer func() {
		// The reused request must not pin the memory of one large frame.
		req.Body = nil
		if used > 2*readSize {
			req.Command = remoting.Command{}
		}
	}()
	for len(input)-used >= lengthSize {
		if c.Congested() {
			if c.waiting = mayWait; mayWait {
				break
			}
			if !c.mayHandleMore() {
				return len(input), nil
			}
		}
		size, err := remoting.FrameSize(input[used:])
		if limit := c.server.cfg.MaxFrameSize; size > limit {
			err = fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
		}
		if err != nil || size > len(input)-used {
			return used, err
		}
		if err := req.DecodeFrame(input[used : used+size]); err != nil {
			return used, err
		}
		req.size = size
		used += size
		if req.IsResponse() {
			c.complete(&req.Command)
			continue
		}
		req.Responder = Responder{conn: c, opaque: req.Opaque, encoding: req.Encoding, silent: req.IsOneway()}
		switch {
		case stopping:
			req.Fail(protocol.ServiceNotAvailable, stoppingRemark)
		case size-len(req.Body) > maxHeaderSize:
			req.Fail(protocol.InvalidParameter, fmt.Sprintf("the header takes %d bytes; the limit is %d", size-len(req.Body), maxHeaderSize))
		case c.server.cfg.Intercept == nil:
			c.handle(req)
		case !c.intercept(req):
			return len(input), nil
		}
	}
	return used, nil
}

const (
	lengthSize     = 4
	stoppingRemark = "the server is stopping"
)

// mayHandleMore is false once a congested connection is closed, so that its backlog takes no more of the loop's time.
func (c *Conn) mayHandleMore() bool {
	if held := c.held(); held > c.server.cfg.MaxBuffered {
		c.dropForHolding(held)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closed
}

func (c *Conn) handle(req *Request) {
	req.Guard(func() { c.session.Handle(req) })
}

func (c *Conn) endBatch() {
	// Nobody knows which of the batch's requests were answered, so the client must not wait for them.
	defer c.recoverPanic(c.Close)
	c.session.EndBatch()
}

// recoverPanic is deferred around a handler. It logs a panic and calls afterPanic.
func (c *Conn) recoverPanic(afterPanic func()) {
	cause := recover()
	if cause == nil {
		return
	}
	if c.server.warnings.Allow() {
		c.server.cfg.Log.WithFields(logrus.Fields{
			"peer": c.remote.String(), "panic": fmt.Sprint(cause), "stack": string(debug.Stack()),
		}).Error("a handler panicked")
	}
	if report := c.server.cfg.OnPanic; report != nil {
		report(syncx.Panicked(cause))
	}
	afterPanic()
}
