package devserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/config"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/namesrv"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// launch starts what the settings ask for. After a failure, Close undoes what it did.
func (s *Server) launch(ctx context.Context, set *settings) error {
	cfg := &set.config
	if !set.withNameServer && len(cfg.NameServers) == 0 {
		return errors.New("no NameServer is named, so no client could find the broker: set namesrvAddr")
	}
	tlsConfig, err := s.reloader.serverTLS(set)
	if err != nil {
		return err
	}
	openFiles, sockets := set.budget(descriptorLimit())
	network := listener.Config{Log: set.log, Sockets: listener.NewSockets(sockets), TLS: tlsConfig, RequireTLS: cfg.TLSMode == "enforcing"}
	if err := s.chooseDataDir(set); err != nil {
		return err
	}
	s.nameServers = cfg.NameServers
	ready := make(chan struct{})
	if set.withNameServer {
		if err := s.launchNameServer(set, network, ready); err != nil {
			return fmt.Errorf("NameServer: %w", err)
		}
	}
	if set.withBroker {
		if err := s.launchBroker(ctx, set, network, openFiles); err != nil {
			return fmt.Errorf("broker: %w", err)
		}
	}
	close(ready)
	return nil
}

func (s *Server) chooseDataDir(set *settings) (err error) {
	switch {
	case len(set.config.StoreDirs) > 0:
		s.dataDir, err = filepath.Abs(set.config.StoreDirs[0])
	case set.withBroker:
		s.dataDir, err = os.MkdirTemp("", "rmq-")
		s.temporary, set.config.StoreDirs = err == nil, []string{s.dataDir}
	}
	if err != nil {
		return fmt.Errorf("data directory: %w", err)
	}
	return nil
}

func (s *Server) launchNameServer(set *settings, network listener.Config, ready <-chan struct{}) error {
	addr := set.nameServerListen
	if set.withBroker {
		network.Intercept = holdClientsUntil(ready)
	} else {
		addr = set.listenAddr()
	}
	ln, err := listener.Listen(addr)
	if err != nil {
		return err
	}
	set.warnIfNameServerIsOpen(ln.Addr())
	cfg := namesrv.Config{Server: set.config.ServerLimits(network)}
	if s.dataDir != "" {
		cfg.KVFile = filepath.Join(s.dataDir, "namesrv", "kv.json")
	}
	s.nameServers = []string{dialable(ln)}
	s.nameServer, err = namesrv.Start(ln, cfg)
	return err
}

// holdClientsUntil makes an early client wait for the broker, where it would be told that there is none.
func holdClientsUntil(ready <-chan struct{}) listener.Interceptor {
	return func(req *listener.Request) listener.Fault {
		select {
		case <-ready:
			return listener.Fault{}
		default:
		}
		if req.Code == protocol.ReqRegisterBroker || req.Code == protocol.ReqUnregisterBroker {
			return listener.Fault{}
		}
		return listener.Fault{Until: ready}
	}
}

func (s *Server) launchBroker(ctx context.Context, set *settings, network listener.Config, openFiles int) (err error) {
	env := broker.Environment{
		Server: network, Origins: set.origins, Ephemeral: s.temporary, MaxOpenFiles: openFiles, OnAbort: sync.OnceFunc(func() { close(s.failed) }),
	}
	if env.ACL, err = s.reloader.accounts(set); err != nil {
		return err
	}
	if network.RequireTLS { // as on Apache, a broker that demands TLS also uses it
		env.NameServerTLS = s.reloader.certificates.Load
		if set.withNameServer {
			env.NameServerTLS = func() *tls.Config { return config.TrustingItself(s.reloader.certificates.Load()) }
		}
	}
	set.config.NameServers = s.nameServers
	s.gateways.configure(set, env, func() *broker.Config { return s.leading().Config() })
	if set.group {
		return s.launchGroup(ctx, set, env)
	}
	return s.startBroker(ctx, set, env)
}

func (s *Server) startBroker(ctx context.Context, set *settings, env broker.Environment) (err error) {
	if env.Listener, err = listener.Listen(set.listenAddr()); err != nil {
		return err
	}
	set.warnIfBrokerIsOpen(env.Listener.Addr())
	if s.brokerBound == nil {
		s.brokerBound = env.Listener.Addr()
	}
	b, err := broker.Start(ctx, set.config, env)
	if err == nil {
		s.brokers = append(s.brokers, b)
		s.gateways.listeningAt[b.Addr()] = dialable(env.Listener)
		s.observable = broker.Observe(s.brokers)
	}
	return err
}

func (s *settings) warnIfNameServerIsOpen(addr net.Addr) {
	if !isLoopback(addr) && (s.config.TLSMode != "enforcing" || s.config.TLSClientAuth != "require") {
		s.log.Warnf("the NameServer listens on %s, and whoever can reach it can change routes: firewall it or require client certificates", addr)
	}
}

func (s *settings) warnIfBrokerIsOpen(addr net.Addr) {
	if !isLoopback(addr) && !s.config.ACLEnable {
		s.log.Warnf("the broker listens on %s without access control (ACL), so whoever can reach it can read, send and delete: set aclEnable=true", addr)
	}
}

func isLoopback(addr net.Addr) bool { return addr.(*net.TCPAddr).IP.IsLoopback() }

// dialable returns an address at which this machine reaches ln.
func dialable(ln net.Listener) string {
	addr := ln.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(addr.Port))
	}
	return addr.String()
}
