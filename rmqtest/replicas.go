package rmqtest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// WithReplicas makes each broker a replica group of n, which must be 3, or leaves it alone if n is 1, the default.
// [Cluster.Broker] then counts replicas: 0 to 2 are broker-a, 3 to 5 broker-b. See [Cluster.Leader].
func WithReplicas(n int) Option {
	return option(func(s *settings) error {
		if s.replicated = n > 1; n != 1 && n != replica.Size {
			return fmt.Errorf("WithReplicas needs 1 or %d, not %d", replica.Size, n)
		}
		return nil
	})
}

// replicaSlot is a node's place in a replica group.
type replicaSlot struct {
	index    int
	peers    []string
	secret   string
	isolated atomic.Bool
}

func (s *replicaSlot) configure(cfg *broker.Config, env *broker.Environment, on network) (err error) {
	cfg.JoinGroup(s.index, s.peers, s.secret)
	env.Isolated = s.isolated.Load
	env.ReplicaListener, err = on.listen(s.peers[s.index])
	return err
}

// startGroup needs s.mu, and returns the leader.
func (s *Shared) startGroup(name string) (leader *node, err error) {
	peers, secret := make([]string, replica.Size), rand.Text()
	for i := range peers {
		var release func()
		if peers[i], release, err = s.network.reserve(); err != nil {
			return nil, fmt.Errorf("find a port for %s: %w", name, err)
		}
		s.releases = append(s.releases, release)
	}
	for i := range peers {
		n, err := s.newNode(name, &replicaSlot{index: i, peers: peers, secret: secret}, s.runBroker)
		if err != nil {
			return nil, err
		}
		s.brokerNodes = append(s.brokerNodes, n)
	}
	group := s.brokerNodes[len(s.brokerNodes)-replica.Size:]
	if err := poll(s.startLimit(), func() error { return s.listed(group) }); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	if leader = masterOf(group); leader == nil {
		leader = group[0]
	}
	return leader, nil
}

// groups divides brokers by name.
func (s *Shared) groups(brokers []*node) [][]*node {
	size := 1
	if s.replicated {
		size = replica.Size
	}
	return slices.Collect(slices.Chunk(brokers, size))
}

func connected(group []*node) []*node {
	return slices.DeleteFunc(running(group), func(n *node) bool { return n.replicaSlot != nil && n.replicaSlot.isolated.Load() })
}

func hasMajority(group []*node) bool { return len(connected(group)) > len(group)/2 }

func masterOf(group []*node) *node {
	for _, n := range connected(group) {
		if _, master := n.role(); master {
			return n
		}
	}
	return nil
}

// masters returns the master of each group that can have one, after waiting out an election.
func (s *Shared) masters() (masters []*node) {
	for _, group := range s.groups(s.allBrokers()) {
		_ = poll(s.patience, func() error { // A caller that misses a master says what it lacks.
			if master := masterOf(group); master != nil {
				masters = append(masters, master)
			} else if hasMajority(group) {
				return errors.New("no master")
			}
			return nil
		})
	}
	return masters
}

// listedIn returns nil if the routes show a group as it is.
func listedIn(info *protocol.ClusterInfo, group []*node) error {
	name := group[0].name
	addrs := info.Brokers[name].Addrs
	if master := masterOf(group); hasMajority(group) && (master == nil || addrs[protocol.MasterID] != master.addr) {
		return fmt.Errorf("it lacks the master of %s", name)
	}
	for _, n := range group {
		listed := false
		for _, addr := range addrs {
			listed = listed || addr == n.addr
		}
		// A replica with no data cannot join without both of the others.
		member, _ := n.role()
		if listed && !n.isRunning() || !listed && (member || len(connected(group)) == len(group)) {
			return fmt.Errorf("it lists %s at %s: %t", name, n.addr, listed)
		}
	}
	return nil
}

// Leader returns the leader of broker-a, once the routes show it as the master. Use [Server.Crash] to kill it and
// [Server.Isolate] to cut it off.
func (c *Cluster) Leader() *Server {
	c.t.Helper()
	return c.Broker(0).Leader()
}

// Leader is [Cluster.Leader] for this broker's group. An isolated replica does not count, whatever it believes.
func (s *Server) Leader() *Server {
	c := s.cluster
	c.t.Helper()
	group := slices.DeleteFunc(c.shared.allBrokers(), func(n *node) bool { return n.name != s.node.name })
	if len(group) == 0 {
		c.t.Fatalf("rmqtest: %s is not a broker", s.node.name)
	}
	var leader *node
	c.await("a leader of "+s.node.name, func() error {
		if leader = masterOf(group); leader == nil {
			return fmt.Errorf("%d of its %d brokers are running and connected", len(connected(group)), len(group))
		}
		return c.shared.listed(group)
	})
	return &Server{c, leader}
}

// Isolate silently cuts a replica off from the other two, until [Server.Rejoin]. Clients and NameServers still reach
// it. It returns at once, so a leader is still in the routes and has yet to notice.
func (s *Server) Isolate() {
	s.cluster.t.Helper()
	s.replicaSlot().isolated.Store(true)
}

// Rejoin ends [Server.Isolate].
func (s *Server) Rejoin() {
	s.cluster.t.Helper()
	s.replicaSlot().isolated.Store(false)
}

// LoseDisk crashes a replica and deletes its data. After [Server.Restart] it copies that of the other two.
func (s *Server) LoseDisk() {
	s.cluster.t.Helper()
	s.replicaSlot()
	s.Crash()
	s.cluster.must(os.RemoveAll(s.cluster.shared.dirOf(s.node)))
}

func (s *Server) replicaSlot() *replicaSlot {
	s.cluster.t.Helper()
	if s.node.replicaSlot == nil {
		s.cluster.t.Fatalf("rmqtest: %s is not a replica: start the cluster with WithReplicas(%d)", s.node.name, replica.Size)
	}
	return s.node.replicaSlot
}
