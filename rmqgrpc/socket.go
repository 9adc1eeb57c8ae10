package rmqgrpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"go.uber.org/atomic"
	"google.golang.org/grpc/credentials"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const defaultSilenceTimeout = 8 * time.Second

// socket notes that something has arrived.
type socket struct {
	net.Conn
	heard atomic.Bool
	end   context.CancelFunc
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.heard.Store(true)
	return n, err
}

func (s *socket) Close() error {
	s.end()
	return s.Conn.Close()
}

func (c *conn) dial(ctx context.Context, _ string) (net.Conn, error) {
	config := &c.transport.config.Transport
	dial := config.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	dialed, err := syncx.Guarded(func() (net.Conn, error) { return dial(ctx, "tcp", c.addr) })
	c.dialErr.Store(err)
	if err != nil {
		return nil, err
	}
	if tcp, ok := dialed.(*net.TCPConn); ok {
		if config.ReadBufferSize > 0 {
			err = tcp.SetReadBuffer(config.ReadBufferSize)
		}
		if config.WriteBufferSize > 0 {
			err = errors.Join(err, tcp.SetWriteBuffer(config.WriteBufferSize))
		}
	}
	if err != nil {
		return nil, errors.Join(err, dialed.Close())
	}
	open, end := context.WithCancel(c.transport.ctx)
	s := &socket{Conn: dialed, end: end}
	c.transport.spawn(func() { c.closeWhenSilent(open, s) })
	return s, nil
}

// closeWhenSilent probes a quiet socket with a call. Apache's proxy hangs up on a client that uses gRPC's own pings.
func (c *conn) closeWhenSilent(open context.Context, s *socket) {
	step := cmp.Or(c.transport.config.Transport.SilenceTimeout, defaultSilenceTimeout) / 4
	for syncx.Sleep(open, step) == nil {
		if s.heard.Swap(false) {
			continue
		}
		probe, cancel := context.WithTimeout(open, 2*step)
		err := c.ping(probe, 2*step)
		if !s.heard.Load() {
			<-probe.Done()
		}
		cancel()
		if !s.heard.Load() && !errors.Is(err, errNoCredentials) {
			_ = s.Close() // The calls on it fail, and say so.
		}
	}
}

// handshaker replaces gRPC's handshake, which runs where nothing can recover the panic of an application's TLS callback.
type handshaker struct {
	credentials.TransportCredentials
	conn *conn
}

func (h handshaker) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	host, _, _ := net.SplitHostPort(h.conn.addr)
	config := h.conn.transport.config.Transport.TLS.Clone()
	config.ServerName, config.NextProtos = cmp.Or(config.ServerName, host), []string{"h2"}
	secured := tls.Client(raw, config)
	if err := syncx.GuardFallible(func() error { return secured.HandshakeContext(ctx) }); err != nil {
		h.conn.dialErr.Store(fmt.Errorf("TLS handshake: %w", err))
		return nil, nil, err
	}
	return secured, credentials.TLSInfo{State: secured.ConnectionState()}, nil
}
