package otelrmq_test

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/otelrmq"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

type rig struct {
	*testbed.Bed
	t       *testing.T
	topic   string
	client  *rocketmq.Client
	tracer  trace.Tracer
	spans   *tracetest.SpanRecorder
	metrics *sdkmetric.ManualReader
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, testbed.Get(t))
}

func rigOn(t *testing.T, bed *testbed.Bed, options ...rocketmq.Option) *rig {
	r := &rig{Bed: bed, t: t, topic: bed.Topic(t, 1), spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.tracer = tracers.Tracer("test")
	r.client = bed.Client(t, append(options, otelrmq.Instrument(otelrmq.WithTracerProvider(tracers),
		otelrmq.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.metrics)))))...)
	return r
}

func (r *rig) message() *rocketmq.Message {
	return &rocketmq.Message{Topic: r.topic, Body: []byte("body")}
}

func (r *rig) sendBatch(n int) {
	must(must(producer.New(r.client)).SendBatch(r.Context(r.t), slices.Repeat([]*rocketmq.Message{r.message()}, n)))
}

func (r *rig) push(options ...consumer.PushOption) *consumer.PushConsumer {
	return must(consumer.NewPush(r.client, r.Group(r.t), append(options, consumer.WithStart(consumer.FromFirst()))...))
}

func (r *rig) run(member interface{ Run(context.Context) error }) {
	ended := make(chan error, 1)
	go func() { ended <- member.Run(r.t.Context()) }()
	r.t.Cleanup(func() { assert.NoError(r.t, <-ended) })
}

// await returns the ended spans of an operation once there are n.
func (r *rig) await(operation string, n int) (spans []sdktrace.ReadOnlySpan) {
	r.Eventually(r.t, operation+" spans", func() bool {
		spans = slices.DeleteFunc(r.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != operation+" "+r.topic })
		return len(spans) >= n
	})
	return spans
}

// total sums a metric's values, or a histogram's counts, over the points with the attributes. It is -1 without any.
func (r *rig) total(name string, with ...attribute.KeyValue) int64 {
	var collected metricdata.ResourceMetrics
	require.NoError(r.t, r.metrics.Collect(r.t.Context(), &collected))
	total := int64(-1)
	add := func(set attribute.Set, value int64) {
		if !slices.ContainsFunc(with, func(kv attribute.KeyValue) bool { return !slices.Contains(set.ToSlice(), kv) }) {
			total = max(total, 0) + value
		}
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range slices.DeleteFunc(scope.Metrics, func(m metricdata.Metrics) bool { return m.Name != "messaging."+name }) {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			}
		}
	}
	return total
}

func idsOf(spans []sdktrace.ReadOnlySpan) (own, linked []trace.SpanID) {
	for _, span := range spans {
		own = append(own, span.SpanContext().SpanID())
		for _, link := range span.Links() {
			linked = append(linked, link.SpanContext.SpanID())
		}
	}
	return own, linked
}

func TestBothDeliveriesOfARetriedMessageLinkToItsSend(t *testing.T) {
	r := newRig(t)
	ctx, request := r.tracer.Start(r.Context(t), "request")
	message := r.message()
	sent := must(must(producer.New(r.client)).Send(ctx, message))
	assert.Nil(t, message.Properties)

	push := r.push()
	require.NoError(t, push.Subscribe(r.topic, rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
		assert.Equal(t, request.SpanContext().TraceID(), trace.SpanContextFromContext(ctx).TraceID())
		if d.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	}))
	r.run(push)

	send, calls := r.await("send", 1)[0], r.await("process", 2)
	assert.Equal(t, request.SpanContext(), send.Parent())
	assert.Subset(t, send.Attributes(), []attribute.KeyValue{
		attribute.String("messaging.system", "rocketmq"), attribute.String("messaging.message.id", sent.ID),
		attribute.String("messaging.destination.name", r.topic), attribute.String("messaging.operation.type", "send"),
	})
	_, linked := idsOf(calls)
	assert.Equal(t, []trace.SpanID{send.SpanContext().SpanID(), send.SpanContext().SpanID()}, linked)
	assert.Equal(t, []codes.Code{codes.Error, codes.Unset}, []codes.Code{calls[0].Status().Code, calls[1].Status().Code})
	assert.Equal(t, send.SpanContext().SpanID(), calls[1].Parent().SpanID())

	for name, want := range map[string]int64{
		"client.sent.messages": 1, "client.operation.duration": 1, "process.duration": 2, "client.consumed.messages": 2, "rocketmq.redelivered.messages": 1,
	} {
		assert.Equal(t, want, r.total(name), name)
	}
	assert.EqualValues(t, 1, r.total("process.duration", attribute.String("error.type", "_OTHER")))
}

func TestBatchLinksToEachSendAndShowsAsBacklog(t *testing.T) {
	r := newRig(t)
	r.sendBatch(4)
	push, release := r.push(consumer.WithBatchSize(4)), make(chan struct{})
	require.NoError(t, push.SubscribeBatch(r.topic, rocketmq.All(), func(context.Context, []*rocketmq.Delivery) error {
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return nil
	}))
	r.run(push)
	r.Eventually(t, "the backlog", func() bool {
		return r.total("rocketmq.consumer.lag") == 4 && r.total("rocketmq.consumer.buffered.messages") == 4 && r.total("rocketmq.consumer.buffered.size") == 16
	})
	close(release)
	var linked []trace.SpanID
	r.Eventually(t, "the handlers", func() bool {
		_, linked = idsOf(r.await("process", 1))
		return len(linked) == 4 && r.total("rocketmq.consumer.lag") == 0
	})
	sends, _ := idsOf(r.await("send", 4))
	assert.ElementsMatch(t, sends, linked)

	require.NoError(t, r.client.Close(r.Context(t)))
	assert.EqualValues(t, -1, r.total("rocketmq.consumer.lag"), "a consumer that has stopped reports nothing")
}

func TestPolledMessagesLinkToTheirSends(t *testing.T) {
	r := newRig(t)
	r.sendBatch(2)
	poller := must(consumer.NewPoller(r.client, r.Group(t), consumer.WithStart(consumer.FromFirst())))
	require.NoError(t, poller.Subscribe(r.topic, rocketmq.All()))
	for got := 0; got < 2; {
		got += len(must(poller.Poll(r.Context(t), 2)))
	}
	sends, _ := idsOf(r.await("send", 2))
	_, linked := idsOf(r.await("receive", 1))
	assert.ElementsMatch(t, sends, linked)
	assert.EqualValues(t, 2, r.total("client.consumed.messages"))
}

func TestCommitJoinsTheSendersTrace(t *testing.T) {
	r := newRig(t)
	tx := must(producer.NewTransactional(r.client, testbed.Name(t), []string{r.topic},
		func(context.Context, *rocketmq.Delivery) (producer.State, error) { return producer.Commit, nil }))
	ctx, request := r.tracer.Start(r.Context(t), "request")
	must(tx.Send(ctx, r.message(), func(context.Context, producer.Result) (producer.State, error) { return producer.Commit, nil }))
	assert.Equal(t, request.SpanContext().TraceID(), r.await("commit", 1)[0].SpanContext().TraceID())
}

func TestFailedAndRetriedSendsAreCounted(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t)
	r := rigOn(t, testbed.At(cluster.NameServer(), testbed.Bundled))
	p := must(producer.New(r.client))
	cluster.On(rmqtest.Send).Times(1).Refuse(rmqtest.CodeBusy)
	must(p.Send(t.Context(), r.message()))
	cluster.On(rmqtest.Send).Refuse(rmqtest.CodeNoPermission)
	_, err := p.Send(t.Context(), r.message())
	require.Error(t, err)
	assert.EqualValues(t, 1, r.total("rocketmq.send.retries"))
	assert.EqualValues(t, 1, r.total("client.sent.messages", attribute.String("error.type", "permission_denied")))
	assert.Equal(t, codes.Error, r.await("send", 2)[1].Status().Code)
}

func TestSpansAndMetricsNameTheNamespaceAndTheBroker(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testbed.Get(t), rocketmq.WithNamespace("eu"))
	r.CreateTopic(t, "eu%"+r.topic, 1)
	r.sendBatch(1)
	push := r.push()
	require.NoError(t, push.Subscribe(r.topic, rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return nil }))
	r.run(push)
	poller := must(consumer.NewPoller(r.client, testbed.Name(t), consumer.WithStart(consumer.FromFirst())))
	require.NoError(t, poller.Subscribe(r.topic, rocketmq.All()))
	require.Len(t, must(poller.Poll(r.Context(t), 1)), 1)

	namespace, broker := attribute.String("messaging.rocketmq.namespace", "eu"), netip.MustParseAddrPort(r.Masters(t)[0])
	for _, operation := range []string{"send", "process", "receive"} {
		assert.Subset(t, r.await(operation, 1)[0].Attributes(), []attribute.KeyValue{
			namespace, attribute.String("server.address", broker.Addr().String()), attribute.Int("server.port", int(broker.Port())),
		}, operation)
	}
	assert.EqualValues(t, 2, r.total("client.consumed.messages", namespace))
	assert.GreaterOrEqual(t, r.total("rocketmq.consumer.lag", namespace), int64(0))
}

func TestPopReportsItsLag(t *testing.T) {
	t.Parallel()
	bed := testbed.Get(t)
	bed.Require(t, testbed.Pop)
	r := rigOn(t, bed)
	r.sendBatch(50)
	pop := must(consumer.NewPop(r.client, r.Group(t), consumer.WithStart(consumer.FromFirst()), consumer.WithWorkers(1)))
	require.NoError(t, pop.Subscribe(r.topic, rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
		<-t.Context().Done()
		return nil
	}))
	r.run(pop)
	r.Eventually(t, "the lag", func() bool { return r.total("rocketmq.consumer.lag") == 50 })
}

func TestEachMessageOfABatchIsCountedWithItsOwnOutcome(t *testing.T) {
	r := newRig(t)
	r.sendBatch(3)
	push := r.push(consumer.WithBatchSize(3))
	require.NoError(t, push.SubscribeBatch(r.topic, rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
		errs := make([]error, len(batch))
		if batch[0].Offset == 0 {
			errs[0] = consumer.DeadLetter(nil)
		}
		return &consumer.BatchError{Errors: errs}
	}))
	r.run(push)
	r.Eventually(t, "the handlers", func() bool { return r.total("client.consumed.messages") == 3 })
	assert.EqualValues(t, 1, r.total("client.consumed.messages", attribute.String("error.type", "_OTHER")))
}
