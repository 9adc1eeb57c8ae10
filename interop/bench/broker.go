package bench

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

// server is a running broker with its NameServer.
type server struct {
	kind broker
	addr string // what clients are given
	pid  int
	// behind is the broker of a proxy or a gateway, where topics are made, filled and read back.
	behind *server
	relay  *relay // nil if clients connect directly
	// chill restarts the broker with its files out of the page cache. Apache has none, because its JVM would be cold.
	chill func(context.Context) error
	stop  func() error // also deletes the data
}

func (r *run) startApache(ctx context.Context, syncFlush bool) (*server, error) {
	config := apache.Config{Version: apache.V5, FullSize: !r.Small}
	if syncFlush {
		config.BrokerSettings = apache.Settings{"flushDiskType": "SYNC_FLUSH"}
	}
	cluster, err := apache.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	return &server{kind: apache5, addr: cluster.NameServer(), pid: cluster.Masters[0].PID(), stop: cluster.Close}, nil
}

// startDistantApache starts a broker that clients reach through a relay.
func (r *run) startDistantApache(ctx context.Context) (*server, error) {
	cluster, err := apache.Start(ctx, apache.Config{Version: apache.V5, FullSize: !r.Small, BrokerSettings: apache.Settings{"brokerIP1": relayHost}})
	if err != nil {
		return nil, err
	}
	relay, err := startRelay(cluster.Masters[0].Addr)
	if err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	stop := func() error { return errors.Join(relay.listener.Close(), cluster.Close()) }
	return &server{kind: distant, addr: cluster.NameServer(), pid: cluster.Masters[0].PID(), relay: relay, stop: stop}, nil
}

// startProxy starts a proxy with a broker of its own. The figures for the broker are the proxy's.
func (r *run) startProxy(ctx context.Context) (*server, error) {
	cluster, err := apache.Start(ctx, apache.Config{Version: apache.V5, Proxies: 1, FullSize: !r.Small})
	if err != nil {
		return nil, err
	}
	behind := &server{kind: apache5, addr: cluster.NameServer(), pid: cluster.Masters[0].PID()}
	return &server{kind: proxy, addr: cluster.Proxies[0].GRPCAddr, pid: cluster.Proxies[0].PID(), behind: behind, stop: cluster.Close}, nil
}

func (s *server) direct() *server { return cmp.Or(s.behind, s) }

// startOurs starts `rmq dev` or the bare server.
func (r *run) startOurs(ctx context.Context, kind broker, syncFlush bool) (*server, error) {
	dir, dirErr := os.MkdirTemp(r.dir, "server-")
	port, portErr := process.ClaimPort()
	grpcPort, grpcErr := process.ClaimPort()
	if err := errors.Join(dirErr, portErr, grpcErr); err != nil {
		return nil, err
	}
	data := filepath.Join(dir, "data")
	program, args := "rmq", []string{"dev", "--namesrv-listen", port.Addr(), "--broker-listen", port.NextAddr(), "--grpc-listen", grpcPort.Addr(), "--data", data}
	if syncFlush {
		args = append(args, "--flush", "sync")
	}
	if kind == noBroker {
		program, args = "bare", []string{port.Addr(), data}
	}
	s := &server{kind: kind, addr: port.Addr()}
	if kind == gateway {
		s.addr, s.behind = grpcPort.Addr(), &server{kind: bundled, addr: port.Addr()}
	}
	var running *process.Process
	start := func(ctx context.Context) (err error) {
		if running, err = process.Start(exec.Command(r.program(program), args...), filepath.Join(dir, "output.log")); err != nil {
			return err
		}
		s.pid, s.direct().pid = running.PID(), running.PID()
		return running.AwaitOutput(ctx, "Ready")
	}
	s.chill = func(ctx context.Context) error {
		if err := errors.Join(running.Signal(os.Interrupt), running.Wait(), evict(data)); err != nil {
			return err
		}
		return start(ctx)
	}
	s.stop = func() error {
		if running != nil {
			running.Kill()
		}
		port.Release()
		grpcPort.Release()
		return os.RemoveAll(dir)
	}
	if err := start(ctx); err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *server) administer(ctx context.Context, do func(*admin.Admin) error) error {
	client, err := rocketmq.NewClient(s.direct().addr)
	if err != nil {
		return err
	}
	return errors.Join(do(admin.New(client)), client.Close(ctx))
}

// createTopic returns once clients can find the topic.
func (s *server) createTopic(ctx context.Context, topic string, queues int) error {
	if s.kind == noBroker {
		return nil
	}
	return s.administer(ctx, func(a *admin.Admin) error {
		if err := a.CreateTopic(ctx, topic, admin.TopicConfig{WriteQueues: queues}); err != nil {
			return err
		}
		for ctx.Err() == nil {
			if routes, _ := a.Routes(ctx, topic); len(routes) > 0 {
				return nil
			}
			time.Sleep(20 * time.Millisecond)
		}
		return ctx.Err()
	})
}

// createPopGroup has the broker tell Java's push consumer to pop.
func (s *server) createPopGroup(ctx context.Context, group, topic string) error {
	return s.administer(ctx, func(a *admin.Admin) error {
		if err := a.CreateGroup(ctx, group, admin.GroupConfig{}); err != nil {
			return err
		}
		return a.SetConsumeMode(ctx, group, topic, admin.ModePop)
	})
}

// settle gives the broker up to a second to finish what the last round left it.
func (s *server) settle() {
	const window = 40 * time.Millisecond
	flushDisks()
	for range time.Second / window {
		m := meter{pid: s.pid}
		m.lap()
		time.Sleep(window)
		if m.lap(); m.cpu < window/5 {
			return
		}
	}
}
