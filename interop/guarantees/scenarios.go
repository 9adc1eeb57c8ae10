package guarantees

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/check"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/cluster"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// Scenario is a cluster with the faults that suit it. Its Config is a short round with each kind of fault once.
type Scenario struct {
	Config
	start func(ctx context.Context, dir string) (cluster.Cluster, error)
}

// Scenarios returns all of them by name.
func Scenarios() map[string]Scenario {
	failovers := []history.FaultKind{history.KillLeader, history.FreezeLeader, history.IsolateLeader}
	all := map[string]Scenario{
		"bundled":            onBundled(cluster.Bundled{}, CommonFaults()),
		"bundled-sync":       onBundled(cluster.Bundled{SyncFlush: true}, CommonFaults()),
		"bundled-grpc":       onBundled(cluster.Bundled{GRPC: true}, CommonFaults()),
		"bundled-failover":   onBundled(cluster.Bundled{Replicas: true}, failovers),
		"bundled-replicated": onBundled(cluster.Bundled{Replicas: true}, append(CommonFaults(), failovers...)),
		"bundled-operator":   operated(onBundled(cluster.Bundled{}, history.Actions())),
	}
	for _, v := range apache.Versions() {
		all["apache-"+string(v)] = onApache(v, apache.Alone, CommonFaults()...)
		all["apache-"+string(v)+"-operator"] = operated(onApache(v, apache.Alone, history.Actions()...))
		// With the default seed the new members come first, before any commit was made to the slave as a stand-in.
		slave := onApache(v, apache.SyncSlave, history.DrainSlaveAfterStart, history.DrainSlave)
		slave.Steady = 25 * time.Second // so that commits are old enough for a rewind past them to count
		all["apache-"+string(v)+"-slave"] = slave
	}
	controller := onApache(apache.V5, apache.Controller, history.KillLeader)
	controller.FailoverLimit = time.Second
	all["apache-"+string(apache.V5)+"-controller"] = controller
	all["apache-"+string(apache.V5)+"-grpc"] = Scenario{
		shortRound(500, append(CommonFaults(), history.KillProxy, history.FreezeProxy)),
		func(ctx context.Context, _ string) (cluster.Cluster, error) { return cluster.StartApacheProxies(ctx) },
	}
	return all
}

func shortRound(rate int, kinds []history.FaultKind) Config {
	return Config{Seed: 1, Kinds: kinds, Faults: len(kinds), Rate: rate, Steady: 4 * time.Second}
}

// operated has each action find the groups once stopped and once running. It waits for much, so its load is light.
func operated(s Scenario) Scenario {
	s.Faults, s.Rate, s.Steady = 2*s.Faults, s.Rate/2, time.Second
	return s
}

func onBundled(config cluster.Bundled, kinds []history.FaultKind) Scenario {
	return Scenario{shortRound(2000, kinds), func(ctx context.Context, dir string) (cluster.Cluster, error) {
		config.Dir = dir
		return cluster.StartBundled(ctx, config)
	}}
}

func onApache(v apache.Version, replication apache.Replication, kinds ...history.FaultKind) Scenario {
	return Scenario{shortRound(300, kinds), func(ctx context.Context, _ string) (cluster.Cluster, error) {
		return cluster.StartApache(ctx, v, replication)
	}}
}

// Only returns the scenario with just the named ones of its faults, each as often as before.
func (s Scenario) Only(names ...string) (Scenario, error) {
	var kinds []history.FaultKind
	for _, name := range names {
		if !slices.Contains(s.Kinds, history.FaultKind(name)) {
			return s, fmt.Errorf("fault %q is not one of %v", name, s.Kinds)
		}
		kinds = append(kinds, history.FaultKind(name))
	}
	s.Kinds, s.Faults = kinds, s.Faults/len(s.Kinds)*len(kinds)
	return s, nil
}

// Check starts the cluster, runs the scenario and judges it. A report may come with an error, as Run's history does.
func (s Scenario) Check(ctx context.Context) (*check.Report, error) {
	c, err := s.start(ctx, s.Dir)
	if err != nil {
		return nil, err
	}
	h, err := Run(ctx, c, s.Config)
	if err = errors.Join(err, c.Close()); h == nil || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err()) // what an interrupted run still owes is not lost
	}
	return check.History(h), err
}
