package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// GroupConfig is a consumer group's settings on one broker. The zero value is a broker's default.
type GroupConfig struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// MaxRetries applies to members that name no limit of their own. 0 means 16, and a negative number none.
	MaxRetries int `json:"maxRetries"`
	// DenyConsuming makes the broker refuse the group's pulls and pops.
	DenyConsuming bool `json:"denyConsuming"`
	// DenyBroadcasting makes it refuse members in broadcast mode.
	DenyBroadcasting bool `json:"denyBroadcasting"`
	// Ordered makes it a FIFO group, whose members get each queue in order over gRPC. Over remoting each member decides.
	// It needs RocketMQ 5.
	Ordered bool `json:"ordered"`
	// Attributes, such as "priority.factor", need RocketMQ 5.
	Attributes map[string]string `json:"attributes,omitempty"`
}

func groupConfigOf(wire protocol.GroupConfig) GroupConfig {
	return GroupConfig{
		MaxRetries: cmp.Or(int(wire.MaxRetries), -1), DenyConsuming: !wire.ConsumeEnabled, DenyBroadcasting: !wire.BroadcastEnabled,
		Ordered: wire.Ordered, Attributes: maps.Clone(wire.Attributes),
	}
}

// Group is a consumer group with its settings.
type Group struct {
	// Name has no namespace.
	Name string `json:"name"`
	// System is true for the groups that brokers create for themselves and their tools.
	System bool `json:"system"`
	// Brokers has the settings on each broker that knows the group, by broker name.
	Brokers map[string]GroupConfig `json:"brokers"`
}

// Groups lists the consumer groups by name, with one request per broker.
func (a *Admin) Groups(ctx context.Context, options ...Option) ([]Group, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	var joining sync.Mutex
	byName := make(map[string]Group)
	err = each(brokers.readers(), func(b Broker) error {
		table, err := a.groupConfigs(ctx, b)
		joining.Lock()
		defer joining.Unlock()
		for name, config := range table {
			if !a.ns.Holds(name) {
				continue
			}
			if _, seen := byName[name]; !seen {
				byName[name] = Group{Name: a.ns.Unwrap(name), System: protocol.IsSystemGroup(name), Brokers: map[string]GroupConfig{}}
			}
			byName[name].Brokers[b.Name] = groupConfigOf(config)
		}
		return err
	})
	return slices.SortedFunc(maps.Values(byName), func(a, b Group) int { return cmp.Compare(a.Name, b.Name) }), err
}

// groupConfigs reads the whole table, because asking a 5.x broker for one group creates it.
func (a *Admin) groupConfigs(ctx context.Context, b Broker) (map[string]protocol.GroupConfig, error) {
	table, err := query[protocol.GroupTable](ctx, a, b.Address, protocol.ReqAllGroupConfigs, nil)
	return table.Groups, err
}

// DescribeGroup returns a group's settings. See also [Admin.Lag] and [Admin.Members].
func (a *Admin) DescribeGroup(ctx context.Context, group string, options ...Option) (Group, error) {
	groups, err := a.Groups(ctx, options...)
	if i := slices.IndexFunc(groups, func(g Group) bool { return g.Name == group }); i >= 0 {
		return groups[i], err
	}
	return Group{}, cmp.Or(err, noSuchGroup(group))
}

func noSuchGroup(group string) error { return fmt.Errorf("%w: group %q", ErrNotFound, group) }

// CreateGroup creates a consumer group on each master that lacks it.
// It changes no existing group, and fails with [ErrExists] if every registered master had it.
func (a *Admin) CreateGroup(ctx context.Context, group string, config GroupConfig, options ...Option) error {
	wireGroup := a.ns.Wrap(group)
	if err := protocol.CheckConsumerGroup(wireGroup); err != nil {
		return fmt.Errorf("rocketmq: %w", err)
	}
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return err
	}
	created, err := gather(brokers.masters(), func(b Broker) ([]Broker, error) {
		table, err := a.groupConfigs(ctx, b)
		if _, exists := table[wireGroup]; exists || err != nil {
			return nil, err
		}
		return one(b, a.putGroup(ctx, b, protocol.NewGroupConfig(wireGroup), config))
	})
	if len(created) == 0 {
		return existsError("group", group, brokers.masters(), err)
	}
	return err
}

// UpdateGroup reads a group's settings on each master that knows it, lets change edit them, and stores the result.
// Calls of change do not overlap, and a panic in one is an error.
func (a *Admin) UpdateGroup(ctx context.Context, group string, change func(*GroupConfig), options ...Option) error {
	edit := inTurn(change)
	return a.eachMasterOf(ctx, group, options, func(b Broker, current protocol.GroupConfig) error {
		config := groupConfigOf(current)
		if err := edit(&config); err != nil {
			return err
		}
		return a.putGroup(ctx, b, current, config)
	})
}

// eachMasterOf runs work on the masters that know a group, and fails if there is none.
func (a *Admin) eachMasterOf(ctx context.Context, group string, options []Option, work func(Broker, protocol.GroupConfig) error) error {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return err
	}
	done, err := gather(brokers.masters(), func(b Broker) ([]Broker, error) {
		table, err := a.groupConfigs(ctx, b)
		if config, exists := table[a.ns.Wrap(group)]; exists {
			return one(b, work(b, config))
		}
		return nil, err
	})
	if err == nil && len(done) == 0 {
		return noSuchGroup(group)
	}
	return err
}

func (a *Admin) putGroup(ctx context.Context, b Broker, wire protocol.GroupConfig, config GroupConfig) error {
	wire.MaxRetries = int32(min(max(config.MaxRetries, 0), math.MaxInt32))
	if config.MaxRetries == 0 {
		wire.MaxRetries = protocol.NewGroupConfig("").MaxRetries
	}
	wire.ConsumeEnabled, wire.BroadcastEnabled, wire.Ordered = !config.DenyConsuming, !config.DenyBroadcasting, config.Ordered
	if wire.Attributes = attributeChanges(wire.Attributes, config.Attributes); len(wire.Attributes) > 0 {
		if err := a.requireVersion(ctx, b, protocol.Version500, "group attributes"); err != nil {
			return err
		}
	}
	if config.Ordered { // 4.9 would confirm the change, and drop it.
		if err := a.requireVersion(ctx, b, protocol.Version500, "FIFO groups"); err != nil {
			return err
		}
	}
	return a.command(ctx, b.Address, protocol.ReqCreateGroup, nil, protocol.EncodeBody(wire))
}

// ConsumeMode is how a 5.x broker tells Java's push consumers to read a topic, if they leave rebalancing to the broker.
// This SDK's consumers do not ask: their type decides.
type ConsumeMode string

// The consume modes.
const (
	ModePull ConsumeMode = protocol.ModePull
	ModePop  ConsumeMode = protocol.ModePop
)

// SetConsumeMode sets a group's mode for a topic on the masters that hold it. In pop mode every member reads every queue.
func (a *Admin) SetConsumeMode(ctx context.Context, group, topic string, mode ConsumeMode, options ...Option) error {
	if mode != ModePull && mode != ModePop {
		return fmt.Errorf("rocketmq: the consume mode is %s or %s, not %q", ModePull, ModePop, mode)
	}
	body := protocol.RequestMode{Topic: a.ns.Wrap(topic), Group: a.ns.Wrap(group), Mode: string(mode), ShareQueues: -1}
	brokers, _, err := a.route(ctx, body.Topic, options)
	if err != nil {
		return err
	}
	return each(brokers.masters(), func(b Broker) error {
		return a.command(ctx, b.Address, protocol.ReqSetRequestMode, nil, protocol.EncodeBody(body))
	})
}
