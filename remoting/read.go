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
	maxPeekedFrame = readBufferSize / 4
	maxHandlers    = 256

	codeSystemError  = 1
	codeBusy         = 2
	codeNotSupported = 3
)

// listener notes each arrival of bytes, so that a large frame on a slow link does not look like silence.
type listener struct {
	conn   *Conn
	socket io.Reader
}

func (l listener) Read(p []byte) (int, error) {
	n, err := l.socket.Read(p)
	l.conn.heard.Store(true)
	return n, err
}

func (c *Conn) readLoop() {
	defer c.failPending()
	for cmd := new(Command); ; {
		if err := readCommand(c.in, cmd); err != nil {
			c.fail(explainHangUp(err))
			return
		}
		if !cmd.IsResponse() {
			c.serve(moved(cmd))
			continue
		}
		k, pauses := c.takeAnswered(cmd.Opaque)
		if k != nil {
			k.complete(cmd)
		} else {
			*cmd = Command{} // so that a large one is not kept
		}
		if pauses {
			c.pauseReading()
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
	size, err := peekSize(in)
	if err != nil {
		return err
	}
	if size > maxPeekedFrame && size > in.Buffered() {
		frame := make([]byte, size)
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		return cmd.DecodeFrame(frame)
	}
	if err := peekCommand(in, size, cmd); err != nil {
		return err
	}
	_, err = in.Discard(size)
	return err
}

func peekSize(in *bufio.Reader) (int, error) {
	start, err := in.Peek(4)
	if err != nil {
		return 0, err
	}
	size, err := FrameSize(start)
	// An HTTP/2 server begins with its settings, which read as a frame that has no header.
	if start, _ = in.Peek(min(in.Buffered(), framePrefixSize)); len(start) > 3 && string(start[3:]) == "\x04\x00\x00\x00\x00" {
		return 0, fmt.Errorf("%w: this is a gRPC port; use rmqgrpc.NewClient or rmq --grpc, or the proxy's remoting port, which is 8080 by default", ErrMalformedFrame)
	}
	return size, err
}

// peekCommand is readCommand for a frame that fits the buffer, where it stays.
// Most small frames have no body, so that saves an allocation. A body is spared being zeroed first.
func peekCommand(in *bufio.Reader, size int, cmd *Command) error {
	frame, err := in.Peek(size)
	if err == nil {
		err = cmd.DecodeFrame(frame)
		cmd.Body = append([]byte(nil), cmd.Body...)
	}
	return err
}

// serve starts a handler for a request from the peer. The read loop itself never waits for room to write.
func (c *Conn) serve(request *Command) {
	c.notePeerRequest()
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
