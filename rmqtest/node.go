package rmqtest

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// node is a server's name, address and directory, which outlast its restarts.
type node struct {
	name, addr  string
	listen      func(addr string) (net.Listener, error)
	run         func(*node, net.Listener) (*process, error)
	release     func()
	replicaSlot *replicaSlot // nil unless it is a replica

	mu      sync.Mutex
	process *process // nil while stopped
}

// process is one run of a server.
type process struct {
	stop   func() error
	crash  func()
	broker *broker.Broker // nil for a NameServer
}

func (s *Shared) newNode(name string, replicaSlot *replicaSlot, run func(*node, net.Listener) (*process, error)) (*node, error) {
	addr, release, err := s.network.reserve()
	if err != nil {
		return nil, fmt.Errorf("find a port for %s: %w", name, err)
	}
	n := &node{name: name, addr: addr, listen: s.network.listen, run: run, release: release, replicaSlot: replicaSlot}
	if err := n.start(); err != nil {
		release()
		return nil, err
	}
	return n, nil
}

func (n *node) start() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.run == nil {
		return errors.New("the cluster is closed")
	}
	ln, err := n.listen(n.addr)
	if err == nil {
		n.process, err = n.run(n, ln)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", n.name, err)
	}
	return nil
}

func (n *node) halt(cleanly bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.process
	n.process = nil
	switch {
	case p == nil:
	case !cleanly:
		p.crash()
	default:
		if err := p.stop(); err != nil {
			return fmt.Errorf("stop %s: %w", n.name, err)
		}
	}
	return nil
}

// discard ends the node for good. Its data is about to go, so nothing needs saving.
func (n *node) discard() {
	_ = n.halt(false) // only a clean stop can fail
	n.mu.Lock()
	defer n.mu.Unlock()
	n.run = nil
	n.release()
}

func (n *node) isRunning() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process != nil
}

func (n *node) role() (member, master bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return false, false
	}
	return n.process.broker.Role()
}

func (n *node) lent(group string, q protocol.Queue) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return 0, errors.New(n.name + " is not running")
	}
	return n.process.broker.Lent(group, q), nil
}

func (s *Shared) dirOf(n *node) string {
	if n.replicaSlot != nil {
		return filepath.Join(s.dir, n.name, replica.PeerName(n.replicaSlot.index))
	}
	return filepath.Join(s.dir, n.name)
}

func (s *Shared) serverConfig(n *node) listener.Config {
	cfg := listener.Config{Log: s.serverLog.WithField("server", n.name), Intercept: s.faults.interceptor(n), OnPanic: s.panics.add}
	if s.certs != nil {
		cfg.TLS, cfg.RequireTLS = s.certs.Server(), true
	}
	return cfg
}

func (s *Shared) runNameServer(n *node, ln net.Listener) (*process, error) {
	ns, err := namesrv.Start(ln, namesrv.Config{Server: s.serverConfig(n), KVFile: filepath.Join(s.dir, n.name, "kv.json")})
	if err != nil {
		return nil, err
	}
	return &process{crash: ns.Close, stop: func() error { ns.Close(); return nil }}, nil
}

func (s *Shared) runBroker(n *node, ln net.Listener) (*process, error) {
	cfg := s.config
	cfg.BrokerName, cfg.NameServers = n.name, s.nameServerAddrs()
	cfg.AdvertisedHost, cfg.AdvertisedPort = "", 0
	cfg.StoreDirs, cfg.CommitLogDirs = []string{s.dirOf(n)}, nil
	ctx, cancel := s.deadline()
	defer cancel()
	env := broker.Environment{
		Listener: ln, Server: s.serverConfig(n), Clock: &s.clock, ACL: s.policy, NameServerTLS: s.clientTLS,
		Dial: s.network.dial, Ephemeral: cfg.Flush == broker.AsyncFlush,
	}
	if n.replicaSlot != nil {
		if err := n.replicaSlot.configure(&cfg, &env, s.network); err != nil {
			return nil, errors.Join(err, ln.Close())
		}
	}
	b, err := broker.Start(ctx, cfg, env)
	if err != nil {
		return nil, err
	}
	return &process{crash: b.Crash, stop: b.Close, broker: b}, nil
}
