package broker

import (
	"cmp"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// group returns nil for an unknown group. Those of Apache's tools always exist.
func (b *Broker) group(name string) *protocol.GroupConfig {
	group := b.metadata.Group(name)
	// Names that are reserved only by prefix are stored like any other, so that the limit on groups holds.
	if group == nil && protocol.IsSystemGroup(name) && !strings.HasPrefix(name, protocol.SystemGroupPrefix) {
		return newGroup(name)
	}
	return group
}

func newGroup(name string) *protocol.GroupConfig {
	group := protocol.NewGroupConfig(strings.Clone(name))
	return &group
}

func (b *Broker) existingGroup(name string) (*protocol.GroupConfig, error) {
	if group := b.group(name); group != nil {
		return group, nil
	}
	return nil, b.noSuchGroup(name)
}

func (b *Broker) noSuchGroup(name string) error {
	return refuse(protocol.GroupNotExist, "the group %q does not exist on %s: create it first", name, b.config().BrokerName)
}

func (b *Broker) checkRoomForGroup(pending int) error {
	if _, groups := b.metadata.Counts(); groups+pending >= b.config().MaxGroups {
		return refuse(protocol.NoPermission, "the broker has its limit of %d groups: delete some, or raise maxGroups", b.config().MaxGroups)
	}
	return nil
}

// ensureGroup returns a group, which the batch creates if need be and if the configuration allows.
func (w *batch) ensureGroup(name string) (*protocol.GroupConfig, error) {
	b := w.broker
	if group := cmp.Or(b.group(name), w.newGroups[name]); group != nil {
		return group, nil
	}
	if err := protocol.CheckConsumerGroup(name); err != nil {
		return nil, invalid(err)
	}
	if !w.settings.AutoCreateGroups || !b.isLeader() {
		return nil, b.noSuchGroup(name)
	}
	if err := b.checkRoomForGroup(len(w.newGroups)); err != nil {
		return nil, err
	}
	group := newGroup(name)
	w.entries.Add(store.Entry{Changes: []store.Change{metadata.CreateGroup(group)}})
	if w.newGroups == nil {
		w.newGroups = make(map[string]*protocol.GroupConfig)
	}
	w.newGroups[group.Name] = group
	return group, nil
}

// consumingGroup returns a group that may consume, which the current read creates if need be.
func (s *session) consumingGroup(name string) (group *protocol.GroupConfig, err error) {
	if group = s.broker.group(name); group == nil {
		if group, err = s.batch().ensureGroup(name); err != nil {
			return nil, err
		}
	}
	if !group.ConsumeEnabled {
		return nil, refuse(protocol.NoPermission, "the group %q may not consume: its consumeEnable is false", name)
	}
	if !group.BroadcastEnabled && s.broker.clients.Broadcasts(s.conn, name) {
		return nil, refuse(protocol.NoPermission, "the group %q may not broadcast: its consumeBroadcastEnable is false", name)
	}
	return group, nil
}

func (w *batch) ensureRetryTopic(group *protocol.GroupConfig) (*protocol.TopicConfig, error) {
	return w.ensureTopic(protocol.RetryTopic(group.Name), max(group.RetryQueues, 1), readWrite)
}

func (w *batch) ensureDeadLetterTopic(group *protocol.GroupConfig) (*protocol.TopicConfig, error) {
	return w.ensureTopic(protocol.DeadLetterTopic(group.Name), 1, readWrite)
}
