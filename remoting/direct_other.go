//go:build !unix

package remoting

import (
	"io"
	"net"
)

// directWriter takes nothing here, where a write cannot be tried without waiting for it.
type directWriter struct{}

func newDirectWriter(net.Conn) *directWriter    { return nil }
func (*directWriter) write([]byte) (int, error) { return 0, nil }

func newDirectReader(socket net.Conn) io.Reader { return socket }
