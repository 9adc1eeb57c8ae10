package promrmq

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
)

// observer has the hooks of one client.
type observer struct {
	metrics   *metrics
	namespace string
}

func (o *observer) sends(topic string) *sendSeries {
	return o.metrics.sends.of(source{namespace: o.namespace, topic: topic})
}

func (o *observer) reads(group, topic string) *readSeries {
	return o.metrics.reads.of(source{namespace: o.namespace, group: group, topic: topic})
}

func (o *observer) beforeSend(ctx context.Context, send *rocketmq.SendInfo) context.Context {
	o.sends(send.Message.Topic).inFlight.Inc()
	return ctx
}

func (o *observer) afterSend(_ context.Context, send *rocketmq.SendInfo, outcome rocketmq.SendOutcome) {
	series := o.sends(send.Message.Topic)
	series.inFlight.Dec()
	series.duration.Observe(outcome.Elapsed.Seconds())
	if outcome.Attempts > 1 {
		series.retries.Add(float64(outcome.Attempts - 1))
	}
	switch {
	case outcome.Err == nil:
		series.ok.Inc()
	case errors.Is(outcome.Err, rocketmq.ErrNotDurable):
		series.notDurable.Inc()
	case errors.Is(outcome.Err, rocketmq.ErrOutcomeUnknown):
		series.unknown.Inc()
	default:
		series.failed.Inc()
	}
}

func (o *observer) beforeHandle(ctx context.Context, call *rocketmq.HandleInfo) context.Context {
	series := o.reads(call.Group, call.Deliveries[0].Topic)
	series.inFlight.Add(float64(len(call.Deliveries)))
	return context.WithValue(ctx, o, series) // A handler may change its message's topic, to forward it.
}

func (o *observer) afterHandle(ctx context.Context, call *rocketmq.HandleInfo, outcome rocketmq.HandleOutcome) {
	series, found := ctx.Value(o).(*readSeries)
	if !found { // A later hook has replaced the context.
		series = o.reads(call.Group, call.Deliveries[0].Topic)
	}
	count := float64(len(call.Deliveries))
	series.inFlight.Sub(count)
	series.duration.Observe(outcome.Elapsed.Seconds())
	each, isBatch := outcome.Err.(*consumer.BatchError) //nolint:errorlint // One that is wrapped is a mere cause.
	switch {
	case outcome.TimedOut:
		series.timedOut.Add(count)
	case isBatch:
		for i := range call.Deliveries {
			series.result(each.At(i)).Inc()
		}
	default:
		series.result(outcome.Err).Add(count)
	}
}

func (s *readSeries) result(err error) prometheus.Counter {
	switch {
	case err == nil:
		return s.ok
	case errors.As(err, new(*consumer.PanicError)):
		return s.panicked
	}
	return s.failed
}

func (o *observer) afterReceive(_ context.Context, receive *rocketmq.ReceiveInfo) {
	for _, d := range receive.Deliveries {
		o.reads(receive.Group, d.Topic).received.Inc()
	}
}

func (o *observer) onEvent(e rocketmq.Event) {
	o.metrics.events.WithLabelValues(string(e.Kind)).Inc()
	if e.Kind == consumer.EventDeadLettered {
		o.reads(e.Group, e.Topic).deadLetters.Inc()
	}
}

func (o *observer) onJoin(info *rocketmq.MemberInfo) (stopped func()) {
	joined := &member{client: o, info: info}
	o.metrics.members.Store(joined, nil)
	return func() { o.metrics.members.Delete(joined) }
}
