package broker

import (
	"cmp"
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Observable is embedded in a public server type, so that the metrics can reach
// its brokers while that type neither names them nor links Prometheus.
type Observable struct{ brokers []*Broker }

func Observe(brokers []*Broker) Observable { return Observable{brokers} }

func (o *Observable) observed() []*Broker { return o.brokers }

// Observed returns the brokers of a value that embeds an Observable.
func Observed(server interface{ observed() []*Broker }) []*Broker { return server.observed() }

// Health returns why the store refuses messages or the replica has left its group, or nil. Following is healthy.
func (b *Broker) Health() error {
	replication, _ := b.Replication()
	return cmp.Or(context.Cause(b.intact), b.store.Stats().Refusal, replication.Failure)
}

// Config returns the settings in force, which the caller must not change.
func (b *Broker) Config() *Config { return b.catalog.config() }

// Snapshot reads memory alone, and takes time in proportion to the number of queues that groups read.
func (b *Broker) Snapshot() Snapshot { return b.services.monitor.snapshot(len(b.server.Conns())) }

// Lent counts the messages before a group's offset in a queue that it has popped and may still acknowledge.
func (b *Broker) Lent(group string, q protocol.Queue) int {
	return b.pops.Lent(offsets.Key{Group: group, Topic: q.Topic, Queue: q.ID})
}
