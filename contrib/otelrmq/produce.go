package otelrmq

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func (o *observer) beforeSend(ctx context.Context, send *rocketmq.SendInfo) context.Context {
	m := send.Message
	ctx = o.start(ctx, "send "+m.Topic, trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(o.operation("send", semconv.MessagingOperationTypeSend, m.Topic, messageType(send)...)...),
		trace.WithAttributes(describe(send.ID, m)...))
	if send.Properties == nil {
		send.Properties = make(map[string]string)
	}
	o.propagator.Inject(ctx, propagation.MapCarrier(send.Properties))
	return ctx
}

func messageType(send *rocketmq.SendInfo) []attribute.KeyValue {
	delayed := func(until attribute.KeyValue) []attribute.KeyValue {
		return []attribute.KeyValue{semconv.MessagingRocketMQMessageTypeDelay, until}
	}
	switch m := send.Message; {
	case send.Transactional:
		return []attribute.KeyValue{semconv.MessagingRocketMQMessageTypeTransaction}
	case m.DelayLevel != 0:
		return delayed(semconv.MessagingRocketMQMessageDelayTimeLevel(m.DelayLevel))
	case m.Delay != 0:
		return delayed(semconv.MessagingRocketMQMessageDeliveryTimestampKey.Int64(time.Now().Add(m.Delay).UnixMilli()))
	case !m.DeliverAt.IsZero():
		return delayed(semconv.MessagingRocketMQMessageDeliveryTimestampKey.Int64(m.DeliverAt.UnixMilli()))
	case m.ShardingKey != "":
		return []attribute.KeyValue{semconv.MessagingRocketMQMessageTypeFifo}
	}
	return []attribute.KeyValue{semconv.MessagingRocketMQMessageTypeNormal}
}

func (o *observer) afterSend(ctx context.Context, send *rocketmq.SendInfo, outcome rocketmq.SendOutcome) {
	where := server(outcome.Address)
	about := measured(o.operation("send", semconv.MessagingOperationTypeSend, send.Message.Topic, where...), outcome.Err)
	o.operationTime.Record(ctx, outcome.Elapsed.Seconds(), about)
	o.sent.Add(ctx, 1, about)
	if outcome.Attempts > 1 {
		o.sendRetries.Add(ctx, int64(outcome.Attempts-1), about)
	}
	if outcome.Queue.Broker != "" {
		where = append(where, partition(outcome.Queue))
	}
	o.end(ctx, outcome.Err, where...)
}

func (o *observer) afterTransaction(ctx context.Context, tx *rocketmq.TransactionInfo) {
	name := "commit"
	if tx.Rollback {
		name = "rollback"
	} else if !tx.Commit {
		return // The broker was told nothing.
	}
	shared := o.operation(name, semconv.MessagingOperationTypeSettle, tx.Message.Topic, server(tx.Address)...)
	if tx.FromCheck { // Only the stored message knows the sender's trace.
		ctx = o.propagator.Extract(ctx, propagation.MapCarrier(tx.Message.Properties))
	}
	ctx = o.start(ctx, name+" "+tx.Message.Topic, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(time.Now().Add(-tx.Elapsed)),
		trace.WithAttributes(shared...), trace.WithAttributes(semconv.MessagingMessageID(tx.ID)))
	o.operationTime.Record(ctx, tx.Elapsed.Seconds(), measured(shared, tx.Err))
	o.end(ctx, tx.Err)
}
