package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

var errExpired = fmt.Errorf("%w: the receipt handle has expired, so the message may be delivered again", transport.ErrLeaseEnded)

func (g *Gateway) expired(h *direct.Handle) bool { return g.config.Now().After(h.Deadline()) }

// settlement is a call about the leases of one group on one topic.
type settlement struct {
	*group
	topic transport.Topic
}

func (c *client) newSettlement(groupName, topic *rmqpb.Resource) (settlement, error) {
	g, err := c.group(groupName)
	if err != nil {
		return settlement{}, err
	}
	sub, err := g.subscription(topic, nil)
	return settlement{g, sub.Topic}, err
}

func (s settlement) handle(text string) (*direct.Handle, error) {
	if latest := s.client.latestHandle(leaseKey{s.name, s.topic.Name, text}); latest != nil {
		return latest, nil
	}
	return s.ParseHandle(s.topic, text)
}

// outcome judges a call on a handle. Push consumers repeat one every second until it succeeds or the handle is
// said to be invalid, so that is said of any that can never work.
func (s settlement) outcome(text string, h *direct.Handle, err error) error {
	switch {
	case err == nil, errors.Is(err, transport.ErrLeaseEnded):
	case s.client.gateway.expired(h), answered(err, protocol.NoMessage), answered(err, protocol.MessageIllegal):
		err = fmt.Errorf("%w: %w", transport.ErrLeaseEnded, err)
	default:
		return err
	}
	s.client.stopRenewing(leaseKey{s.name, s.topic.Name, text})
	return err
}

// AckMessage passes on even an expired handle, in case the gateway's clock is ahead of its broker's.
func (s service) AckMessage(ctx context.Context, request *rmqpb.AckMessageRequest) (*rmqpb.AckMessageResponse, error) {
	response := new(rmqpb.AckMessageResponse)
	response.Status = s.serve(ctx, func(c *client) error {
		if n := len(request.Entries); n == 0 || n > maxAcks {
			return refuse(rmqpb.Code_BAD_REQUEST, "the request has %d entries; it must have 1 to %d", n, maxAcks)
		}
		leases, err := c.newSettlement(request.Group, request.Topic)
		if err != nil {
			return err
		}
		errs := leases.ackAll(ctx, request.Entries)
		outcome := errs[0]
		for i, entry := range request.Entries {
			status := statusOf(errs[i])
			response.Entries = append(response.Entries, &rmqpb.AckMessageResultEntry{MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle, Status: status})
			if status.Code != response.Entries[0].Status.Code {
				outcome = refuse(rmqpb.Code_MULTIPLE_RESULTS, "the entries have different results")
			}
		}
		return outcome
	})
	return response, nil
}

func (s settlement) ackAll(ctx context.Context, entries []*rmqpb.AckMessageEntry) []error {
	errs, handles := make([]error, len(entries)), make([]*direct.Handle, len(entries))
	byBroker := make(map[string][]transport.Receipt)
	for i, entry := range entries {
		if handles[i], errs[i] = s.handle(entry.ReceiptHandle); errs[i] != nil {
			continue
		}
		h := handles[i]
		if byBroker[h.Broker()] = append(byBroker[h.Broker()], h.Receipt()); s.client.gateway.expired(h) {
			errs[i] = errExpired // The broker ignores it without a word.
		}
	}
	failures := make(map[string]error)
	for broker, receipts := range byBroker {
		failures[broker] = s.Ack(ctx, receipts)
	}
	for i, h := range handles {
		if h != nil {
			errs[i] = s.outcome(entries[i].ReceiptHandle, h, cmp.Or(errs[i], failures[h.Broker()]))
		}
	}
	return errs
}

// settleOne runs a call on one handle.
func (c *client) settleOne(group, topic *rmqpb.Resource, text string, call func(*direct.Handle) error) error {
	s, err := c.newSettlement(group, topic)
	if err != nil {
		return err
	}
	h, err := s.handle(text)
	if err != nil {
		return err
	}
	return s.outcome(text, h, call(h))
}

// ChangeInvisibleDuration is also how a push consumer asks for a retry, so it ends the renewal.
func (s service) ChangeInvisibleDuration(ctx context.Context, request *rmqpb.ChangeInvisibleDurationRequest) (*rmqpb.ChangeInvisibleDurationResponse, error) {
	// Some clients adopt the handle of the answer before they look at its status.
	response := &rmqpb.ChangeInvisibleDurationResponse{ReceiptHandle: request.ReceiptHandle}
	response.Status = s.serve(ctx, func(c *client) error {
		d := request.InvisibleDuration.AsDuration()
		if d < 0 || d > maxInvisible {
			return refuse(rmqpb.Code_ILLEGAL_INVISIBLE_TIME, "the invisible time is %v; it must be from 0 to %v", d, maxInvisible)
		}
		return c.settleOne(request.Group, request.Topic, request.ReceiptHandle, func(h *direct.Handle) error {
			err := h.Change(ctx, d, request.GetSuspend())
			if err == nil {
				response.ReceiptHandle = h.String()
			}
			return err
		})
	})
	return response, nil
}

// ForwardMessageToDeadLetterQueue also acknowledges the message, which a FIFO push consumer does not.
func (s service) ForwardMessageToDeadLetterQueue(ctx context.Context, request *rmqpb.ForwardMessageToDeadLetterQueueRequest) (*rmqpb.ForwardMessageToDeadLetterQueueResponse, error) {
	return &rmqpb.ForwardMessageToDeadLetterQueueResponse{Status: s.serve(ctx, func(c *client) error {
		return c.settleOne(request.Group, request.Topic, request.ReceiptHandle, func(h *direct.Handle) error {
			if s.expired(h) {
				return errExpired
			}
			// Only this SDK sends these. The request's own count is wrong from Apache's Python client.
			attempts, _ := strconv.ParseUint(header(ctx, protocol.MetadataFailureAttempts), 10, 30)
			return h.DeadLetter(ctx, request.MessageId, int(attempts), errors.New(header(ctx, protocol.MetadataFailureCause)))
		})
	})}, nil
}
