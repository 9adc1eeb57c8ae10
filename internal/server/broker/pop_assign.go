package broker

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func (ps *popService) setRequestMode(ctx context.Context, body *protocol.RequestMode) (*remoting.Command, error) {
	if protocol.IsRetryTopic(body.Topic) {
		return nil, refuse(protocol.NoPermission, "a retry topic is always pulled")
	}
	if body.Mode != protocol.ModePull && body.Mode != protocol.ModePop {
		return nil, refuse(protocol.InvalidParameter, "the mode %.40q is neither PULL nor POP", body.Mode)
	}
	if _, err := ps.catalog.existingTopic(body.Topic); err != nil {
		return nil, err
	}
	if err := protocol.CheckGroup(body.Group); err != nil { // It need not exist yet.
		return nil, invalid(err)
	}
	change := pop.SetMode(body.Group, body.Topic, pop.Mode{Pop: body.Mode == protocol.ModePop, Share: body.ShareQueues})
	_, err := ps.store.Commit(ctx, store.Entry{Changes: []store.Change{change}})
	return success(), err
}

func (ps *popService) assignment(ctx context.Context, body *protocol.QueryAssignment) (*remoting.Command, error) {
	cfg := ps.catalog.config()
	mode, isSet := ps.pops.ModeOf(body.Group, body.Topic)
	if !isSet && !protocol.IsRetryTopic(body.Topic) {
		mode = pop.Mode{Pop: cfg.DefaultRequestMode == protocol.ModePop, Share: int32(cfg.DefaultPopShareCount)}
	}
	queues := ps.clusterQueues(ctx, body.Topic)
	if body.Model != protocol.ModelBroadcasting {
		queues = pop.Assign(mode, body.Strategy, queues, ps.clients.ConsumerIDs(body.Group), body.ClientID)
	}
	var answer protocol.Assignments
	if queues != nil {
		answer.Assignments = make([]protocol.Assignment, len(queues))
	}
	for i, q := range queues {
		if answer.Assignments[i] = (protocol.Assignment{Queue: q, Mode: protocol.ModePull}); mode.Pop {
			answer.Assignments[i].Mode = protocol.ModePop
		}
	}
	return bodyResponse(answer), nil
}

// clusterQueues returns a topic's readable queues on every broker, or nil if the NameServers do not say.
func (ps *popService) clusterQueues(ctx context.Context, topic string) (queues []protocol.Queue) {
	route, err := ps.registrar.Route(ctx, topic)
	if err != nil {
		ps.log.WithError(err).WithField("topic", topic).Debug("no route to assign queues from")
		return nil
	}
	for _, data := range route.Queues {
		for id := int32(0); id < data.ReadQueues && data.Perm&protocol.PermRead != 0; id++ {
			queues = append(queues, protocol.Queue{Topic: topic, BrokerName: data.BrokerName, ID: id})
		}
	}
	return queues
}
