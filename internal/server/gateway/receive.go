package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

const (
	maxWait      = time.Minute
	maxInvisible = 12 * time.Hour
	// replyTime is how long before the caller's deadline a wait ends.
	replyTime = time.Second
	// missingTopicPoll is how often a receive looks for a topic that no send has created yet.
	missingTopicPoll = 250 * time.Millisecond
)

// reception is one ReceiveMessage.
type reception struct {
	*group
	topic     *rmqpb.Resource
	request   transport.PopRequest
	until     time.Time
	retries   int
	autoRenew bool
}

// received is a message for the client.
type received struct {
	message *rmqpb.Message
	handle  *direct.Handle
}

// ReceiveMessage pops all queues of the broker that the request names. A simple consumer names each queue in turn, and
// would stall on the empty ones.
func (s service) ReceiveMessage(request *rmqpb.ReceiveMessageRequest, stream rmqpb.MessagingService_ReceiveMessageServer) error {
	ctx, sent := stream.Context(), false
	var failure error
	status := s.serve(ctx, func(c *client) error {
		if !s.parked.TryAcquire(1) {
			return refuse(rmqpb.Code_TOO_MANY_REQUESTS, "the gateway has its limit of %d receives under way", maxReceives)
		}
		defer s.parked.Release(1)
		r, err := c.newReception(ctx, request)
		if err != nil {
			return err
		}
		got, err := r.await(ctx)
		if len(got) == 0 {
			return err
		}
		sent, failure = true, r.deliver(stream, got)
		return nil
	})
	if sent {
		return failure
	}
	if status.Code == rmqpb.Code_OK {
		status = &rmqpb.Status{Code: rmqpb.Code_MESSAGE_NOT_FOUND, Message: "no new message"}
	}
	return stream.Send(&rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_Status{Status: status}})
}

func (c *client) newReception(ctx context.Context, request *rmqpb.ReceiveMessageRequest) (*reception, error) {
	g, err := c.group(request.Group)
	if err != nil {
		return nil, err
	}
	queue := request.MessageQueue
	sub, err := g.subscription(queue.GetTopic(), request.FilterExpression)
	if err != nil {
		return nil, err
	}
	r := &reception{group: g, topic: queue.GetTopic(), autoRenew: request.AutoRenew, until: time.Now().Add(waitOf(ctx, request)), request: transport.PopRequest{
		Target: transport.Target{Topic: sub.Topic, Broker: queue.GetBroker().GetName()}, Filter: sub.Filter,
		Max: min(int(request.BatchSize), transport.MaxPop), Invisible: request.InvisibleDuration.AsDuration(), AttemptID: request.GetAttemptId(),
	}}
	if r.autoRenew {
		r.request.Invisible = renewedTerm
	}
	switch {
	case r.request.Max < 1:
		return nil, refuse(rmqpb.Code_BAD_REQUEST, "the batch size is %d; it must be 1 or more", request.BatchSize)
	case r.request.Invisible < time.Millisecond || r.request.Invisible > maxInvisible:
		return nil, refuse(rmqpb.Code_ILLEGAL_INVISIBLE_TIME, "the invisible time is %v; it must be from 1ms to %v", r.request.Invisible, maxInvisible)
	case r.autoRenew && !c.hasRoomToRenew():
		return nil, refuse(rmqpb.Code_TOO_MANY_REQUESTS, "too many messages are unacknowledged: the limits are %d for a client and %d for all", maxRenewedPerClient, maxRenewed)
	}
	g.subscribe(false, sub)
	return r, nil
}

// waitOf goes by the deadline if the request names no wait, as those of Go's simple consumer do not.
func waitOf(ctx context.Context, request *rmqpb.ReceiveMessageRequest) time.Duration {
	wait := maxWait
	if request.LongPollingTimeout != nil {
		wait = min(wait, request.LongPollingTimeout.AsDuration())
	}
	if deadline, has := ctx.Deadline(); has {
		left := time.Until(deadline)
		wait = min(wait, left-min(replyTime, left/2))
	}
	return wait
}

// await returns nothing when the wait is over or the client has left.
func (r *reception) await(call context.Context) (got []received, err error) {
	ctx, cancel := context.WithCancel(call)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	for more := true; more && len(got) == 0 && err == nil; more = ctx.Err() == nil && time.Now().Before(r.until) {
		got, err = r.popOnce(ctx)
	}
	if r.ctx.Err() != nil || call.Err() != nil {
		r.undeliver(got)
		return nil, nil
	}
	return got, err
}

func (r *reception) popOnce(ctx context.Context) ([]received, error) {
	if exists, err := r.findQueues(ctx); err != nil {
		return nil, err
	} else if !exists {
		return nil, syncx.Sleep(ctx, min(missingTopicPoll, time.Until(r.until)))
	}
	// The policy is the group's, so a receive needs no Settings before it.
	config, err := r.configAt(ctx, r.request.Topic.Name, r.request.Broker, time.Second)
	if err != nil {
		return nil, err
	}
	r.request.Ordered, r.retries = config.Ordered || r.toldOrdered.Load(), int(max(config.MaxRetries, 0))
	request := r.request
	request.Wait = max(time.Until(r.until), 0)
	if r.request.Ordered { // The transport distrusts a reply that took over half of the lease.
		request.Wait = min(request.Wait, request.Invisible/4)
	} else {
		request.AttemptID = ""
	}
	reply, err := r.pop(ctx, request)
	return r.sift(context.WithoutCancel(ctx), reply.Messages), err
}

// findQueues reports false for a topic that a send may yet create on the broker.
func (r *reception) findQueues(ctx context.Context) (exists bool, _ error) {
	topic, broker := r.request.Topic.Name, r.request.Broker
	if queues, _ := r.LastReadable(topic); slices.ContainsFunc(queues, func(q rocketmq.Queue) bool { return q.Broker == broker }) {
		return true, nil
	}
	counts, route, err := r.client.route(ctx, topic)
	i := slices.IndexFunc(counts, func(data protocol.QueueData) bool { return data.BrokerName == broker })
	switch {
	case err != nil:
		return false, err
	case broker == "":
		return false, refuse(rmqpb.Code_BAD_REQUEST, "the request names no broker")
	case i >= 0 && (counts[i].Perm&protocol.PermRead == 0 || counts[i].ReadQueues == 0):
		return false, noQueue(topic, "readable")
	}
	if route.Topic != topic {
		r.missingTopic.Do(func() {
			r.client.log.WithField("group", r.name).WithField("topic", topic).Warn("a gRPC consumer waits for a topic that does not exist yet")
		})
	}
	return i >= 0 && route.Topic == topic, nil
}

// sift settles the messages that the client must not get. One that it fails to settle comes again when its lease ends.
func (r *reception) sift(ctx context.Context, popped []transport.PoppedMessage) (got []received) {
	var unwanted []transport.Receipt
	var failures error
	for i := range popped {
		m, handle := &popped[i], direct.HandleOf(&popped[i])
		switch {
		case m.Fate == transport.Unwanted, m.Fate == transport.BadBytes && r.request.Topic.Name == protocol.DeadLetterTopic(r.name):
			unwanted = append(unwanted, m.Receipt)
			continue
		case m.Fate == transport.TooLarge:
			failures = errors.Join(failures, handle.Change(ctx, 0, true))
			continue
		case m.Fate == transport.BadBytes:
			r.client.log.WithError(m.Err).WithField("group", r.name).WithField("queue", m.Delivery.Queue).Warn("a message cannot be decoded, and goes to the dead-letter queue")
			failures = errors.Join(failures, handle.DeadLetter(ctx, m.Delivery.ID, m.Delivery.Attempt, m.Err))
			continue
		case r.usedUp(popped, i):
			err := handle.DeadLetter(ctx, m.Delivery.ID, m.Delivery.Attempt, nil)
			if failures = errors.Join(failures, err); err == nil {
				continue
			}
		}
		got = append(got, received{messageOf(r.topic, m.Delivery), handle})
	}
	if len(unwanted) > 0 {
		failures = errors.Join(failures, r.Ack(ctx, unwanted))
	}
	if failures != nil {
		r.client.log.WithError(failures).WithField("group", r.name).Warn("cannot settle messages that a gRPC client is not to get")
	}
	return got
}

// usedUp reports whether a message arrives with all of its attempts behind it. A dead letter arrives with those of the
// group that gave up on it, and an ordered pop also counts attempts for messages that merely waited behind another.
func (r *reception) usedUp(popped []transport.PoppedMessage, i int) bool {
	d := popped[i].Delivery
	waited := r.request.Ordered && i > 0 && popped[i-1].Delivery.Queue == d.Queue
	return d.Attempt-1 > r.retries && r.request.Topic.Kind != transport.DeadLetters && !waited
}

func (r *reception) deliver(stream rmqpb.MessagingService_ReceiveMessageServer, got []received) error {
	err := stream.Send(&rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_Status{Status: statusOf(nil)}})
	for _, m := range got {
		system := m.message.SystemProperties
		system.ReceiptHandle, system.InvisibleDuration = proto.String(m.handle.String()), durationpb.New(r.request.Invisible)
		if r.autoRenew { // before the client can acknowledge it
			r.client.keepRenewing(leaseKey{r.name, r.request.Topic.Name, *system.ReceiptHandle}, *m.handle)
		}
		if err == nil {
			err = stream.Send(&rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_Message{Message: m.message}})
		}
	}
	if err == nil {
		err = stream.Send(&rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()}})
	}
	if err != nil {
		r.undeliver(got)
	}
	return err
}

// undeliver gives back what a broken call popped.
func (r *reception) undeliver(got []received) {
	for _, m := range got {
		key := leaseKey{r.name, r.request.Topic.Name, m.message.SystemProperties.GetReceiptHandle()}
		r.client.stopRenewing(key)
		if !r.mayRepeat(r.request) {
			_ = m.handle.Change(r.client.gateway.ctx, 0, true) // Otherwise its lease runs out.
		}
	}
}
