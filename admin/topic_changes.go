package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// routeWait is how long a change may take to reach the NameServer. Apache's brokers can need 5 s.
	routeWait = 10 * time.Second
	routePoll = 25 * time.Millisecond
)

// CreateTopic creates a topic on each master that lacks it, and returns once it is in the routes.
// It changes no existing topic, and fails with [ErrExists] if every registered master had it.
func (a *Admin) CreateTopic(ctx context.Context, topic string, config TopicConfig, options ...Option) error {
	wireTopic := a.ns.Wrap(topic)
	if err := protocol.CheckTopic(wireTopic); err != nil {
		return fmt.Errorf("rocketmq: %w", err)
	}
	config.WriteQueues = cmp.Or(config.WriteQueues, config.ReadQueues, defaultQueues)
	config.ReadQueues = cmp.Or(config.ReadQueues, config.WriteQueues)
	request, err := config.request(protocol.TopicConfig{Name: wireTopic})
	if err != nil {
		return err
	}
	groups, err := a.cluster(ctx, options)
	if err != nil {
		return err
	}
	created, err := gather(groups.masters(), func(b Broker) ([]writeQueues, error) {
		if _, err := a.topicConfig(ctx, b, wireTopic); !errors.Is(err, rocketmq.ErrTopicNotFound) {
			return nil, err
		}
		if err := a.rewindStaleOffsets(ctx, b, wireTopic, request.ReadQueues); err != nil {
			return nil, err
		}
		return one(config.on(b), a.putTopic(ctx, b, request))
	})
	if len(created) == 0 {
		return existsError("topic", topic, groups.masters(), err)
	}
	return merge(err, a.updatePinned(ctx, wireTopic, created))
}

// UpdateTopic reads a topic's settings on each master that holds it, lets change edit them, and stores the result.
// Calls of change do not overlap, and a panic in one is an error.
// Lowering ReadQueues strands unread messages: [Admin.ResizeTopic] does not.
func (a *Admin) UpdateTopic(ctx context.Context, topic string, change func(*TopicConfig), options ...Option) error {
	wireTopic := a.ns.Wrap(topic)
	groups, queues, err := a.route(ctx, wireTopic, options)
	if err != nil {
		return err
	}
	_, err = a.updateTopic(ctx, wireTopic, groups.masters(), queues, inTurn(change))
	return err
}

// updateTopic changes a topic on those masters, and then its pinned list. It returns the masters that took the change.
func (a *Admin) updateTopic(ctx context.Context, wireTopic string, masters []Broker, route []protocol.QueueData, change func(*TopicConfig) error) ([]Broker, error) {
	othersTakeWrites := slices.ContainsFunc(route, func(q protocol.QueueData) bool {
		return q.WriteQueues > 0 && !slices.ContainsFunc(masters, func(b Broker) bool { return b.Name == q.BrokerName })
	})
	changes, err := gather(masters, func(b Broker) ([]writeQueues, error) {
		config, err := a.updateTopicOn(ctx, b, wireTopic, func(c *TopicConfig) error {
			before := c.WriteQueues
			if err := change(c); err != nil {
				return err
			}
			if c.WriteQueues == 0 && before > 0 && !othersTakeWrites {
				return errNoWriteQueues
			}
			return nil
		})
		return one(config.on(b), err)
	})
	changed := slices.DeleteFunc(slices.Clone(masters), func(b Broker) bool {
		return !slices.ContainsFunc(changes, func(c writeQueues) bool { return c.broker == b.Name })
	})
	return changed, merge(err, a.updatePinned(ctx, wireTopic, changes))
}

var errNoWriteQueues = errors.New("rocketmq: the topic would have no write queue left; to retire a broker, name it, and leave another that has some")

func (a *Admin) updateTopicOn(ctx context.Context, b Broker, wireTopic string, change func(*TopicConfig) error) (TopicConfig, error) {
	current, err := a.topicConfig(ctx, b, wireTopic)
	if err != nil {
		return TopicConfig{}, err
	}
	config := topicConfigOf(current)
	if err := change(&config); err != nil {
		return config, err
	}
	request, err := config.request(current)
	if err != nil {
		return config, err
	}
	// This comes first because Apache's brokers mark a topic as ordered when they register and find it pinned.
	if topicConfigOf(current).isPinned() && !config.isPinned() {
		if err := a.unpin(ctx, wireTopic); err != nil {
			return config, err
		}
	}
	return config, a.putTopic(ctx, b, request)
}

func (a *Admin) putTopic(ctx context.Context, b Broker, request *protocol.CreateTopicRequest) error {
	if request.Attributes != "" {
		if err := a.requireVersion(ctx, b, protocol.Version500, "topic attributes"); err != nil {
			return err
		}
	}
	if err := a.command(ctx, b.Address, protocol.ReqCreateTopic, request, nil); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, routeWait)
	defer cancel()
	for {
		_, queues, _ := a.currentRoute(ctx, request.Topic) // any failure shows as a route that never comes
		if slices.ContainsFunc(queues, func(q protocol.QueueData) bool {
			return q.BrokerName == b.Name && q.ReadQueues == request.ReadQueues && q.WriteQueues == request.WriteQueues &&
				q.Perm&^request.Perm == 0
		}) {
			return nil
		}
		if err := syncx.Sleep(ctx, routePoll); err != nil {
			return fmt.Errorf("the broker took the change, but the NameServer does not show it yet: %w", err)
		}
	}
}

func (a *Admin) requireVersion(ctx context.Context, b Broker, least int16, feature string) error {
	version, err := a.in.BrokerVersion(ctx, b.Address)
	if err == nil && version < least {
		return fmt.Errorf("%w: %s need %s, and the broker is %s", rocketmq.ErrUnsupported, feature,
			protocol.VersionName(least), protocol.VersionName(version))
	}
	return err
}
