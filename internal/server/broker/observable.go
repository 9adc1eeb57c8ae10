package broker

import "cmp"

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
	return cmp.Or(b.store.Stats().Refusal, replication.Failure)
}
