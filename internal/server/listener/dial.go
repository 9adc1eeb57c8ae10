package listener

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
)

// Dial makes a server's own connections, as net.Dialer.DialContext does.
type Dial func(ctx context.Context, network, addr string) (net.Conn, error)

// WithTLS encrypts each connection as current says at that moment, unless that is or returns nil.
// A nil Dial stands for TCP.
func (dial Dial) WithTLS(current func() *tls.Config) Dial {
	if current == nil || current() == nil {
		return dial
	}
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		socket, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		config := current().Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(addr) // It has just been dialled.
		}
		secured := tls.Client(socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			socket.Close()
			return nil, fmt.Errorf("TLS handshake: %w", err)
		}
		return secured, nil
	}
}
