package remoting

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/rocketmqgo/rocketmq-go/internal/bubble"
)

// Dial opens a connection to addr, which is "host:port". An IPv6 host may lack its brackets, as it does in routes.
// Its errors match ErrNotSent.
func Dial(ctx context.Context, addr string, config Config) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(config.DialTimeout, defaultDialTimeout))
	defer cancel()
	socket, err := dialSocket(ctx, addr, &config)
	if err != nil {
		return nil, notSent(fmt.Errorf("connect to %s: %w", addr, err))
	}
	return newConn(socket, addr, config), nil
}

func dialSocket(ctx context.Context, addr string, config *Config) (_ net.Conn, err error) {
	var socket net.Conn
	defer func() {
		// Config.Dial and the callbacks of Config.TLS are the application's, and a Pool runs them in the background.
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
		if err != nil && socket != nil {
			_ = socket.Close()
		}
	}()
	colon := strings.LastIndexByte(addr, ':')
	if colon <= 0 {
		return nil, &net.AddrError{Err: "want host:port", Addr: addr}
	}
	host := strings.Trim(addr[:colon], "[]")
	dial := config.Dial
	if dial == nil {
		if bubble.Inside() {
			return nil, bubble.ErrSocket
		}
		dial = new(net.Dialer).DialContext
	}
	dialed, err := dial(ctx, "tcp", net.JoinHostPort(host, addr[colon+1:]))
	if err != nil {
		return nil, err
	}
	socket = dialed
	if _, ofSystem := socket.(syscall.Conn); ofSystem && bubble.Inside() {
		return nil, bubble.ErrSocket
	}
	if err := setBuffers(socket, config); err != nil {
		return nil, err
	}
	if config.TLS == nil {
		return socket, nil
	}
	tlsConfig := config.TLS.Clone()
	tlsConfig.ServerName = cmp.Or(tlsConfig.ServerName, host)
	secured := tls.Client(socket, tlsConfig)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secured, nil
}

func setBuffers(socket net.Conn, config *Config) error {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	if config.ReadBufferSize > 0 {
		if err := tcp.SetReadBuffer(config.ReadBufferSize); err != nil {
			return err
		}
	}
	if config.WriteBufferSize > 0 {
		return tcp.SetWriteBuffer(config.WriteBufferSize)
	}
	return nil
}
