package admin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// catalog has the wire names of the groups and topics on some masters. It tells whose a retry topic is.
type catalog struct {
	groups  map[string]protocol.GroupConfig
	holders map[string][]string // the broker names of each topic
}

func (a *Admin) catalog(ctx context.Context, masters []Broker) (catalog, error) {
	c := catalog{groups: map[string]protocol.GroupConfig{}, holders: map[string][]string{}}
	var joining sync.Mutex
	return c, each(masters, func(b Broker) error {
		groups, err := a.groupConfigs(ctx, b)
		if err != nil {
			return err
		}
		table, err := query[protocol.TopicTable](ctx, a, b.Address, protocol.ReqAllTopicConfigs, nil)
		joining.Lock()
		defer joining.Unlock()
		maps.Copy(c.groups, groups)
		for topic := range table.Topics {
			c.holders[topic] = append(c.holders[topic], b.Name)
		}
		return err
	})
}

// catalogWithRoutes adds, without holders, the topics that are left only in the routes.
func (a *Admin) catalogWithRoutes(ctx context.Context, masters []Broker) (catalog, error) {
	c, err := a.catalog(ctx, masters)
	if err != nil {
		return c, err
	}
	routed, err := queryNameServer[protocol.TopicList](ctx, a, protocol.ReqAllTopics, nil)
	for _, topic := range routed.Topics {
		if !c.hasTopic(topic) {
			c.holders[topic] = nil
		}
	}
	return c, err
}

func (c catalog) hasGroup(name string) bool {
	_, exists := c.groups[name]
	return exists
}

func (c catalog) hasTopic(name string) bool {
	_, exists := c.holders[name]
	return exists
}

func (c catalog) holds(b Broker, topic string) bool { return slices.Contains(c.holders[topic], b.Name) }

func (c catalog) isShared(retryTopic, group string) bool {
	return protocol.RetryTopicIsShared(retryTopic, group, c.hasGroup, c.hasTopic)
}

// popRetryTopicsOfGroup lists those that can be no other group's, whether or not their topic still exists.
func (c catalog) popRetryTopicsOfGroup(group string) (owned []string) {
	for name := range c.holders {
		for _, source := range popRetrySources() {
			if strings.HasPrefix(name, source.Topic(group, "")) && !c.isShared(name, group) {
				owned = append(owned, name)
			}
		}
	}
	return owned
}

// popRetryTopicsOfTopic lists those that can hold no other topic's messages.
func (c catalog) popRetryTopicsOfTopic(topic string) (owned []string) {
	for group := range c.groups {
		for _, source := range popRetrySources() {
			if name := source.Topic(group, topic); c.hasTopic(name) && !c.isShared(name, group) {
				owned = append(owned, name)
			}
		}
	}
	return owned
}

func popRetrySources() []protocol.PopSource {
	return []protocol.PopSource{protocol.PopRetryV1, protocol.PopRetryV2}
}
