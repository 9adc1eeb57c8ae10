package console

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	minPasswordLength = 8
	// maxConnections keeps visitors from taking the file descriptors of a broker in the same process. Further ones wait.
	maxConnections = 128
)

// Server is a console on a port.
type Server struct {
	console *Console
	http    *http.Server
	addr    *net.TCPAddr
	stopped chan struct{}
}

// Start serves a console on a host:port. It refuses any but a loopback address unless there is a password.
func Start(address string, config Config) (*Server, error) {
	if config.Password != "" && len(config.Password) < minPasswordLength {
		return nil, fmt.Errorf("the password needs at least %d characters", minPasswordLength)
	}
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !addr.IP.IsLoopback() && config.Password == "" {
		return nil, fmt.Errorf("%s is reachable from other machines, so %w", address, ErrNeedsPassword)
	}
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return nil, err
	}
	s := &Server{console: New(config), addr: listener.Addr().(*net.TCPAddr), stopped: make(chan struct{})}
	s.http = &http.Server{
		Handler: s.console, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: callTimeout, WriteTimeout: 2 * callTimeout, IdleTimeout: time.Minute,
	}
	go func() {
		defer close(s.stopped)
		_ = s.http.Serve(netutil.LimitListener(listener, maxConnections)) // it retries a failed accept, and ends with Close
	}()
	return s, nil
}

// ErrNeedsPassword is why Start refuses an address beyond loopback.
var ErrNeedsPassword = errors.New("the console needs a password")

// URL is where a browser on this machine finds the console.
func (s *Server) URL() string {
	addr := *s.addr
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + addr.String()
}

// Exposed reports whether other machines can connect.
func (s *Server) Exposed() bool { return !s.addr.IP.IsLoopback() }

// Close drops the visitors, whose browsers keep idle connections open, and closes the console.
func (s *Server) Close(ctx context.Context) error {
	err := s.http.Close()
	<-s.stopped
	return errors.Join(err, s.console.Close(ctx))
}
