//go:build unix

package remoting

import (
	"net"
	"syscall"
)

// directWriter gives a socket what it takes at once. It is not safe for concurrent use.
type directWriter struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, so that a write allocates nothing
	data    []byte
	taken   int
}

// newDirectWriter returns nil unless socket is plain TCP. A wrapper, such as TLS, must see every write.
func newDirectWriter(socket net.Conn) *directWriter {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	w := &directWriter{raw: raw}
	w.attempt = func(fd uintptr) bool {
		n, _ := syscall.Write(int(fd), w.data)
		w.taken = max(n, 0)
		return true
	}
	return w
}

// write returns how many bytes were taken: none after a failure, or if w is nil.
func (w *directWriter) write(data []byte) int {
	if w == nil {
		return 0
	}
	w.data, w.taken = data, 0
	_ = w.raw.Write(w.attempt)
	w.data = nil
	return w.taken
}
