package cluster

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// reqSyncState asks a controller which replicas are in sync.
const reqSyncState = 1006

type apacheCluster struct{ *apache.Cluster }

// StartApache starts two NameServers and two masters, or with replication one of each and a replica.
func StartApache(ctx context.Context, version apache.Version, replication apache.Replication) (Cluster, error) {
	count := 1
	if replication == apache.Alone {
		count = 2
	}
	return startApache(ctx, apache.Config{Version: version, NameServers: count, Masters: count, Replication: replication})
}

// StartApacheProxies starts two proxies in front of two masters.
func StartApacheProxies(ctx context.Context) (Cluster, error) {
	return startApache(ctx, apache.Config{Version: apache.V5, Masters: 2, Proxies: 2, ProxySettings: apache.Settings{
		"enableTopicMessageTypeCheck":                   "false", // A stream's one topic takes every kind of message.
		"grpcClientConsumerMinLongPollingTimeoutMillis": "100",   // The default outlasts the lease.
	}})
}

func startApache(ctx context.Context, config apache.Config) (Cluster, error) {
	config.BrokerSettings = apache.Settings{
		"registerNameServerPeriod":    "10000", // the least that it takes
		"flushConsumerOffsetInterval": "1000",
		"transactionCheckMax":         "100000",
		"timerFlushIntervalMs":        "1000",
	}
	config.BrokerProperties = apache.Settings{"rocketmq.broker.rebalance.lockMaxLiveTime": strconv.FormatInt(lease.Milliseconds(), 10)}
	c, err := apache.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	return apacheCluster{c}, nil
}

func (c apacheCluster) Nodes() (nodes []Node) {
	for i, s := range c.Servers() {
		node := Node{Process: s, Addr: s.Addr}
		if s.GRPCAddr != "" {
			node.Proxy, node.Addr = true, s.GRPCAddr
		} else if i >= len(c.NameServers) {
			node.Broker = s.Name
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func (c apacheCluster) Traits() Traits {
	// A broker first writes offsets 10 s after its start, and a slave copies them every 10 s.
	traits := Traits{Rules: history.Rules{Lease: lease, OffsetLag: 15 * time.Second, RepeatsCommits: true}, Version5: c.Version.Major5()}
	traits.ProxyPicksQueues, traits.ChecksNeedTopicType = len(c.Proxies) > 0, len(c.Proxies) > 0
	// A 5.5.0 replica cannot parse its master's offsets, and logs "SyncConsumerOffset Exception" at each try.
	// Consumers tell it their commits, but only the master knows how far pops have got.
	traits.FailoverForgetsPops = traits.Version5 && len(c.Replicas) > 0
	if c.Controller != "" {
		// A master does not wait for its replica when it releases a delayed message, and the replica copies its progress apart.
		traits.ReleaseGap = 200 * time.Millisecond
	}
	return traits
}

func (c apacheCluster) Replicated(ctx context.Context, topic string) error {
	if err := allRouted(ctx, c, topic); err != nil {
		return err
	}
	for _, replica := range c.Replicas {
		topics, err := call(ctx, replica.Addr, protocol.NewRequest(protocol.ReqAllTopicConfigs, nil, nil))
		if err != nil {
			return err
		}
		if !bytes.Contains(topics, []byte(strconv.Quote(topic))) {
			return fmt.Errorf("%s has not copied topic %s", replica.Addr, topic)
		}
		if c.Controller != "" {
			if err := c.inSync(ctx, replica.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c apacheCluster) inSync(ctx context.Context, broker string) error {
	body, err := call(ctx, c.Controller, protocol.NewRequest(reqSyncState, nil, protocol.EncodeBody([]string{broker})))
	if err != nil {
		return err
	}
	var state struct {
		Brokers map[string]struct {
			InSync []struct{} `json:"inSyncReplicas"`
		} `json:"replicasInfoTable"`
	}
	if err := protocol.DecodeBody(body, &state); err != nil {
		return err
	}
	if len(state.Brokers[broker].InSync) < 2 {
		return fmt.Errorf("the replica of %s is not in sync: %s", broker, body)
	}
	return nil
}
