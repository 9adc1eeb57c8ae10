//go:build !linux

package rmqtest

import "net"

// reservePort finds a free loopback port. These systems cannot hold it for a later listener,
// but they hand out ports in sequence, so it stays free for a long time.
func reservePort() (addr string, release func(), err error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	return ln.Addr().String(), func() {}, ln.Close()
}
