package rmqtest

import (
	"errors"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/gateway"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

// GRPC returns the address of the cluster's gRPC port, for any gRPC client of RocketMQ 5. The first call opens it.
// It serves all brokers, and stays up when they stop.
func (c *Cluster) GRPC() string {
	c.t.Helper()
	addr, err := c.shared.GRPC()
	c.must(err)
	return addr
}

// GRPCClient is [Cluster.Client] for the gRPC port. Faults on requests apply between that port and the brokers,
// where they cannot tell one such client from another.
func (c *Cluster) GRPCClient(options ...rocketmq.Option) *rocketmq.Client {
	c.t.Helper()
	return c.newClient(rmqgrpc.NewClient, c.GRPC(), options)
}

// GRPC is [Cluster.GRPC] for TestMain.
func (s *Shared) GRPC() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", errors.New("the cluster is closed")
	}
	if s.gateway == nil {
		if err := s.startGateway(); err != nil {
			return "", fmt.Errorf("open the gRPC port: %w", err)
		}
	}
	return s.gateway.Addr().String(), nil
}

func (s *Shared) startGateway() error {
	addr, release, err := s.network.reserve()
	if err != nil {
		return err
	}
	s.releases = append(s.releases, release)
	ln, err := s.network.listen(addr)
	if err != nil {
		return err
	}
	settings := s.config
	config := gateway.Config{
		Broker: func() *broker.Config { return &settings }, ACL: s.policy, Dial: listener.Dial(s.faults.dialer(s.network, new(caller))).WithTLS(s.clientTLS),
		Now: s.clock.Now, Log: s.serverLog.WithField("server", "gateway"), OnPanic: s.panics.add,
	}
	if settings.NameServers = s.nameServerAddrs(); s.certs != nil {
		config.TLS, settings.TLSMode = s.certs.Server(), "enforcing"
	}
	s.gateway = gateway.Start(ln, config)
	return nil
}
