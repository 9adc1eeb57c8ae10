package gateway

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// createdQueues is how many queues a topic has once a send has created it.
const createdQueues = 4

// anyType is what a topic without a message.type takes. Apache's order for MIXED is avoided, since
// rmqgrpc takes that for a proxy which checks no transactions. Older clients fail on PRIORITY.
func anyType() []rmqpb.MessageType {
	return []rmqpb.MessageType{rmqpb.MessageType_NORMAL, rmqpb.MessageType_DELAY, rmqpb.MessageType_FIFO, rmqpb.MessageType_TRANSACTION}
}

// topic is what is kept about a topic that a client has asked for.
type topic struct {
	name   string
	sender transport.TopicSender
	turn   atomic.Uint64
	// only is the one type that the topic takes, or unspecified. It is nil until a broker has been asked.
	only atomic.Pointer[rmqpb.MessageType]
}

func (c *client) topic(name string) (*topic, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.topics[name]; t != nil {
		return t, nil
	}
	sender, err := c.sender.Topic(name)
	if err != nil {
		return nil, refuse(rmqpb.Code_ILLEGAL_TOPIC, "%v", err)
	}
	if len(c.topics) == maxTopicsPerClient {
		clear(c.topics)
	}
	t := &topic{name: name, sender: sender}
	t.turn.Store(uint64(rand.Uint32())) // Short-lived producers must not all start on one queue.
	c.topics[name] = t
	return t, nil
}

// route asks for a topic's queues. Where sends create topics, one that is missing has those that it will get,
// and the route is the template's.
func (c *client) route(ctx context.Context, name string) (_ []protocol.QueueData, _ *instance.Route, err error) {
	in := convert.Instance(c.remoting)
	route, err := in.RefreshRoute(ctx, name)
	if err == nil {
		return route.Data.Queues, route, nil
	}
	if !errors.Is(err, rocketmq.ErrTopicNotFound) || protocol.IsSystemTopic(name) {
		return nil, nil, err
	}
	template, none := in.RefreshRoute(ctx, protocol.TemplateTopic)
	if none != nil {
		return nil, nil, err
	}
	queues := slices.Clone(template.Data.Queues)
	for i := range queues {
		q := &queues[i]
		q.WriteQueues = min(q.WriteQueues, createdQueues)
		q.ReadQueues = q.WriteQueues
	}
	return queues, template, nil
}

// learnType asks a broker for the topic's message.type. That is also where the caller's right to the topic is checked.
func (c *client) learnType(ctx context.Context, t *topic, masters []string) (err error) {
	for _, addr := range masters {
		if addr == "" || c.sender.Unreachable(addr) {
			continue
		}
		var config protocol.TopicConfig
		if config, err = c.cluster.TopicConfig(ctx, addr, t.name); err == nil || errors.Is(err, rocketmq.ErrTopicNotFound) {
			only := rmqpb.MessageType(rmqpb.MessageType_value[config.Attributes["message.type"]])
			t.only.Store(&only)
			return nil
		}
	}
	if errors.Is(err, rocketmq.ErrPermissionDenied) {
		return err
	}
	return nil // The calls that follow meet the same failure.
}

func (t *topic) types() []rmqpb.MessageType {
	if only := t.only.Load(); only != nil && *only != rmqpb.MessageType_MESSAGE_TYPE_UNSPECIFIED {
		return []rmqpb.MessageType{*only}
	}
	return anyType()
}

// queues lists a topic's queues at the endpoints that the client dialled, so that a forwarded port needs no setting.
func (c *client) queues(ctx context.Context, resource *rmqpb.Resource, dialled *rmqpb.Endpoints) (queues []*rmqpb.MessageQueue, exists bool, _ error) {
	if n := len(dialled.GetAddresses()); n == 0 || n > 64 {
		return nil, false, refuse(rmqpb.Code_ILLEGAL_ACCESS_POINT, "the request names %d endpoints; it must name 1 to 64", n)
	}
	t, err := c.topic(resource.GetName())
	if err != nil {
		return nil, false, err
	}
	counts, route, err := c.route(ctx, t.name)
	if err != nil {
		return nil, false, err
	}
	var masters []string
	for _, b := range route.Brokers {
		masters = append(masters, b.Master)
	}
	if err := c.learnType(ctx, t, masters); err != nil {
		return nil, false, err
	}
	types := t.types()
	for _, data := range counts {
		// Clients use only id 0, so a group that is between masters keeps it, and their calls say what is wrong.
		broker := &rmqpb.Broker{Name: data.BrokerName, Endpoints: dialled}
		for id := range max(data.ReadQueues, data.WriteQueues) {
			queues = append(queues, &rmqpb.MessageQueue{Topic: resource, Id: id, Permission: permission(data, id), Broker: broker, AcceptMessageTypes: types})
		}
	}
	return queues, route.Topic == t.name, nil
}

func permission(data protocol.QueueData, id int32) rmqpb.Permission {
	switch read, write := data.Perm&protocol.PermRead != 0 && id < data.ReadQueues, data.Perm&protocol.PermWrite != 0 && id < data.WriteQueues; {
	case read && write:
		return rmqpb.Permission_READ_WRITE
	case read:
		return rmqpb.Permission_READ
	case write:
		return rmqpb.Permission_WRITE
	}
	return rmqpb.Permission_NONE
}

func (s service) QueryRoute(ctx context.Context, request *rmqpb.QueryRouteRequest) (*rmqpb.QueryRouteResponse, error) {
	response, exists := new(rmqpb.QueryRouteResponse), false
	response.Status = s.serve(ctx, func(c *client) (err error) {
		response.MessageQueues, exists, err = c.queues(ctx, request.Topic, request.Endpoints)
		return err
	})
	if response.Status.Code == rmqpb.Code_OK && !exists {
		response.Status.Message = rmqpb.TopicAwaitsSend
	}
	return response, nil
}

// QueryAssignment gives every member the same. A push consumer runs one receive for each entry, and each pops all of a
// broker's queues. So one for each broker is enough, unless the group is FIFO and handles each reply's messages in turn.
func (s service) QueryAssignment(ctx context.Context, request *rmqpb.QueryAssignmentRequest) (*rmqpb.QueryAssignmentResponse, error) {
	response := new(rmqpb.QueryAssignmentResponse)
	response.Status = s.serve(ctx, func(c *client) error {
		g, err := c.group(request.Group)
		if err != nil {
			return err
		}
		queues, _, err := c.queues(ctx, request.Topic, request.Endpoints)
		if err != nil {
			return err
		}
		config, err := g.configFor(ctx, request.Topic.GetName())
		for _, q := range queues {
			if q.Permission != rmqpb.Permission_READ && q.Permission != rmqpb.Permission_READ_WRITE || !config.Ordered && q.Id > 0 {
				continue
			}
			if !config.Ordered {
				q.Id = protocol.AllQueues
			}
			response.Assignments = append(response.Assignments, &rmqpb.Assignment{MessageQueue: q})
		}
		if len(response.Assignments) == 0 {
			return cmp.Or(err, noQueue(request.Topic.GetName(), "readable"))
		}
		return err
	})
	return response, nil
}

// noQueue ends with Apache's words, by which clients tell it from a lack of rights.
func noQueue(topic, kind string) error {
	return refuse(rmqpb.Code_FORBIDDEN, "topic %s has no %s queue", topic, kind)
}
