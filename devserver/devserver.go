// Package devserver runs a RocketMQ NameServer and broker inside a Go program.
// They speak Apache's protocol, so any RocketMQ client can use them.
//
//	srv, err := devserver.Start(ctx)
//	...
//	defer srv.Close(context.Background())
//	client, err := rocketmq.NewClient(srv.NameServer())
//
// In tests, package rmqtest adds faults, a clock and clean-up. It also stops the two
// goroutines that importing the servers' event loop starts, which a leak check would report.
package devserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/namesrv"
)

// Server is a running NameServer, a running broker, or both.
type Server struct {
	nameServer  *namesrv.NameServer
	brokers     []*broker.Broker // one, or the replicas of a group
	brokerBound net.Addr
	gateways    gateways
	reloader    reloader
	nameServers []string
	dataDir     string
	temporary   bool

	failed  chan struct{}
	closing sync.Once
	stopped chan struct{}
	stopErr error

	observable
}

type observable = broker.Observable // Embedding an alias keeps the field unexported.

// Start runs a NameServer and a broker, which are ready for clients when it returns.
// ctx bounds only the start.
func Start(ctx context.Context, options ...Option) (*Server, error) {
	return start(ctx, true, true, options)
}

// StartNameServer runs a NameServer alone. Of the settings it takes those for
// listening, TLS and connections.
func StartNameServer(ctx context.Context, options ...Option) (*Server, error) {
	return start(ctx, true, false, options)
}

// StartBroker runs a broker alone. It registers with each NameServer in the
// setting namesrvAddr, and keeps trying those that are down.
func StartBroker(ctx context.Context, options ...Option) (*Server, error) {
	return start(ctx, false, true, options)
}

func start(ctx context.Context, withNameServer, withBroker bool, options []Option) (*Server, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	settings, err := newSettings(withNameServer, withBroker, options)
	if err != nil {
		return nil, err
	}
	s := &Server{failed: make(chan struct{}), stopped: make(chan struct{})}
	if err := s.launch(ctx, settings); err != nil {
		return nil, errors.Join(err, s.Close(context.WithoutCancel(ctx)))
	}
	return s, nil
}

// NameServer returns the address to give to clients. For a broker that runs
// alone it lists the NameServers that the broker registers with.
func (s *Server) NameServer() string { return strings.Join(s.nameServers, ";") }

// Broker returns the address that routes give for the broker, or "" if there is no broker.
// Of a group it returns the first replica, which need not be the master.
func (s *Server) Broker() string {
	if len(s.brokers) == 0 {
		return ""
	}
	return s.brokers[0].Addr()
}

// Listening returns the addresses that the servers are bound to, nil for one that is not running here.
func (s *Server) Listening() (nameServer, broker net.Addr) {
	if s.nameServer != nil {
		nameServer = s.nameServer.Addr()
	}
	return nameServer, s.brokerBound
}

// DataDir returns the directory that holds the data, or "" for a NameServer that keeps none.
func (s *Server) DataDir() string { return s.dataDir }

// Failed is closed if a broker stops itself, which it does after a panic that may have broken its state.
// [Server.Close] then returns the cause, and a new start recovers the data. Other panics are logged and fail one request.
func (s *Server) Failed() <-chan struct{} { return s.failed }

// Close takes the broker out of the routes, puts its data on disk, and stops both servers.
// If ctx ends first it returns the context's error while the stop goes on; a later call waits again.
func (s *Server) Close(ctx context.Context) error {
	s.closing.Do(func() { go s.stop() })
	select {
	case <-s.stopped:
	case <-ctx.Done():
	}
	select {
	case <-s.stopped: // even if ctx has ended too
		return s.stopErr
	default:
		return fmt.Errorf("stop the servers: %w", ctx.Err())
	}
}

func (s *Server) stop() {
	defer close(s.stopped)
	s.reloader.close()
	s.gateways.close()
	if err := s.closeBrokers(); err != nil {
		s.stopErr = fmt.Errorf("stop the broker: %w", err)
	}
	if s.nameServer != nil {
		s.nameServer.Close()
	}
	if s.temporary {
		s.stopErr = errors.Join(s.stopErr, os.RemoveAll(s.dataDir))
	}
}
