package rmqtest

import (
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Server is one broker or NameServer. It keeps its address and its data across restarts.
type Server struct {
	cluster *Cluster
	node    *node
}

// Broker returns broker i, counted from 0 in the order of their start.
func (c *Cluster) Broker(i int) *Server {
	c.t.Helper()
	return c.server("broker", c.shared.allBrokers(), i)
}

// NameServerAt returns NameServer i, counted from 0.
func (c *Cluster) NameServerAt(i int) *Server {
	c.t.Helper()
	return c.server("NameServer", c.shared.nameServerNodes, i)
}

func (c *Cluster) server(kind string, nodes []*node, i int) *Server {
	c.t.Helper()
	if i < 0 || i >= len(nodes) {
		c.t.Fatalf("rmqtest: there is no %s %d: the cluster has %d, counted from 0", kind, i, len(nodes))
	}
	return &Server{c, nodes[i]}
}

// AddBroker starts one more master, with the topics that the test has created.
// Under [WithReplicas] it starts a group, and returns its leader.
func (c *Cluster) AddBroker() *Server {
	c.t.Helper()
	n, err := c.shared.addBroker()
	c.must(err)
	return &Server{c, n}
}

// Name returns the server's name, which for a broker is the Broker of its queues.
func (s *Server) Name() string { return s.node.name }

// Addr returns the server's "host:port".
func (s *Server) Addr() string { return s.node.addr }

// Stop ends the server cleanly, and returns once a broker has left the routes and, if it
// led a group that still has a majority, another has taken its place.
// It does nothing if the server is not running.
func (s *Server) Stop() {
	s.cluster.t.Helper()
	s.halt(true)
}

// Crash is Stop in the manner of kill -9: the server tells nobody and saves nothing.
func (s *Server) Crash() {
	s.cluster.t.Helper()
	s.halt(false)
}

// Restart starts the server, after stopping it if it runs. It returns once
// every running NameServer knows every running broker.
func (s *Server) Restart() {
	c := s.cluster
	c.t.Helper()
	s.Stop()
	c.must(s.node.start())
	c.await("the brokers to register", c.shared.routesSettled)
}

func (s *Server) halt(cleanly bool) {
	c := s.cluster
	c.t.Helper()
	c.must(s.node.halt(cleanly))
	c.shared.control.Drop(s.node.addr)
	c.await(s.node.name+" to leave the routes", c.shared.routesSettled)
}

// routesSettled returns nil once the NameServers list exactly the running brokers.
// It leaves out the NameServers on which a fault is meant to prevent that.
func (s *Shared) routesSettled() error { return s.listed(s.allBrokers()) }

func (s *Shared) listed(brokers []*node) error {
	for _, ns := range running(s.nameServerNodes) {
		if s.faults.mayFail(ns, protocol.ReqRegisterBroker) {
			continue
		}
		info, err := fetch[protocol.ClusterInfo](s, ns, protocol.ReqClusterInfo, nil)
		if err != nil {
			return err
		}
		for _, group := range s.groups(brokers) {
			if err := listedIn(&info, group); err != nil {
				return fmt.Errorf("%s: %w", ns.name, err)
			}
		}
	}
	return nil
}
