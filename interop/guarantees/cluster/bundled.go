package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

// Bundled describes a cluster of rmq processes: two NameServers, and two masters or one replica group.
type Bundled struct {
	Dir       string // for the program, the data and the logs
	Replicas  bool
	SyncFlush bool
	GRPC      bool // Each broker also has a gRPC port, which fails with it.
}

type bundledCluster struct {
	Bundled
	nodes   []Node
	masters int // ever started
	ports   []*process.Port
	proxies []*proxy.Proxy
}

// StartBundled builds rmq, which needs the working directory to be in this repository, and starts the servers.
func StartBundled(ctx context.Context, config Bundled) (Cluster, error) {
	c := &bundledCluster{Bundled: config}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *bundledCluster) Nodes() []Node { return c.nodes }

func (c *bundledCluster) Traits() Traits {
	return Traits{Rules: history.Rules{Lease: lease, OffsetLag: 3 * time.Second, KeepsOwners: true, ProxyPicksQueues: c.GRPC}, Version5: true}
}

func (c *bundledCluster) Replicated(ctx context.Context, topic string) error {
	return allRouted(ctx, c, topic)
}

func (c *bundledCluster) AddMaster(ctx context.Context) (string, error) {
	if c.masters == 26 {
		return "", errors.New("all 26 letters have been given to masters")
	}
	name := c.nextName()
	if err := c.addBroker(name, ""); err != nil {
		return "", err
	}
	return name, c.nodes[len(c.nodes)-1].Restart(ctx)
}

func (c *bundledCluster) nextName() string {
	c.masters++
	return "broker-" + string(rune('a'+c.masters-1))
}

func (c *bundledCluster) Remove(broker string) {
	c.nodes = slices.DeleteFunc(slices.Clone(c.nodes), func(n Node) bool {
		if n.Broker == broker {
			n.Kill()
		}
		return n.Broker == broker
	})
}

func (c *bundledCluster) Close() error {
	for _, n := range c.nodes {
		n.Kill()
	}
	for _, p := range c.proxies {
		p.Close()
	}
	for _, port := range c.ports {
		port.Release()
	}
	return nil
}

func (c *bundledCluster) start(ctx context.Context) error {
	if err := process.BuildRmq(ctx, c.program()); err != nil {
		return err
	}
	err := errors.Join(c.add("namesrv", "", ""), c.add("namesrv", "", ""))
	if c.Replicas {
		err = errors.Join(err, c.addGroup(c.nextName()))
	} else {
		err = errors.Join(err, c.addBroker(c.nextName(), ""), c.addBroker(c.nextName(), ""))
	}
	for _, n := range c.nodes {
		if err == nil && !n.Proxy {
			err = n.Restart(ctx)
		}
	}
	return err
}

func (c *bundledCluster) program() string { return filepath.Join(c.Dir, "rmq.exe") }

// addGroup has each replica reach each other one through a proxy of its own.
func (c *bundledCluster) addGroup(name string) error {
	const size = 3
	var addrs [size]string
	var links [size][]*proxy.Proxy
	for i := range size {
		port, err := c.claimPort()
		if err != nil {
			return err
		}
		addrs[i] = port.Addr()
	}
	for i := range size {
		var peers []string
		for j, addr := range addrs {
			if i != j {
				p, err := proxy.Start(addr)
				if err != nil {
					return err
				}
				c.proxies, links[i], links[j], addr = append(c.proxies, p), append(links[i], p), append(links[j], p), p.Addr()
			}
			peers = append(peers, fmt.Sprintf("n%d-%s", j, addr))
		}
		if err := c.addBroker(name, fmt.Sprintf("enableDLegerCommitLog=true\ndLegerSelfId=n%d\ndLegerPeers=%s\n", i, strings.Join(peers, ";"))); err != nil {
			return err
		}
		c.nodes[len(c.nodes)-1].Isolate = func(isolated bool) {
			mode := proxy.Pass
			if isolated {
				mode = proxy.BlackHole
			}
			for _, p := range links[i] {
				p.Set(mode)
			}
		}
	}
	return nil
}

func (c *bundledCluster) addBroker(name, settings string) error {
	if c.SyncFlush {
		settings += "flushDiskType=SYNC_FLUSH\n"
	}
	return c.add("broker", name, settings+fmt.Sprintf(`brokerName=%s
namesrvAddr=%s
lockMaxLiveTime=%d
messageDelayLevel=%s
transactionTimeOut=1000
transactionCheckInterval=500
transactionCheckMax=100000
`, name, strings.Join(Addrs(NameServers(c)), ";"), lease.Milliseconds(), strings.Repeat("1s ", 17)+"1s"))
}

func (c *bundledCluster) add(command, broker, settings string) error {
	port, err := c.claimPort()
	if err != nil {
		return err
	}
	home := filepath.Join(c.Dir, fmt.Sprint(command, "-", port.Number))
	s := &rmqServer{home: home, command: []string{c.program(), command, "--listen", port.Addr(), "--data", home, "--config", home + ".conf", "--log-level", "info"}}
	if c.GRPC && broker != "" {
		s.command = append(s.command, "--grpc-listen", port.NextAddr())
		c.nodes = append(c.nodes, Node{Process: s, Proxy: true, Addr: port.NextAddr()})
	}
	c.nodes = append(c.nodes, Node{Process: s, Broker: broker, Addr: port.Addr()})
	return os.WriteFile(home+".conf", []byte(settings), 0o600)
}

func (c *bundledCluster) claimPort() (*process.Port, error) {
	port, err := process.ClaimPort()
	if err == nil {
		c.ports = append(c.ports, port)
	}
	return port, err
}

// rmqServer follows a server from one process to the next, each with a log of its own.
type rmqServer struct {
	*process.Process
	command []string
	home    string
	starts  int
}

func (s *rmqServer) Kill() {
	if s.Process != nil {
		s.Process.Kill()
	}
}

func (s *rmqServer) Restart(ctx context.Context) error {
	s.Kill()
	s.starts++
	p, err := process.Start(exec.Command(s.command[0], s.command[1:]...), fmt.Sprintf("%s.%d.log", s.home, s.starts))
	if err != nil {
		return err
	}
	s.Process = p
	return p.AwaitOutput(ctx, "Ready")
}
