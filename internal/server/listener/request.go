package listener

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Request is a command from a client, and the way to answer it.
type Request struct {
	remoting.Command
	Responder
	size int // of its frame
}

// Clone returns a copy that outlives Session.Handle. To answer later, a copy of the Responder is enough.
func (r *Request) Clone() *Request { return &Request{*r.Command.Clone(), r.Responder, r.size} }

// Go serves a clone of the request on a goroutine of its own, or answers "busy" if Config.MaxWorkers
// are running. ctx ends when the connection closes or the server stops, which waits for serve.
func (r *Request) Go(serve func(ctx context.Context, req *Request)) {
	c, s := r.conn, r.conn.server
	size := int64(r.size)
	running, bytes := s.busyWorkers.Inc(), s.workerBytes.Add(size)
	leave := func() {
		s.busyWorkers.Dec()
		s.workerBytes.Sub(size)
	}
	if running > int64(s.cfg.MaxWorkers) || bytes > int64(s.cfg.MaxBuffered) {
		leave()
		r.Fail(protocol.SystemBusy, fmt.Sprintf("the server is busy with %d slow requests: try again", running-1))
		return
	}
	clone := r.Clone()
	started := s.spawn(&s.workers, func() {
		defer leave()
		clone.Guard(func() { serve(c.ctx, clone) })
	})
	if !started {
		leave()
		r.Fail(protocol.ServiceNotAvailable, stoppingRemark)
	}
}

// Responder answers one request. It may be copied, kept, and used from any goroutine.
type Responder struct {
	conn     *Conn
	opaque   int32
	encoding remoting.Encoding
	// silent is set for a oneway request, and for one whose reply a fault drops.
	silent bool
}

// Conn returns the connection that the request came on.
func (r Responder) Conn() *Conn { return r.conn }

// Reply encodes the response at once and never blocks, so the caller may reuse it. It sets the opaque, flag,
// encoding, language and version on its own copy. It does nothing for a oneway request or a closed connection.
func (r Responder) Reply(response *remoting.Command) { r.reply(*response, nil) }

// Lend is Reply for a body that may be large. The caller leaves the body alone until giveBack, which must not block.
// It may never be called if the reply is not sent.
func (r Responder) Lend(response *remoting.Command, giveBack func()) {
	// Only its length counts against Config.MaxBuffered, so it must not hold much more memory than that.
	if size := len(response.Body); size >= max(minLoan, cap(response.Body)/2) {
		r.reply(*response, giveBack)
		return
	}
	r.Reply(response)
	giveBack()
}

func (r Responder) reply(frame remoting.Command, giveBack func()) {
	if r.silent {
		return
	}
	frame.Opaque, frame.Flag, frame.Encoding = r.opaque, remoting.FlagResponse, r.encoding
	if err := r.conn.send(&frame, giveBack); err != nil && !errors.Is(err, net.ErrClosed) {
		r.Fail(protocol.SystemError, "the reply cannot be sent: "+err.Error())
	}
}

// Fail replies with only a code and a remark.
func (r Responder) Fail(code int32, remark string) {
	r.Reply(&remoting.Command{Code: code, Remark: remark})
}

// Guard runs work for the request. If that panics, it logs the panic and fails the request.
func (r Responder) Guard(work func()) {
	defer r.conn.recoverPanic(func() { r.Fail(protocol.SystemError, "internal error: see the server's log") })
	work()
}
