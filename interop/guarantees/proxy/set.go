package proxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// Set is one client's proxies, by their targets.
type Set map[string]*Proxy

// StartSet starts a proxy for each target.
func StartSet(targets []string) (Set, error) {
	set := Set{}
	for _, target := range targets {
		p, err := Start(target)
		if err != nil {
			set.Close()
			return nil, err
		}
		set[target] = p
	}
	return set, nil
}

// Set changes the mode of every proxy.
func (s Set) Set(mode Mode) {
	for _, p := range s {
		p.Set(mode)
	}
}

func (s Set) Close() {
	for _, p := range s {
		p.Close()
	}
}

// Addrs returns each target's proxy address, or nil for a nil Set.
func (s Set) Addrs() map[string]string {
	if s == nil {
		return nil
	}
	addrs := map[string]string{}
	for target, p := range s {
		addrs[target] = p.Addr()
	}
	return addrs
}

// Dialer reaches targets through their proxies, and nothing else. With nil Addrs it dials directly.
type Dialer struct {
	Addrs map[string]string
	open  atomic.Int64
}

func (d *Dialer) Dial(ctx context.Context, network, target string) (net.Conn, error) {
	addr, ok := d.Addrs[target]
	if d.Addrs == nil {
		addr = target
	} else if !ok {
		return nil, fmt.Errorf("no proxy leads to %s", target)
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	d.open.Add(1)
	return &countedConn{conn, sync.OnceFunc(func() { d.open.Add(-1) })}, nil
}

// Open counts the connections that were dialled and not closed.
func (d *Dialer) Open() int { return int(d.open.Load()) }

type countedConn struct {
	net.Conn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
