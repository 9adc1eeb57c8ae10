package apache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

// Cluster is a set of running servers with their data in one temporary directory.
type Cluster struct {
	Version     Version
	NameServers []*Server
	Masters     []*Server // the brokers that started as masters
	Replicas    []*Server // in the order of their masters
	Proxies     []*Server
	Controller  string // the controller's address, in that mode

	config Config
	dist   *Distribution
	dir    string
	ports  []*process.Port
	named  int // the broker names given out
}

// Start returns once every broker has registered; ctx bounds only that wait. A replica may need some
// seconds more to catch up, and sends to its master fail until then.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("start Apache RocketMQ: %w", err)
	}
	dist, err := Resolve(ctx, config.Version)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "apache-"+string(config.Version)+"-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Version: config.Version, config: config, dist: dist, dir: dir}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start Apache RocketMQ %s: %w", config.Version, err), c.Close())
	}
	return c, nil
}

// NameServer returns the addresses to give a client, separated by semicolons.
func (c *Cluster) NameServer() string {
	if c.config.Join != "" {
		return c.config.Join
	}
	var addrs []string
	for _, s := range c.NameServers {
		addrs = append(addrs, s.Addr)
	}
	return strings.Join(addrs, ";")
}

// Env returns the variables that point the behaviour tests at the cluster.
func (c *Cluster) Env() []string {
	env := []string{"RMQ_TEST_NAMESRV=" + c.NameServer(), "RMQ_TEST_BROKER=apache-" + string(c.Version)}
	if len(c.Proxies) > 0 {
		env = append(env, "RMQ_TEST_PROXY="+c.Proxies[0].Addr, "RMQ_TEST_GRPC="+c.Proxies[0].GRPCAddr)
	}
	return env
}

// Servers returns the NameServers, the masters, the replicas and the proxies.
func (c *Cluster) Servers() []*Server {
	return slices.Concat(c.NameServers, c.Masters, c.Replicas, c.Proxies)
}

// AddMaster starts one more master like the others, and returns its name once it has registered.
func (c *Cluster) AddMaster(ctx context.Context) (string, error) {
	masters, replicas := len(c.Masters), len(c.Replicas)
	if err := c.addBroker(); err != nil {
		return "", err
	}
	return c.Masters[masters].Name, c.startServers(ctx, c.Masters[masters:], c.Replicas[replicas:])
}

// Remove kills the brokers of that name, and takes them off the cluster's lists.
func (c *Cluster) Remove(broker string) {
	remove := func(s *Server) bool {
		if s.Name == broker {
			s.Kill()
		}
		return s.Name == broker
	}
	c.Masters, c.Replicas = slices.DeleteFunc(c.Masters, remove), slices.DeleteFunc(c.Replicas, remove)
}

// Close kills the servers, since a graceful stop takes up to 15 s, and removes their data.
func (c *Cluster) Close() error {
	for _, s := range c.Servers() {
		if s.Process != nil {
			s.Kill()
		}
	}
	for _, port := range c.ports {
		port.Release()
	}
	return os.RemoveAll(c.dir)
}

func (c *Cluster) start(ctx context.Context) error {
	if c.config.Replication == Controller {
		port, err := c.claimPort()
		if err != nil {
			return err
		}
		c.Controller = port.Addr()
	}
	if c.config.Join == "" {
		if err := c.addNameServers(); err != nil {
			return err
		}
	}
	if !c.config.NoBrokers {
		for range max(1, c.config.Masters) {
			if err := c.addBroker(); err != nil {
				return err
			}
		}
	}
	for range c.config.Proxies {
		if err := c.addProxy(ctx); err != nil {
			return err
		}
	}
	return c.startServers(ctx, c.NameServers, c.Masters, c.Replicas, c.Proxies)
}

// startServers starts each wave once the one before is up.
func (c *Cluster) startServers(ctx context.Context, waves ...[]*Server) error {
	// A broker that misses its NameServer waits 10 s to try again, and a controller elects whoever comes first.
	for _, wave := range waves {
		group, ctx := errgroup.WithContext(ctx)
		for _, s := range wave {
			group.Go(func() error {
				if err := s.start(ctx); err != nil || slices.Contains(c.NameServers, s) || slices.Contains(c.Proxies, s) {
					return err
				}
				return c.awaitRegistered(ctx, s)
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) addNameServers() error {
	for i := range max(1, c.config.NameServers) {
		settings := Settings{"bindAddress": "127.0.0.1"}
		if i == 0 && c.config.Replication == Controller {
			settings = settings.with(c.config.controllerSettings(c.Controller))
		}
		jvm := JVM{Main: "org.apache.rocketmq.namesrv.NamesrvStartup"}
		s, err := c.newServer("namesrv", jvm, settings.with(c.config.NameServerSettings))
		if err != nil {
			return err
		}
		c.NameServers = append(c.NameServers, s)
	}
	return nil
}

// addBroker prepares a master and its replica under the next name.
func (c *Cluster) addBroker() error {
	if c.named == 26 {
		return errors.New("all 26 letters have been given to masters")
	}
	jvm := JVM{
		Main:       "org.apache.rocketmq.broker.BrokerStartup",
		Properties: c.config.BrokerProperties,
		FullSize:   c.config.FullSize,
	}
	name := "broker-" + string(rune('a'+c.named))
	c.named++
	identity := Settings{"brokerName": name, "namesrvAddr": c.NameServer()}
	for j, role := range c.config.roles(c.Controller) {
		s, err := c.newServer(name, jvm, c.config.brokerSettings().with(identity, role, c.config.BrokerSettings))
		if err == nil && c.config.ACL != "" {
			err = writeConf(s.Home(), "plain_acl.yml", c.config.ACL)
		}
		if err != nil {
			return err
		}
		if j == 0 {
			c.Masters = append(c.Masters, s)
		} else {
			c.Replicas = append(c.Replicas, s)
		}
	}
	return nil
}

func (c *Cluster) newServer(name string, jvm JVM, settings Settings) (*Server, error) {
	port, err := c.claimPort()
	if err != nil {
		return nil, err
	}
	number := strconv.Itoa(port.Number)
	jvm.Home = filepath.Join(c.dir, name+"-"+number)
	jvm.TLS = c.config.TLS
	s := &Server{Name: name, Addr: port.Addr(), dist: c.dist, jvm: jvm, ready: "boot success"}
	return s, s.configure(settings.with(Settings{"listenPort": number, "haListenPort": strconv.Itoa(port.Number + 1)}))
}

func (c *Cluster) claimPort() (*process.Port, error) {
	port, err := process.ClaimPort()
	if err == nil {
		c.ports = append(c.ports, port)
	}
	return port, err
}
