// Package otelrmq gives a client OpenTelemetry spans and metrics that follow the messaging semantic conventions.
//
//	client, err := rocketmq.NewClient("ns:9876", otelrmq.Instrument())
//
// Trace context travels in message properties, so it survives batches, delays, retries and dead-lettering.
package otelrmq

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

const scopeName = "github.com/rocketmqgo/rocketmq-go/contrib/otelrmq"

// Option changes what [Instrument] does. An option given nil keeps its default.
type Option interface{ apply(*settings) }

type option func(*settings)

func (o option) apply(s *settings) { o(s) }

type settings struct {
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	propagator propagation.TextMapPropagator
}

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return option(func(s *settings) { s.tracers = p })
}

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return option(func(s *settings) { s.meters = p })
}

// WithPropagator sets how context is written to message properties and read from them. The default is
// W3C trace context and baggage, and not the global propagator, which does nothing until it is set.
func WithPropagator(p propagation.TextMapPropagator) Option {
	return option(func(s *settings) { s.propagator = p })
}

// Instrument returns the client option that turns on spans and metrics for all of its producers and consumers.
// Failures of the instrumentation itself go to [otel.Handle].
func Instrument(options ...Option) rocketmq.Option {
	var s settings
	for _, o := range options {
		if o != nil {
			o.apply(&s)
		}
	}
	if s.tracers == nil {
		s.tracers = otel.GetTracerProvider()
	}
	if s.meters == nil {
		s.meters = otel.GetMeterProvider()
	}
	if s.propagator == nil {
		s.propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	tracer := s.tracers.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))
	instruments := newInstruments(s.meters.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL)))
	return rocketmq.WithHooksFor(func(client rocketmq.ClientInfo) (rocketmq.Hooks, error) {
		o := &observer{tracer: tracer, propagator: s.propagator, instruments: instruments, common: []attribute.KeyValue{semconv.MessagingSystemRocketMQ}}
		if client.Namespace != "" {
			o.common = append(o.common, semconv.MessagingRocketMQNamespace(client.Namespace))
		}
		return rocketmq.Hooks{
			BeforeSend: o.beforeSend, AfterSend: o.afterSend, AfterTransaction: o.afterTransaction,
			BeforeHandle: o.beforeHandle, AfterHandle: o.afterHandle, AfterReceive: o.afterReceive, OnJoin: o.watchBacklog,
		}, nil
	})
}

// observer has the hooks of one client.
type observer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	common     []attribute.KeyValue // of every span and metric
	instruments
}

// spanKey finds an observer's own span, which need not be the current one once other hooks have run.
type spanKey struct{ *observer }

func (o *observer) start(ctx context.Context, name string, options ...trace.SpanStartOption) context.Context {
	ctx, span := o.tracer.Start(ctx, name, options...)
	return context.WithValue(ctx, spanKey{o}, span)
}

func (o *observer) end(ctx context.Context, err error, attributes ...attribute.KeyValue) {
	span, ok := ctx.Value(spanKey{o}).(trace.Span)
	if !ok {
		return
	}
	span.SetAttributes(attributes...)
	if err != nil {
		span.SetAttributes(errorType(err))
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// operation returns the attributes that an operation's span and metrics share.
func (o *observer) operation(name string, kind attribute.KeyValue, topic string, more ...attribute.KeyValue) []attribute.KeyValue {
	return slices.Concat(o.common, []attribute.KeyValue{semconv.MessagingOperationName(name), kind, semconv.MessagingDestinationName(topic)}, more)
}

// measured returns the attributes for a metric of an operation that ended with err.
func measured(attributes []attribute.KeyValue, err error) metric.MeasurementOption {
	if err != nil {
		attributes = append(attributes, errorType(err))
	}
	return metric.WithAttributes(attributes...)
}

func describe(id string, m *rocketmq.Message) []attribute.KeyValue {
	attributes := []attribute.KeyValue{semconv.MessagingMessageID(id), semconv.MessagingMessageBodySize(len(m.Body))}
	if m.Tag != "" {
		attributes = append(attributes, semconv.MessagingRocketMQMessageTag(m.Tag))
	}
	if len(m.Keys) > 0 {
		attributes = append(attributes, semconv.MessagingRocketMQMessageKeys(m.Keys...))
	}
	if m.ShardingKey != "" {
		attributes = append(attributes, semconv.MessagingRocketMQMessageGroup(m.ShardingKey))
	}
	return attributes
}

func server(address string) []attribute.KeyValue {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil
	}
	port, _ := strconv.Atoi(portText)
	return []attribute.KeyValue{semconv.ServerAddress(host), semconv.ServerPort(port)}
}

func partition(q rocketmq.Queue) attribute.KeyValue {
	return semconv.MessagingDestinationPartitionID(q.Broker + "/" + strconv.Itoa(q.ID))
}

// errorType has few values, since metrics are split by it.
func errorType(err error) attribute.KeyValue {
	var refusal *rocketmq.ResponseError
	name := "_OTHER"
	switch {
	case errors.As(err, new(*consumer.PanicError)):
		name = "panic"
	case errors.Is(err, rocketmq.ErrOutcomeUnknown):
		name = "outcome_unknown"
	case errors.Is(err, rocketmq.ErrNotDurable):
		name = "not_durable"
	case errors.Is(err, rocketmq.ErrPermissionDenied):
		name = "permission_denied"
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		name = "topic_not_found"
	case errors.Is(err, rocketmq.ErrQueueUnavailable):
		name = "queue_unavailable"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, consumer.ErrHandlerTimeout):
		name = "timeout"
	case errors.Is(err, context.Canceled):
		name = "canceled"
	case errors.As(err, &refusal):
		name = strconv.Itoa(int(refusal.Code))
	}
	return semconv.ErrorTypeKey.String(name)
}
