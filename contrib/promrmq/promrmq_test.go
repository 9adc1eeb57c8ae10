package promrmq_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/promrmq"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const absent = -1

type rig struct {
	*rmqtest.Cluster
	t        *testing.T
	registry *prometheus.Registry
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{Cluster: rmqtest.Start(t, rmqtest.WithTopic("orders", 1)), t: t, registry: prometheus.NewPedanticRegistry()}
}

func (r *rig) client(options ...rocketmq.Option) *rocketmq.Client {
	return r.Client(append(options, promrmq.Instrument(promrmq.WithRegisterer(r.registry)))...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// total sums a metric's values, or a histogram's counts, over the series that have all of the label values.
func (r *rig) total(name string, with ...string) int {
	total := absent
	for _, family := range must(r.registry.Gather()) {
		for _, m := range family.Metric {
			var values []string
			for _, label := range m.Label {
				values = append(values, label.GetValue())
			}
			if family.GetName() == "rocketmq_client_"+name && !slices.ContainsFunc(with, func(v string) bool { return !slices.Contains(values, v) }) {
				total = max(total, 0) + int(m.Counter.GetValue()+m.Gauge.GetValue()) + int(m.Histogram.GetSampleCount())
			}
		}
	}
	return total
}

func (r *rig) await(want int, name string, with ...string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) { assert.Equal(t, want, r.total(name, with...), "%s %v", name, with) }, 30*time.Second, 5*time.Millisecond)
}

type member interface {
	Subscribe(string, rocketmq.Filter, consumer.Handler) error
	SubscribeBatch(string, rocketmq.Filter, consumer.BatchHandler) error
	Run(context.Context) error
}

func eachKind(t *testing.T, test func(r *rig, join func(...consumer.HandlerOption) member)) {
	first := consumer.WithStart(consumer.FromFirst())
	t.Run("push", func(t *testing.T) {
		r := newRig(t)
		test(r, func(options ...consumer.HandlerOption) member {
			all := []consumer.PushOption{first}
			for _, option := range options {
				all = append(all, option)
			}
			return must(consumer.NewPush(r.client(), "billing", all...))
		})
	})
	t.Run("pop", func(t *testing.T) {
		r := newRig(t)
		test(r, func(options ...consumer.HandlerOption) member {
			all := []consumer.PopOption{first}
			for _, option := range options {
				all = append(all, option)
			}
			return must(consumer.NewPop(r.client(), "billing", all...))
		})
	})
}

func (r *rig) run(m member) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		assert.NoError(r.t, m.Run(ctx))
	}()
	stop = func() { cancel(); <-ended }
	r.t.Cleanup(stop)
	return stop
}

func TestSendsAreCountedByResult(t *testing.T) {
	r := newRig(t)
	p, message := must(producer.New(r.client(), producer.WithRetries(1))), &rocketmq.Message{Topic: "orders", Body: []byte("m")}
	r.On(rmqtest.Send).Times(1).Refuse(rmqtest.CodeBusy)
	must(p.Send(t.Context(), message))
	r.On(rmqtest.Send).Times(1).Refuse(rmqtest.CodeNoPermission)
	_, err := p.Send(t.Context(), message)
	require.Error(t, err)
	r.On(rmqtest.Send).Times(2).Disconnect()
	_, err = p.Send(t.Context(), message)
	require.Error(t, err)

	held := r.On(rmqtest.Send).Hang()
	require.NoError(t, p.SendAsync(t.Context(), message, func(producer.Result, error) {}))
	assert.Equal(t, 1, r.total("sending_messages", "orders"))
	held.Clear()
	require.NoError(t, p.Flush(t.Context()))

	for result, want := range map[string]int{"ok": 2, "failed": 1, "unknown": 1, "not_durable": 0} {
		assert.Equal(t, want, r.total("sent_messages_total", "orders", result), result)
	}
	for name, want := range map[string]int{"sending_messages": 0, "send_retries_total": 2, "send_duration_seconds": 4} {
		assert.Equal(t, want, r.total(name, "orders"), name)
	}
}

func TestHandlersAreCountedByResult(t *testing.T) {
	eachKind(t, func(r *rig, join func(...consumer.HandlerOption) member) {
		r.Seed("orders", "ok", "ok", "dead", "panic", "slow")
		m := join(consumer.WithHandlerTimeout(time.Second))
		require.NoError(r.t, m.Subscribe("orders", rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
			switch body := string(d.Body); {
			case body == "dead":
				return consumer.DeadLetter(errors.New("bad"))
			case body == "panic" && d.Attempt == 1:
				panic("boom")
			case body == "slow" && d.Attempt == 1:
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		}))
		r.run(m)
		r.AdvanceUntil(time.Second, func() bool { return r.total("handled_messages_total", "ok") >= 4 })
		for _, result := range []string{"failed", "panic", "timeout"} {
			r.await(1, "handled_messages_total", "billing", "orders", result)
		}
		r.await(1, "dead_letters_total", "billing", "orders")
		r.await(1, "events_total", string(consumer.EventHandlerPanicked))
		r.await(0, "handling_messages")
		assert.Equal(r.t, r.total("handled_messages_total"), r.total("handler_duration_seconds"))
		assert.Empty(r.t, must(testutil.GatherAndLint(r.registry)))
	})
}

func TestEachMessageOfABatchHasItsOwnResult(t *testing.T) {
	eachKind(t, func(r *rig, join func(...consumer.HandlerOption) member) {
		r.Seed("orders", "ok", "dead", "ok")
		m := join(consumer.WithBatchSize(3))
		require.NoError(r.t, m.SubscribeBatch("orders", rocketmq.All(), func(_ context.Context, batch []*rocketmq.Delivery) error {
			errs := make([]error, len(batch))
			for i, d := range batch {
				if string(d.Body) == "dead" {
					errs[i] = consumer.DeadLetter(nil)
				}
			}
			return &consumer.BatchError{Errors: errs}
		}))
		r.run(m)
		r.await(2, "handled_messages_total", "ok")
		r.await(1, "handled_messages_total", "failed")
	})
}

func TestLagAndWorkInFlight(t *testing.T) {
	eachKind(t, func(r *rig, join func(...consumer.HandlerOption) member) {
		r.Seed("orders", slices.Repeat([]string{"body"}, 200)...)
		m, release := join(consumer.WithWorkers(2)), make(chan struct{})
		require.NoError(r.t, m.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
			select {
			case <-release:
			case <-r.t.Context().Done():
			}
			return nil
		}))
		stop := r.run(m)
		r.await(2, "handling_messages", "billing", "orders")
		r.await(200, "lag_messages", "billing", "orders")
		assert.Positive(r.t, r.total("buffered_messages", "orders"))
		assert.Positive(r.t, r.total("buffered_bytes", "orders"))
		close(release)
		r.await(0, "lag_messages", "billing", "orders")
		stop()
		r.await(absent, "lag_messages")
	})
}

func TestClientsShareTheMetricsUnderFullNames(t *testing.T) {
	r := newRig(t)
	for _, namespace := range []string{"", "eu", "eu"} {
		p := must(producer.New(r.client(rocketmq.WithNamespace(namespace))))
		must(p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("m")}))
	}
	assert.Equal(t, 1, r.total("sent_messages_total", "orders"))
	assert.Equal(t, 2, r.total("sent_messages_total", "eu%orders"))

	poller := must(consumer.NewPoller(r.client(rocketmq.WithNamespace("eu")), "billing", consumer.WithStart(consumer.FromFirst())))
	require.NoError(t, poller.Subscribe("orders", rocketmq.All()))
	for got := 0; got < 2; {
		got += len(must(poller.Poll(t.Context(), 2)))
	}
	assert.Equal(t, 2, r.total("received_messages_total", "eu%billing", "eu%orders"))
}

func TestTopicsBeyondTheLimitAreCountedTogether(t *testing.T) {
	r := newRig(t)
	p := must(producer.New(r.client()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for i := range 520 {
		_, err := p.Send(ended, &rocketmq.Message{Topic: "t" + strconv.Itoa(i), Body: []byte("m")})
		require.Error(t, err)
	}
	assert.Equal(t, 501, must(testutil.GatherAndCount(r.registry, "rocketmq_client_sending_messages")))
	assert.Equal(t, 20, r.total("sent_messages_total", "(other)"))
}

func TestARegistererThatRefusesFailsTheClient(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "rocketmq_client_events_total"}))
	_, err := rocketmq.NewClient("127.0.0.1:1", promrmq.Instrument(promrmq.WithRegisterer(registry)))
	require.ErrorContains(t, err, "rocketmq_client_events_total")
}
