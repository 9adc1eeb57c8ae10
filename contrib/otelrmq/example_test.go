package otelrmq_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/otelrmq"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// One trace follows an order from the request that placed it into the consumer's handler.
func ExampleInstrument() {
	server := must(devserver.Start(context.Background()))
	defer server.Close(context.Background())

	// A real program gives the provider an exporter, such as OTLP, and sets it globally.
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	client := must(rocketmq.NewClient(server.NameServer(), otelrmq.Instrument(otelrmq.WithTracerProvider(tracers))))
	defer client.Close(context.Background())

	ctx, checkout := tracers.Tracer("shop").Start(context.Background(), "checkout")
	must(must(producer.New(client)).Send(ctx, &rocketmq.Message{Topic: "orders", Body: []byte("order 1")}))
	checkout.End()

	running, stop := context.WithCancel(context.Background())
	push := must(consumer.NewPush(client, "billing", consumer.WithStart(consumer.FromFirst())))
	must(0, push.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
		stop()
		return nil
	}))
	must(0, push.Run(running))

	for _, span := range spans.Ended() {
		fmt.Println(span.Name(), span.SpanContext().TraceID() == checkout.SpanContext().TraceID())
	}
	// Output:
	// send orders true
	// checkout true
	// process orders true
}
