package remoting

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

const (
	defaultDialTimeout    = 3 * time.Second
	defaultSilenceTimeout = 8 * time.Second
)

// Config sets up connections. The zero value is usable.
// A panic in Dial or in a callback of TLS fails the dial. The other functions must not panic.
type Config struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Dial opens the socket for a "host:port" address. The default is a net.Dialer, which resolves names each time.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// DialTimeout bounds dialing and the TLS handshake together. The default is 3 s.
	DialTimeout time.Duration
	// TLS, if set, encrypts the connection. An empty ServerName becomes the host dialed.
	TLS *tls.Config
	// ReadBufferSize and WriteBufferSize set the socket's buffers. The default leaves them to the system.
	ReadBufferSize, WriteBufferSize int

	// Probe returns a cheap request that the peer answers with any code. It is sent on a quiet connection, which is
	// closed with ErrSilentPeer once nothing has arrived for SilenceTimeout. Without a Probe, silence is never a fault.
	Probe func(ctx context.Context) *Command
	// SilenceTimeout is 8 s by default.
	SilenceTimeout time.Duration

	// Handle serves a request from the peer and returns the response, or nil for none. Each call has its own goroutine,
	// at most 256 per connection; further requests are answered "busy". ctx ends with the connection.
	// Without Handle, every request is answered "not supported".
	Handle func(ctx context.Context, conn *Conn, request *Command) *Command
	// OnConnect is called for each new connection before anyone else can use it. It must not block.
	OnConnect func(conn *Conn)
	// OnClose is called once when a connection has ended, for whatever cause. It must not block.
	OnClose func(conn *Conn, cause error)
}
