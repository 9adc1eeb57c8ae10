package remoting

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	readBufferSize = 64 << 10
	maxHandlers    = 256

	codeSystemError  = 1
	codeBusy         = 2
	codeNotSupported = 3
)

// listener notes each arrival of bytes, so that a large frame on a slow link does not look like silence.
type listener struct{ conn *Conn }

func (l listener) Read(p []byte) (int, error) {
	n, err := l.conn.socket.Read(p)
	l.conn.heard.Store(true)
	return n, err
}

func (c *Conn) readLoop() {
	defer c.failPending()
	in := bufio.NewReaderSize(listener{c}, readBufferSize)
	for cmd := new(Command); ; {
		if err := readCommand(in, cmd); err != nil {
			c.fail(explainHangUp(err))
			return
		}
		if !cmd.IsResponse() {
			c.serve(moved(cmd))
		} else if k := c.take(cmd.Opaque); k != nil {
			k.complete(cmd)
		} else {
			*cmd = Command{} // so that a large one is not kept
		}
	}
}

func explainHangUp(err error) error {
	if !errors.Is(err, io.EOF) {
		return err
	}
	return fmt.Errorf("the peer hung up: %w", err)
}

// readCommand replaces cmd with a command that owns its memory.
func readCommand(in *bufio.Reader, cmd *Command) error {
	start, err := in.Peek(4)
	if err != nil {
		return err
	}
	size, err := FrameSize(start)
	if err != nil {
		return err
	}
	if size > readBufferSize/4 && size > in.Buffered() {
		frame := make([]byte, size)
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		return cmd.DecodeFrame(frame)
	}
	// Most small frames have no body, so decoding them in the buffer saves an allocation. A body is spared being zeroed first.
	frame, err := in.Peek(size)
	if err != nil {
		return err
	}
	if err := cmd.DecodeFrame(frame); err != nil {
		return err
	}
	cmd.Body = append([]byte(nil), cmd.Body...)
	_, err = in.Discard(size)
	return err
}

// serve starts a handler for a request from the peer. The read loop itself never waits for room to write.
func (c *Conn) serve(request *Command) {
	running := c.handlers.Inc()
	if running > 2*maxHandlers {
		// Even the refusals are piling up, so the peer is not reading them.
		c.handlers.Dec()
		return
	}
	c.loops.Go(func() {
		defer c.handlers.Dec()
		response := &Command{Code: codeBusy, Remark: "too many requests at once", Language: LanguageGo}
		if running <= maxHandlers {
			response = c.handle(request)
		}
		if response == nil || request.IsOneway() {
			return
		}
		reply := *response
		reply.Opaque = request.Opaque
		if _, err := c.enqueue(c.ctx, &reply, FlagResponse, nil); errors.Is(err, ErrFrameTooLarge) {
			reply = Command{Code: codeSystemError, Remark: err.Error(), Language: LanguageGo, Opaque: request.Opaque}
			_, _ = c.enqueue(c.ctx, &reply, FlagResponse, nil) // fails only if the connection has ended
		}
	})
}

func (c *Conn) handle(request *Command) *Command {
	if c.config.Handle == nil {
		return &Command{Code: codeNotSupported, Remark: fmt.Sprintf("request code %d not supported", request.Code), Language: LanguageGo}
	}
	return c.config.Handle(c.ctx, c, request)
}

// watchSilence counts ticks rather than time, so that a pause of this process is not blamed on the peer.
func (c *Conn) watchSilence() {
	const probeAfter, failAfter = 2, 8
	timeout := cmp.Or(c.config.SilenceTimeout, defaultSilenceTimeout)
	ticker := time.NewTicker(max(timeout/failAfter, time.Millisecond))
	defer ticker.Stop()
	for quiet := 0; quiet < failAfter; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
		}
		if quiet++; c.heard.Swap(false) {
			quiet = 0
		}
		if quiet == probeAfter {
			c.loops.Go(func() { c.probe(timeout) })
		}
	}
	c.fail(fmt.Errorf("%w for %v", ErrSilentPeer, timeout))
}

func (c *Conn) probe(timeout time.Duration) {
	if request := c.config.Probe(c.ctx); request != nil {
		_, _ = c.Call(c.ctx, request, timeout) // the read loop notes any answer
	}
}
