package listener

import (
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Interceptor chooses the fault for a request before it is handled. It is
// called like Session.Handle, and must not answer the request.
type Interceptor func(*Request) Fault

// Fault is what goes wrong with one request. The zero value is nothing.
type Fault struct {
	// Disconnect closes the connection instead of handling the request.
	Disconnect bool
	// Delay puts the request aside for so long, and Until till that channel is closed. Later requests
	// overtake it. It is forgotten if the connection closes first, and counts against MaxWorkers.
	Delay time.Duration
	Until <-chan struct{}
	// Code, if not 0, is answered with Remark instead of handling the request.
	Code   int32
	Remark string
	// DropReply handles the request and keeps the answer from the client.
	DropReply bool
}

// intercept serves req under its fault, and returns false if that closed the connection.
func (c *Conn) intercept(req *Request) (open bool) {
	defer c.recoverPanic(c.Close)
	fault := c.server.cfg.Intercept(req)
	req.silent = req.silent || fault.DropReply
	switch {
	case fault.Disconnect:
		c.Close()
		return false
	case fault.Delay > 0 || fault.Until != nil:
		req.Go(func(ctx context.Context, req *Request) {
			if syncx.Sleep(ctx, fault.Delay) == nil && (fault.Until == nil || syncx.Await(ctx, fault.Until) == nil) {
				c.resume(req, fault)
			}
		})
	default:
		c.refuseOrHandle(req, fault)
	}
	return true
}

// resume serves a request that was put aside, as a batch of its own.
func (c *Conn) resume(req *Request, fault Fault) {
	c.serial.Lock()
	defer c.serial.Unlock()
	if c.session != nil {
		c.refuseOrHandle(req, fault)
		c.endBatch()
	}
}

func (c *Conn) refuseOrHandle(req *Request, fault Fault) {
	if fault.Code != protocol.Success {
		req.Fail(fault.Code, fault.Remark)
		return
	}
	c.handle(req)
}
