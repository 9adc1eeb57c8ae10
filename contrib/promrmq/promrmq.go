// Package promrmq gives a client Prometheus metrics: sends, handler calls, dead letters, lag and work in flight.
//
//	client, err := rocketmq.NewClient("ns:9876", promrmq.Instrument())
//	http.Handle("/metrics", promhttp.Handler())
//
// The labels topic and consumer_group hold full names, as the brokers' metrics do: with a namespace, "ns%orders".
// After 500 topics, or 500 pairs of group and topic, further ones are counted together as "(other)".
package promrmq

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Option changes what [Instrument] does. An option given nil keeps its default.
type Option interface{ apply(*settings) }

type option func(*settings)

func (o option) apply(s *settings) { o(s) }

type settings struct{ registerer prometheus.Registerer }

// WithRegisterer sets where the metrics are registered. The default is [prometheus.DefaultRegisterer].
// To tell clients apart, give each its own labels with [prometheus.WrapRegistererWith].
func WithRegisterer(r prometheus.Registerer) Option {
	return option(func(s *settings) { s.registerer = r })
}

// Instrument returns the client option that turns on metrics for all of its producers and consumers.
// Clients with the same registerer share them. If it refuses them, NewClient fails.
func Instrument(options ...Option) rocketmq.Option {
	var s settings
	for _, o := range options {
		if o != nil {
			o.apply(&s)
		}
	}
	if s.registerer == nil {
		s.registerer = prometheus.DefaultRegisterer
	}
	return rocketmq.WithHooksFor(func(client rocketmq.ClientInfo) (rocketmq.Hooks, error) {
		m, err := register(s.registerer)
		if err != nil {
			return rocketmq.Hooks{}, fmt.Errorf("promrmq: register the metrics: %w", err)
		}
		o := &observer{metrics: m, namespace: client.Namespace}
		return rocketmq.Hooks{
			BeforeSend: o.beforeSend, AfterSend: o.afterSend, BeforeHandle: o.beforeHandle, AfterHandle: o.afterHandle,
			AfterReceive: o.afterReceive, OnJoin: o.onJoin, OnEvent: o.onEvent,
		}, nil
	})
}

// register returns the registerer's metrics, which it creates if it has none.
func register(r prometheus.Registerer) (*metrics, error) {
	m := newMetrics()
	err := r.Register(m)
	if taken := (prometheus.AlreadyRegisteredError{}); errors.As(err, &taken) {
		if existing, ok := taken.ExistingCollector.(*metrics); ok {
			return existing, nil
		}
	}
	return m, err
}
