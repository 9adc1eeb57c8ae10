package broker

import (
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// offsetService stores and reports the offsets that groups commit.
type offsetService struct {
	catalog *catalog
	role    *role
	store   *store.Store
	offsets *offsets.Table
	writer  *offsets.Writer
}

func (o *offsetService) commitOffset(s *session, req *listener.Request, h *protocol.CommitOffsetRequest) error {
	topic, err := o.catalog.existingTopic(h.Topic)
	if err != nil {
		return err
	}
	// A queue that a resize has just removed still takes its reader's last commit.
	if o.store.Bounds(store.QueueID{Topic: topic.Name, ID: h.QueueID}).Max == 0 {
		if err := checkQueue(topic, h.QueueID, queueCount(topic)); err != nil {
			return err
		}
	}
	// rocketmq-client-go commits -1 for a queue that it has not read, which changes nothing.
	if h.Offset < -1 {
		return refuse(protocol.InvalidParameter, "the offset %d is negative", h.Offset)
	}
	group, err := s.batch().ensureGroup(h.Group)
	if err != nil {
		return err
	}
	o.offsets.Note(offsets.Key{Group: group.Name, Topic: topic.Name, Queue: h.QueueID}, h.Offset)
	s.commits = append(s.commits, req.Responder)
	return nil
}

// answerCommits answers the commits of one read once their offsets are stored.
func (o *offsetService) answerCommits(commits []listener.Responder) {
	o.writer.Flush(func(err error) {
		if err == nil && !o.role.isLeader() { // Stepping down may have dropped the commits before they were written.
			err = store.ErrNotLeader
		}
		for _, to := range commits {
			acknowledge(to, err)
		}
	})
}

// queryOffset gives a new group 0 in a queue that still has its first message, unless it asks not to. So does Apache,
// and programs that send first and subscribe second rely on it.
func (o *offsetService) queryOffset(_ context.Context, h *protocol.QueryOffsetRequest) (*remoting.Command, error) {
	offset, found := o.offsets.Get(offsets.Key{Group: h.Group, Topic: h.Topic, Queue: h.QueueID})
	if !found && (h.OnlyStored || !o.store.Bounds(store.QueueID{Topic: h.Topic, ID: h.QueueID}).HasFirstMessage()) {
		return nil, refuse(protocol.QueryNotFound, "the group %q has no offset in queue %d of %q", h.Group, h.QueueID, h.Topic)
	}
	return offsetResponse(offset), nil
}

func (o *offsetService) flush(ctx context.Context) error {
	if !o.role.isLeader() {
		return nil
	}
	if err := await(ctx, o.writer.Flush); err != nil {
		return fmt.Errorf("store the consumer offsets: %w", err)
	}
	return nil
}
