// Package memnet is a network in memory. Waiting on it is durable under testing/synctest, which waiting on a socket is not.
package memnet

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

// Addresses look like those of TCP on loopback, because brokers write them into messages and certificates name them.
const (
	firstPort = 10_000
	ports     = 50_000
)

// Network joins listeners and those who dial them. The zero value is ready.
type Network struct {
	mu        sync.Mutex
	given     int // addresses
	listeners map[string]*listener
}

// NewAddr returns the next of 50,000 addresses, which are given in turn.
func (n *Network) NewAddr() string { return n.newAddr().String() }

func (n *Network) newAddr() *net.TCPAddr {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.given++
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: firstPort + n.given%ports}
}

// Listen takes connections to addr until the listener is closed.
func (n *Network) Listen(addr string) (net.Listener, error) {
	parsed, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	l := &listener{network: n, addr: net.TCPAddrFromAddrPort(parsed), arrivals: make(chan net.Conn), closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[l.addr.String()] != nil {
		return nil, &net.OpError{Op: "listen", Net: "memory", Addr: l.addr, Err: syscall.EADDRINUSE}
	}
	if n.listeners == nil {
		n.listeners = make(map[string]*listener)
	}
	n.listeners[l.addr.String()] = l
	return l, nil
}

// Dial has the form of [net.Dialer.DialContext]. Each direction of the connection holds one write of up to 32 KiB.
func (n *Network) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[addr]
	n.mu.Unlock()
	refused := &net.OpError{Op: "dial", Net: "memory", Err: syscall.ECONNREFUSED}
	if l == nil {
		return nil, refused
	}
	// A lone pipe has no buffer, so two ends that both begin by writing would wait for ever.
	client, clientRelay := net.Pipe()
	server, serverRelay := net.Pipe()
	from := n.newAddr()
	select {
	case l.arrivals <- &conn{Conn: server, local: l.addr, remote: from}:
	case <-l.closed:
		return nil, refused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	go relay(serverRelay, clientRelay)
	go relay(clientRelay, serverRelay)
	return &conn{Conn: client, local: from, remote: l.addr}, nil
}

// relay passes on what one end writes, and then that it has closed. What the other end no longer takes is dropped.
func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_, _ = io.Copy(io.Discard, from)
	to.Close()
}

type conn struct {
	net.Conn
	local, remote net.Addr
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

type listener struct {
	network  *Network
	addr     net.Addr
	arrivals chan net.Conn
	closed   chan struct{}
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.arrivals:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.addr.String()] != l {
		return net.ErrClosed
	}
	delete(l.network.listeners, l.addr.String())
	close(l.closed)
	return nil
}
