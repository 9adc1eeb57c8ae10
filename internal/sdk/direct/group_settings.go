package direct

import (
	"context"
	"fmt"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// settingsAge is how long the group's settings are trusted for a message that has failed.
	settingsAge = time.Second
	// settingsBytesPerSecond bounds the traffic for them. A 4.9 broker can only send those of all groups at once.
	settingsBytesPerSecond = 100 << 10
)

// groupSettings is what an operator has set for a group on each broker. Apache's brokers leave some of that to the members.
type groupSettings struct {
	byBroker sync.Map // name → *settingsOnBroker
}

type settingsOnBroker struct {
	mu     sync.Mutex // held during a request, which callers therefore share
	config protocol.GroupConfig
	readAt time.Time
}

func (g *consumerGroup) RetryLimit(ctx context.Context, d *rocketmq.Delivery) int {
	return max(int(g.settingsAt(ctx, g.routedQueue(d), settingsAge).MaxRetries), 0)
}

// checkBroadcast does what Apache's brokers leave out for a pull that carries its filter.
func (g *consumerGroup) checkBroadcast(ctx context.Context, q protocol.Queue, maxAge time.Duration) error {
	if g.settingsAt(ctx, q, maxAge).BroadcastEnabled || g.settingsAt(ctx, q, settingsAge).BroadcastEnabled {
		return nil
	}
	return fmt.Errorf("%w: the settings of group %s on %s deny broadcasting", rocketmq.ErrPermissionDenied, g.ns.Unwrap(g.name), q.BrokerName)
}

// settingsAt returns the settings on a queue's broker, and asks again for those older than maxAge.
// If the broker will not say, they are the last that it did, or the defaults.
func (g *consumerGroup) settingsAt(ctx context.Context, q protocol.Queue, maxAge time.Duration) protocol.GroupConfig {
	entry, _ := g.settings.byBroker.LoadOrStore(q.BrokerName, &settingsOnBroker{config: protocol.NewGroupConfig(g.name)})
	b := entry.(*settingsOnBroker)
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.readAt) < maxAge {
		return b.config
	}
	config := protocol.NewGroupConfig(g.name)
	switch size, err := g.readSettings(ctx, q, &config); {
	case err == nil:
		b.config, b.readAt = config, time.Now().Add(time.Duration(size/settingsBytesPerSecond)*time.Second)
	case ctx.Err() == nil:
		g.in.Log().WithField("group", g.name).WithError(err).Debugf("cannot read the group's settings on %s", q.BrokerName)
		b.readAt = time.Now()
	}
	return b.config
}

func (g *consumerGroup) readSettings(ctx context.Context, q protocol.Queue, config *protocol.GroupConfig) (size int, _ error) {
	server, err := g.serverOf(ctx, q)
	if err != nil {
		return 0, err
	}
	if g.in.IsProxy(server.addr) { // It passes no settings on, but the one that could lose a message can be told.
		hasRetryQueues, err := g.sendBackNothing(ctx, server.addr, q)
		if !hasRetryQueues {
			config.RetryQueues = 0
		}
		return 0, err
	}
	if server.version >= protocol.Version500 {
		return 0, query(ctx, g.in, server.addr, protocol.NewRequest(protocol.ReqGroupConfig, &protocol.GroupNameRequest{Group: g.name}, nil), config)
	}
	response, err := g.in.Do(ctx, server.addr, protocol.NewRequest(protocol.ReqAllGroupConfigs, nil, nil))
	if err != nil {
		return 0, err
	}
	var table protocol.GroupTable
	err = protocol.DecodeBody(response.Body, &table)
	if listed, found := table.Groups[g.name]; found {
		*config = listed
	}
	return len(response.Body), err
}
