package otelrmq

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

type instruments struct {
	meter                                     metric.Meter
	operationTime, processTime                metric.Float64Histogram
	sent, consumed, sendRetries, redeliveries metric.Int64Counter
	lag, buffered, bufferedBytes              metric.Int64ObservableUpDownCounter
}

func newInstruments(m metric.Meter) instruments {
	// The conventions' bounds, and three below them, where most sends fall.
	bounds := metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	seconds, messages, help := metric.WithUnit("s"), metric.WithUnit("{message}"), metric.WithDescription
	return instruments{
		meter:         m,
		operationTime: checked(m.Float64Histogram("messaging.client.operation.duration", seconds, bounds, help("Time of a send, a receive, a commit or a rollback."))),
		processTime:   checked(m.Float64Histogram("messaging.process.duration", seconds, bounds, help("Time of a handler call."))),
		sent:          checked(m.Int64Counter("messaging.client.sent.messages", messages, help("Messages that producers tried to send."))),
		consumed:      checked(m.Int64Counter("messaging.client.consumed.messages", messages, help("Messages given to the application."))),
		sendRetries:   checked(m.Int64Counter("messaging.rocketmq.send.retries", metric.WithUnit("{attempt}"), help("Attempts to send a message after the first."))),
		redeliveries:  checked(m.Int64Counter("messaging.rocketmq.redelivered.messages", messages, help("Deliveries of a message after the first."))),
		lag:           checked(m.Int64ObservableUpDownCounter("messaging.rocketmq.consumer.lag", messages, help("Unfinished messages in the queues that this process reads."))),
		buffered:      checked(m.Int64ObservableUpDownCounter("messaging.rocketmq.consumer.buffered.messages", messages, help("Unfinished messages in memory."))),
		bufferedBytes: checked(m.Int64ObservableUpDownCounter("messaging.rocketmq.consumer.buffered.size", metric.WithUnit("By"), help("Their bodies."))),
	}
}

// checked reports an error. A meter returns a usable instrument even then.
func checked[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

func (o *observer) watchBacklog(member *rocketmq.MemberInfo) (stopped func()) {
	registration, err := o.meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		// The observations of one topic's queues add up.
		for _, b := range member.Backlog() {
			about := metric.WithAttributes(append([]attribute.KeyValue{
				semconv.MessagingConsumerGroupName(member.Group), semconv.MessagingDestinationName(b.Queue.Topic),
			}, o.common...)...)
			to.ObserveInt64(o.lag, b.Lag, about)
			to.ObserveInt64(o.buffered, int64(b.Buffered), about)
			to.ObserveInt64(o.bufferedBytes, int64(b.BufferedBytes), about)
		}
		return nil
	}, o.lag, o.buffered, o.bufferedBytes)
	if err != nil {
		otel.Handle(err)
		return nil
	}
	return func() { checked(0, registration.Unregister()) }
}
