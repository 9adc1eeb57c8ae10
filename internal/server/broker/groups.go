package broker

import (
	"cmp"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// group returns nil for an unknown group. Those of Apache's tools always exist.
func (c *catalog) group(name string) *protocol.GroupConfig {
	group := c.metadata.Group(name)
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

func (c *catalog) existingGroup(name string) (*protocol.GroupConfig, error) {
	if group := c.group(name); group != nil {
		return group, nil
	}
	return nil, c.noSuchGroup(name)
}

func (c *catalog) noSuchGroup(name string) error {
	return refuse(protocol.GroupNotExist, "the group %q does not exist on %s: create it first", name, c.config().BrokerName)
}

func (c *catalog) checkRoomForGroup(pending int) error {
	if _, groups := c.metadata.Counts(); groups+pending >= c.config().MaxGroups {
		return refuse(protocol.NoPermission, "the broker has its limit of %d groups: delete some, or raise maxGroups", c.config().MaxGroups)
	}
	return nil
}

// ensureGroup returns a group, which the batch creates if need be and if the configuration allows.
func (w *batch) ensureGroup(name string) (*protocol.GroupConfig, error) {
	if group := cmp.Or(w.catalog.group(name), w.newGroups[name]); group != nil {
		return group, nil
	}
	if err := protocol.CheckConsumerGroup(name); err != nil {
		return nil, invalid(err)
	}
	if !w.settings.AutoCreateGroups || !w.role.isLeader() {
		return nil, w.catalog.noSuchGroup(name)
	}
	if err := w.catalog.checkRoomForGroup(len(w.newGroups)); err != nil {
		return nil, err
	}
	group := newGroup(name)
	w.create(metadata.CreateGroup(group))
	if w.newGroups == nil {
		w.newGroups = make(map[string]*protocol.GroupConfig)
	}
	w.newGroups[group.Name] = group
	return group, nil
}

// consumingGroup returns a group that may consume, which the current read creates if need be.
func (s *session) consumingGroup(name string) (group *protocol.GroupConfig, err error) {
	if group = s.dispatcher.catalog.group(name); group == nil {
		if group, err = s.batch().ensureGroup(name); err != nil {
			return nil, err
		}
	}
	if !group.ConsumeEnabled {
		return nil, refuse(protocol.NoPermission, "the group %q may not consume: its consumeEnable is false", name)
	}
	if !group.BroadcastEnabled && s.dispatcher.groups.clients.Broadcasts(s.conn, name) {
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
