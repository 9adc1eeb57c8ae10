// Package proxy forwards loopback TCP connections, and breaks them on demand.
package proxy

import (
	"context"
	"net"
	"sync"
)

// Mode is what a proxy does with traffic.
type Mode int

const (
	// Pass forwards everything, including what was held back.
	Pass Mode = iota
	// Cut closes every connection, and each new one.
	Cut
	// BlackHole holds back all data, and the news that a side has closed, as a dead route does.
	BlackHole
	// HoldReplies is BlackHole for the target's side alone, so requests take effect unanswered.
	HoldReplies
)

// Proxy leads from a free loopback port to one target.
type Proxy struct {
	target   string
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	mode    Mode
	era     context.Context // of the connections since the last cut
	endEra  context.CancelFunc
}

// Start returns a proxy in mode Pass.
func Start(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: target, listener: listener}
	p.changed = sync.NewCond(&p.mu)
	p.era, p.endEra = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// Addr is what to dial in place of the target.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Set changes the mode, for old connections too.
func (p *Proxy) Set(mode Mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if mode == Cut {
		p.endEra()
	} else if p.mode == Cut {
		p.era, p.endEra = context.WithCancel(context.Background())
	}
	p.mode = mode
	p.changed.Broadcast()
}

// Close ends every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.listener.Close()
	p.Set(Cut)
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		era := p.era
		p.mu.Unlock()
		p.running.Go(func() { p.serve(era, client) })
	}
}

func (p *Proxy) serve(era context.Context, client net.Conn) {
	defer client.Close()
	p.awaitPassage(era, false)
	server, err := new(net.Dialer).DialContext(era, "tcp", p.target)
	if err != nil {
		return
	}
	hangUp := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(era, hangUp)()
	p.running.Go(func() {
		defer hangUp()
		p.forward(era, client, server, true)
	})
	defer hangUp()
	p.forward(era, server, client, false)
}

func (p *Proxy) forward(era context.Context, to, from net.Conn, replies bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if p.awaitPassage(era, replies); err != nil || era.Err() != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (p *Proxy) awaitPassage(era context.Context, replies bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for era.Err() == nil && (p.mode == BlackHole || p.mode == HoldReplies && replies) {
		p.changed.Wait()
	}
}
