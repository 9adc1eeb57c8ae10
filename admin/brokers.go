package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/javaprops"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Broker is one broker process.
type Broker struct {
	// Cluster is its brokerClusterName.
	Cluster string `json:"cluster"`
	// Name is shared by a master and its replicas.
	Name string `json:"name"`
	// ID is 0 for the master.
	ID int `json:"id"`
	// Address is the host:port that the broker advertises.
	Address string `json:"address"`

	missing *protocol.KnownBroker
}

// Brokers lists the registered masters and replicas, by name and id. It asks only a NameServer.
// Brokers that are missing are named in a [*PartialError].
func (a *Admin) Brokers(ctx context.Context, options ...Option) ([]Broker, error) {
	groups, err := a.allBrokers(ctx)
	if err == nil {
		groups, err = narrow(groups, options)
	}
	if err != nil {
		return nil, err
	}
	return gather(groups.members(), func(b Broker) ([]Broker, error) { return one(b, nil) })
}

// BrokerStats is a broker's own account of its work.
type BrokerStats struct {
	// Broker is the one that answered.
	Broker Broker `json:"broker"`
	// Version is the release, such as "V5_5_0".
	Version string `json:"version"`
	// SendRate and ConsumeRate are recent messages per second.
	SendRate    float64 `json:"sendRate"`
	ConsumeRate float64 `json:"consumeRate"`
	// CountsAll is true for Apache's brokers. Their rates count retries and timers as sends, and browsing as consumption.
	CountsAll bool `json:"countsAll"`
	// Received and Delivered count messages since the broker started.
	Received  int64 `json:"received"`
	Delivered int64 `json:"delivered"`
	// DiskUsed is how full the commit log's disk is, from 0 to 1.
	DiskUsed float64 `json:"diskUsed"`
	// Replication is set only by a replica of the bundled broker.
	Replication *Replication `json:"replication,omitempty"`
	// Figures is everything that the broker reported, under its own names.
	Figures map[string]string `json:"figures"`
}

// Replication is a broker's place in its replica group.
type Replication struct {
	// Role is "leader", "follower", "joining" or "failed".
	Role string `json:"role"`
	// Term rises with every election.
	Term int64 `json:"term"`
	// Lag is the bytes of log that the leader has committed and this broker has not applied.
	Lag int64 `json:"lag"`
}

// BrokerStats returns the figures of masters and replicas.
func (a *Admin) BrokerStats(ctx context.Context, options ...Option) ([]BrokerStats, error) {
	groups, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	stats, err := gather(groups.members(), func(b Broker) ([]BrokerStats, error) {
		figures, err := a.figuresOf(ctx, b)
		return one(BrokerStats{
			Broker:      b,
			Version:     figures["brokerVersionDesc"],
			SendRate:    firstNumber(figures["putTps"]),
			ConsumeRate: firstNumber(cmp.Or(figures["getTransferredTps"], figures["getTransferedTps"])),
			CountsAll:   figures["parkedRequests"] == "", // Only the bundled broker has this figure.
			Received:    int64(firstNumber(figures["msgPutTotalTodayNow"])),
			Delivered:   int64(firstNumber(figures["msgGetTotalTodayNow"])),
			DiskUsed:    firstNumber(figures["commitLogDiskRatio"]),
			Figures:     figures,
		}, err)
	})
	addReplication(stats)
	return stats, err
}

// figuresOf waits for one of Apache's brokers to take its first sample, a second after its start. Until then it fails.
func (a *Admin) figuresOf(ctx context.Context, b Broker) (map[string]string, error) {
	const tries, pause = 10, 300 * time.Millisecond
	for try := 1; ; try++ {
		body, err := query[protocol.KVTable](ctx, a, b.Address, protocol.ReqBrokerRuntime, nil)
		if err == nil || !strings.Contains(err.Error(), "NoSuchElementException") || try == tries || syncx.Sleep(ctx, pause) != nil {
			return body.Table, err
		}
	}
}

// addReplication also asks the leader about a follower's lag, since one that is cut off cannot know it.
func addReplication(stats []BrokerStats) {
	leaders := make(map[string]map[string]string)
	for _, s := range stats {
		if s.Broker.ID == 0 {
			leaders[s.Broker.Name] = s.Figures
		}
	}
	for i, s := range stats {
		if role := s.Figures[protocol.FigureReplicaRole]; role != "" {
			lag := max(firstNumber(s.Figures[protocol.FigureReplicaLag]), firstNumber(leaders[s.Broker.Name][protocol.FigureLagOf(s.Broker.ID)]))
			stats[i].Replication = &Replication{Role: role, Term: int64(firstNumber(s.Figures[protocol.FigureReplicaTerm])), Lag: int64(lag)}
		}
	}
}

// firstNumber gives 0 for a figure that is absent, negative (Apache's "unknown") or not finite.
func firstNumber(list string) float64 {
	first, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(list), ",", " "), " ")
	if n, err := strconv.ParseFloat(first, 64); err == nil && n > 0 && !math.IsInf(n, 0) {
		return n
	}
	return 0
}

// BrokerConfig is the configuration that a broker runs with.
type BrokerConfig struct {
	// Broker is the one that answered.
	Broker Broker `json:"broker"`
	// Settings has the keys of broker.conf.
	Settings map[string]string `json:"settings"`
}

// BrokerConfigs returns the configuration of masters and replicas.
func (a *Admin) BrokerConfigs(ctx context.Context, options ...Option) ([]BrokerConfig, error) {
	groups, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	return gather(groups.members(), func(b Broker) ([]BrokerConfig, error) {
		settings, err := a.settings(ctx, b)
		return one(BrokerConfig{Broker: b, Settings: settings}, err)
	})
}

func (a *Admin) settings(ctx context.Context, b Broker) (map[string]string, error) {
	response, err := a.do(ctx, b.Address, protocol.ReqBrokerConfig, nil, nil)
	if err != nil {
		return nil, err
	}
	return javaprops.ParseListing(response.Body), nil
}

// UpdateBrokerConfig changes settings on masters and replicas. Apache's brokers accept a key that they do not know and
// ignore it, so such a key is refused here. They also read some settings only when they start.
func (a *Admin) UpdateBrokerConfig(ctx context.Context, settings map[string]string, options ...Option) error {
	if len(settings) == 0 {
		return errors.New("rocketmq: no setting to update")
	}
	groups, err := a.cluster(ctx, options)
	if err != nil {
		return err
	}
	keys := slices.Sorted(maps.Keys(settings))
	return each(groups.members(), func(b Broker) error {
		known, err := a.settings(ctx, b)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if _, ok := known[key]; !ok {
				return fmt.Errorf("%w: setting %q", ErrNotFound, key)
			}
		}
		_, err = a.doSlow(ctx, b.Address, protocol.ReqUpdateBrokerConfig, nil, javaprops.Format(settings))
		return err
	})
}

// WipeWritePermission takes a broker out of the producers' routes, as before maintenance. Consumers go on.
// It lasts until RestoreWritePermission, or until the broker restarts or its topics change.
func (a *Admin) WipeWritePermission(ctx context.Context, broker string) error {
	return a.changeWritePermission(ctx, protocol.ReqWipeWritePerm, broker)
}

// RestoreWritePermission undoes WipeWritePermission. It makes every topic of the broker writable in the routes.
func (a *Admin) RestoreWritePermission(ctx context.Context, broker string) error {
	return a.changeWritePermission(ctx, protocol.ReqAddWritePerm, broker)
}

func (a *Admin) changeWritePermission(ctx context.Context, code int32, broker string) error {
	if _, err := a.holder(ctx, broker, replicaGroups.readers); err != nil {
		return err
	}
	return a.eachNameServer(ctx, func(addr string) error {
		return a.command(ctx, addr, code, &protocol.BrokerNameRequest{BrokerName: broker}, nil)
	})
}
