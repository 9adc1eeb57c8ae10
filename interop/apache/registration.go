package apache

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// awaitRegistered waits until every NameServer lists the broker. On a busy machine its first
// registration times out, and it reports a successful boot 10 s before it tries again.
func (c *Cluster) awaitRegistered(ctx context.Context, broker *Server) error {
	port := broker.Addr[strings.LastIndexByte(broker.Addr, ':'):] // The host is its brokerIP1.
	for nameServer := range strings.SplitSeq(c.NameServer(), ";") {
		for {
			addrs, err := c.registered(ctx, nameServer, broker.Name)
			if slices.ContainsFunc(addrs, func(addr string) bool { return strings.HasSuffix(addr, port) }) {
				break
			}
			select {
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
				return fmt.Errorf("%s did not register with %s: %w\n%s", broker.Name, nameServer, cmp.Or(err, ctx.Err()), broker.LogTail())
			}
		}
	}
	return nil
}

// registered returns the addresses that a NameServer has under a broker name.
func (c *Cluster) registered(ctx context.Context, nameServer, brokerName string) ([]string, error) {
	var config remoting.Config
	if c.config.TLS != nil {
		config.TLS = c.config.TLS.Certs.MutualClient()
	}
	conn, err := remoting.Dial(ctx, nameServer, config)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := conn.Call(ctx, protocol.NewRequest(protocol.ReqClusterInfo, nil, nil), 10*time.Second)
	if err != nil {
		return nil, err
	}
	var cluster protocol.ClusterInfo
	err = cmp.Or(protocol.ResponseErr(response, nameServer), protocol.DecodeBody(response.Body, &cluster))
	return slices.Collect(maps.Values(cluster.Brokers[brokerName].Addrs)), err
}
