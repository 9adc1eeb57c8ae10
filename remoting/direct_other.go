//go:build !unix

package remoting

import "net"

// directWriter takes nothing here, where a write cannot be tried without waiting for it.
type directWriter struct{}

func newDirectWriter(net.Conn) *directWriter { return nil }
func (*directWriter) write([]byte) int       { return 0 }
