//go:build unix

package remoting

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// rawOf returns nil unless socket is plain TCP. A wrapper, such as TLS, must see every read and write.
func rawOf(socket net.Conn) syscall.RawConn {
	if tcp, ok := socket.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

// directWriter gives a socket what it takes at once. It is not safe for concurrent use.
type directWriter struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, so that a write allocates nothing
	data    []byte
	taken   int
	// failure is kept because the system reports a socket's error only once.
	failure error
}

// newDirectWriter returns nil if the socket has no such writes.
func newDirectWriter(socket net.Conn) *directWriter {
	w := &directWriter{raw: rawOf(socket)}
	if w.raw == nil {
		return nil
	}
	w.attempt = func(fd uintptr) bool {
		n, err := writeSocket(fd, w.data)
		if err == nil {
			w.taken = n
		} else if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR) {
			w.failure = os.NewSyscallError("write", err)
		}
		return true
	}
	return w
}

// write returns how many bytes were taken, which is none if w is nil. After a failure it only repeats that.
func (w *directWriter) write(data []byte) (int, error) {
	if w == nil {
		return 0, nil
	}
	if w.failure != nil {
		return 0, w.failure
	}
	w.data, w.taken = data, 0
	_ = w.raw.Write(w.attempt) // The socket's own Write will find it closed too.
	w.data = nil
	return w.taken, w.failure
}

// directReader is a socket's Read by way of readSocket. It is not safe for concurrent use.
type directReader struct {
	socket  net.Conn
	raw     syscall.RawConn
	attempt func(fd uintptr) bool
	into    []byte
	got     int
	err     error
}

func newDirectReader(socket net.Conn) io.Reader {
	r := &directReader{socket: socket, raw: rawOf(socket)}
	if r.raw == nil {
		return socket
	}
	r.attempt = func(fd uintptr) bool {
		for {
			// Bare error numbers are compared directly, which is far cheaper than errors.Is.
			if r.got, r.err = readSocket(fd, r.into); r.err != syscall.EINTR { //nolint:errorlint // See above.
				return r.err != syscall.EAGAIN //nolint:errorlint // See above.
			}
		}
	}
	return r
}

func (r *directReader) Read(p []byte) (int, error) {
	r.into = p
	err := r.raw.Read(r.attempt)
	r.into = nil
	switch {
	case err != nil:
		return 0, err
	case r.err != nil:
		cause := os.NewSyscallError("read", r.err)
		return 0, &net.OpError{Op: "read", Net: "tcp", Source: r.socket.LocalAddr(), Addr: r.socket.RemoteAddr(), Err: cause}
	case r.got == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return r.got, nil
}
