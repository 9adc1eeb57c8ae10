package broker

import (
	"context"
	"encoding/json"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// groupAdmin creates, describes and deletes groups, and resets their offsets.
type groupAdmin struct {
	catalog *catalog
	store   *store.Store
	offsets *offsets.Table
	topics  *topicAdmin
	clients *clientRegistry
	parked  *parkingLot
	stats   *stats.Stats
}

const (
	// maxGroupConfigSize bounds one request, and maxGroupAttributes what several can add up to.
	maxGroupConfigSize = 16 << 10
	maxGroupAttributes = 32
)

func (a *groupAdmin) updateGroup(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
	return a.updateGroups(ctx, &groupList{Groups: []json.RawMessage{req.Body}})
}

// groupList keeps each group as text, so that it is decoded over the defaults.
type groupList struct {
	Groups []json.RawMessage `json:"groupConfigList"`
}

// updateGroups stores all of the groups or none.
func (a *groupAdmin) updateGroups(ctx context.Context, list *groupList) (*remoting.Command, error) {
	if n := len(list.Groups); n == 0 || n > maxListed {
		return nil, refuse(protocol.InvalidParameter, "the request lists %d groups; it may list 1 to %d", n, maxListed)
	}
	var entry store.Entry
	added := 0
	for _, text := range list.Groups {
		if len(text) > maxGroupConfigSize {
			return nil, refuse(protocol.InvalidParameter, "the group's settings take %d bytes; the limit is %d", len(text), maxGroupConfigSize)
		}
		group := newGroup("")
		if err := protocol.DecodeBody(text, group); err != nil {
			return nil, invalid(err)
		}
		if err := a.checkGroupConfig(group, added); err != nil {
			return nil, err
		}
		if a.catalog.group(group.Name) == nil {
			added++
		}
		entry.Changes = append(entry.Changes, metadata.UpdateGroup(group))
	}
	_, err := a.store.Commit(ctx, entry)
	return success(), err
}

func (a *groupAdmin) checkGroupConfig(group *protocol.GroupConfig, added int) error {
	old := a.catalog.group(group.Name)
	if err := protocol.CheckConsumerGroup(group.Name); err != nil && old == nil {
		return invalid(err)
	}
	if limit := a.catalog.config().MaxQueuesPerTopic; group.RetryQueues < 0 || int(group.RetryQueues) > limit {
		return refuse(protocol.InvalidParameter, "retryQueueNums is %d; it must be from 0 to %d", group.RetryQueues, limit)
	}
	if len(metadata.EditedAttributes(old, group)) > maxGroupAttributes {
		return refuse(protocol.InvalidParameter, "a group may have %d attributes", maxGroupAttributes)
	}
	if old == nil {
		return a.catalog.checkRoomForGroup(added)
	}
	return nil
}

// deleteGroup leaves the group's own retry and dead-letter topics to the administrator. Its pop retry topics go with
// its offsets.
func (a *groupAdmin) deleteGroup(ctx context.Context, h *protocol.DeleteGroupRequest) (*remoting.Command, error) {
	if err := protocol.CheckGroup(h.Group); err != nil {
		return nil, invalid(err)
	}
	changes := []store.Change{metadata.DeleteGroup(h.Group)}
	if h.DeleteOffsets {
		if err := a.topics.removeTopics(ctx, a.catalog.retryTopics(h.Group, "")); err != nil {
			return nil, err
		}
		changes = append(changes, pop.DropGroup(h.Group), offsets.DeleteGroup(h.Group))
	}
	if _, err := a.store.Commit(ctx, store.Entry{Changes: changes}); err != nil {
		return nil, err
	}
	a.stats.ForgetGroup(h.Group)
	return success(), nil
}

// groupConfig does not create the group, as Apache's broker would.
func (a *groupAdmin) groupConfig(_ context.Context, h *protocol.GroupNameRequest) (*remoting.Command, error) {
	group, err := a.catalog.existingGroup(h.Group)
	if err != nil {
		return nil, err
	}
	return bodyResponse(group), nil
}

func (a *groupAdmin) allGroupConfigs(context.Context, *listener.Request) (*remoting.Command, error) {
	return bodyResponse(protocol.GroupTable{Version: a.catalog.metadata.Version(), Groups: copies(a.catalog.metadata.Groups())}), nil
}
