package broker

// Observable is embedded in a public server type, so that the metrics can reach
// its broker while that type neither names it nor links Prometheus.
type Observable struct{ broker *Broker }

func Observe(b *Broker) Observable { return Observable{b} }

func (o *Observable) observed() *Broker { return o.broker }

// Observed returns the broker of a value that embeds an Observable, or nil if it has none.
func Observed(server interface{ observed() *Broker }) *Broker { return server.observed() }

// Health returns why the store refuses messages, or nil. A follower of a replica group is healthy.
func (b *Broker) Health() error { return b.store.Stats().Refusal }
