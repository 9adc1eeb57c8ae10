package otelrmq

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// attemptKey counts a group's deliveries of a message from 1. The conventions have no such attribute.
const attemptKey = attribute.Key("messaging.rocketmq.message.delivery_attempt")

func (o *observer) processing(h *rocketmq.HandleInfo) []attribute.KeyValue {
	return o.operation("process", semconv.MessagingOperationTypeProcess, h.Deliveries[0].Topic, semconv.MessagingConsumerGroupName(h.Group))
}

// beforeHandle continues the sender's trace for one message. A batch has many senders, so it starts a trace.
func (o *observer) beforeHandle(ctx context.Context, h *rocketmq.HandleInfo) context.Context {
	options := append(o.deliveryOptions(h.Deliveries), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(o.processing(h)...))
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{}) // A span around Run would gather every message.
	if len(h.Deliveries) == 1 {
		ctx = o.propagator.Extract(ctx, propagation.MapCarrier(h.Deliveries[0].Properties))
	}
	return o.start(ctx, "process "+h.Deliveries[0].Topic, options...)
}

func (o *observer) afterHandle(ctx context.Context, h *rocketmq.HandleInfo, outcome rocketmq.HandleOutcome) {
	err := outcome.Err
	if outcome.TimedOut {
		err = consumer.ErrHandlerTimeout
	}
	about := measured(o.processing(h), err)
	o.processTime.Record(ctx, outcome.Elapsed.Seconds(), about)
	if each, ok := err.(*consumer.BatchError); ok { //nolint:errorlint // One that is wrapped is a mere cause.
		for i := range h.Deliveries {
			o.count(ctx, h.Deliveries[i:i+1], measured(o.processing(h), each.At(i)))
		}
	} else {
		o.count(ctx, h.Deliveries, about)
	}
	o.end(ctx, err)
}

// afterReceive makes a span for each run of one topic, since a poll can return several.
func (o *observer) afterReceive(ctx context.Context, r *rocketmq.ReceiveInfo) {
	began := trace.WithTimestamp(time.Now().Add(-r.Elapsed))
	for rest := r.Deliveries; len(rest) > 0; {
		topic, run := rest[0].Topic, rest
		if end := slices.IndexFunc(rest, func(d *rocketmq.Delivery) bool { return d.Topic != topic }); end >= 0 {
			run = rest[:end]
		}
		rest = rest[len(run):]
		shared := o.operation("receive", semconv.MessagingOperationTypeReceive, topic, semconv.MessagingConsumerGroupName(r.Group))
		ctx := o.start(ctx, "receive "+topic, append(o.deliveryOptions(run), began, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(shared...))...)
		about := measured(shared, nil)
		o.operationTime.Record(ctx, r.Elapsed.Seconds(), about)
		o.count(ctx, run, about)
		o.end(ctx, nil)
	}
}

// deliveryOptions link a span to the send of each message, and describe the messages and, if they share one, their broker.
func (o *observer) deliveryOptions(deliveries []*rocketmq.Delivery) []trace.SpanStartOption {
	var links []trace.Link
	for _, d := range deliveries {
		sender := o.propagator.Extract(context.Background(), propagation.MapCarrier(d.Properties))
		if link := trace.LinkFromContext(sender, semconv.MessagingMessageID(d.ID)); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	attributes := []attribute.KeyValue{semconv.MessagingBatchMessageCount(len(deliveries))}
	if d := deliveries[0]; len(deliveries) == 1 {
		attributes = append(describe(d.ID, &d.Message), partition(d.Queue), attemptKey.Int(d.Attempt))
	}
	host := deliveries[0].StoreHost
	if host.IsValid() && !slices.ContainsFunc(deliveries, func(d *rocketmq.Delivery) bool { return d.StoreHost != host }) {
		attributes = append(attributes, server(host.String())...)
	}
	return []trace.SpanStartOption{trace.WithLinks(links...), trace.WithAttributes(attributes...)}
}

func (o *observer) count(ctx context.Context, deliveries []*rocketmq.Delivery, about metric.AddOption) {
	o.consumed.Add(ctx, int64(len(deliveries)), about)
	for _, d := range deliveries {
		if d.Attempt > 1 {
			o.redeliveries.Add(ctx, 1, about)
		}
	}
}
