package rmqgrpc

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// receipt implements [transport.Receipt].
type receipt struct {
	from      *popOrigin
	messageID string

	mu     sync.Mutex // is held across a call, since a dead letter can be sent while the lease is being renewed
	handle string
}

// receiptGap puts a change in a later millisecond than the handle that it replaces, since Apache tells the two apart by that alone.
const receiptGap = 2 * time.Millisecond

// session is looked up each time, because any proxy of the endpoint takes a handle.
func (from *popOrigin) session() *session      { return from.group.identity.session(from.endpoint) }
func (from *popOrigin) topic() *rmqpb.Resource { return from.group.resource(from.Topic.Name) }

func (r *receipt) Change(ctx context.Context, d time.Duration, uncounted bool) error {
	time.Sleep(receiptGap)
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.from.session()
	request := &rmqpb.ChangeInvisibleDurationRequest{
		Group: s.group, Topic: r.from.topic(), ReceiptHandle: r.handle, MessageId: r.messageID,
		InvisibleDuration: durationpb.New(max(d, time.Millisecond)), Suspend: &uncounted,
	}
	var answer rmqpb.ChangeInvisibleDurationResponse
	_, err := s.call(ctx, rmqpb.MessagingService_ChangeInvisibleDuration_FullMethodName, request, &answer)
	if err == nil {
		r.handle = cmp.Or(answer.ReceiptHandle, r.handle)
	}
	return err
}

func (g *consumerGroup) Ack(ctx context.Context, receipts []transport.Receipt) error {
	from := receipts[0].(*receipt).from
	s := from.session()
	entries := make([]rmqpb.AckMessageEntry, len(receipts))
	request := &rmqpb.AckMessageRequest{Group: s.group, Topic: from.topic(), Entries: make([]*rmqpb.AckMessageEntry, len(receipts))}
	for i, each := range receipts {
		r := each.(*receipt)
		entries[i].MessageId, entries[i].ReceiptHandle, request.Entries[i] = r.messageID, r.handle, &entries[i]
	}
	var answer rmqpb.AckMessageResponse
	c, err := s.call(ctx, rmqpb.MessagingService_AckMessage_FullMethodName, request, &answer)
	if err == nil || len(answer.Entries) == 0 {
		return err
	}
	// A proxy that batches acks answers in another order. One that it leaves out has no status, and is tried again.
	outcomes := make(map[string]*rmqpb.Status, len(answer.Entries))
	for _, entry := range answer.Entries {
		outcomes[entry.ReceiptHandle] = entry.Status
	}
	errs := make(transport.AckErrors, len(receipts))
	for i := range entries {
		errs[i] = c.refusal(outcomes[entries[i].ReceiptHandle])
	}
	return errs
}

func receiptOf(d *rocketmq.Delivery) *receipt {
	if lease, ok := origin.Of(d).Lease.(transport.Leased); ok {
		return lease.Receipt().(*receipt)
	}
	return nil
}

// RetryLimit goes by the settings that came with the last heartbeat.
func (g *consumerGroup) RetryLimit(ctx context.Context, d *rocketmq.Delivery) int {
	var granted *rmqpb.Settings
	if r := receiptOf(d); r != nil {
		_, granted, _ = r.from.session().await(ctx) // During an outage they are the last that came.
	}
	return retryLimit(granted)
}

// Redeliver is only asked for dead letters, since a retry is a change of the lease.
func (g *consumerGroup) Redeliver(ctx context.Context, d *rocketmq.Delivery, v retry.Verdict) error {
	r := receiptOf(d)
	if v.Action != retry.DeadLetter || r == nil {
		return retry.ErrInPlace
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.from.session()
	request := &rmqpb.ForwardMessageToDeadLetterQueueRequest{
		Group: s.group, Topic: r.from.topic(), ReceiptHandle: r.handle, MessageId: r.messageID,
		DeliveryAttempt: int32(d.Attempt), MaxDeliveryAttempts: int32(d.Attempt),
	}
	ctx = withMetadata(ctx, protocol.MetadataFailureCause, protocol.CutCause(v.Reason()), protocol.MetadataFailureAttempts, strconv.Itoa(d.Attempt))
	_, err := s.call(ctx, rmqpb.MessagingService_ForwardMessageToDeadLetterQueue_FullMethodName, request, new(rmqpb.ForwardMessageToDeadLetterQueueResponse))
	if err != nil {
		return fmt.Errorf("send the message at %v offset %d to the dead-letter queue: %w", d.Queue, d.Offset, err)
	}
	return nil
}
