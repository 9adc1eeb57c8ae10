package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// maxParallel bounds the calls that one step makes at once.
const maxParallel = 64

// PartialError says that a result is not whole, and lists the servers whose part it lacks: those that failed, and the
// brokers that are missing (see [ErrBrokerMissing]). [errors.Is] and [errors.As] see each cause.
type PartialError struct {
	// Failures has at least one entry, and at most one per server.
	Failures []Failure
}

// Failure is one server's part in a [PartialError].
type Failure struct {
	// Broker is the broker's name, or empty for a NameServer.
	Broker string
	// Address is the server's host:port, or empty for a broker that has no master.
	Address string
	// Err is the cause.
	Err error
	// MissingSince is set with [ErrBrokerMissing]. The bundled NameServer knows the time; with Apache's it is when this Admin first noticed.
	MissingSince time.Time
}

// Error names each server with its cause.
func (e *PartialError) Error() string {
	parts := make([]string, len(e.Failures))
	for i, f := range e.Failures {
		if parts[i] = fmt.Sprintf("broker %s: %v", f.Broker, f.Err); f.Broker == "" {
			parts[i] = fmt.Sprintf("NameServer %s: %v", f.Address, f.Err)
		}
	}
	return strings.Join(parts, "; ")
}

// Unwrap returns the causes.
func (e *PartialError) Unwrap() []error {
	causes := make([]error, len(e.Failures))
	for i, f := range e.Failures {
		causes[i] = f.Err
	}
	return causes
}

// merge joins the errors of several steps into one PartialError, unless one of them is of another kind.
func merge(errs ...error) error {
	var merged PartialError
	for _, err := range errs {
		var partial *PartialError
		if err == nil {
			continue
		} else if !errors.As(err, &partial) {
			return err
		}
		for _, f := range partial.Failures {
			if !slices.ContainsFunc(merged.Failures, func(g Failure) bool { return g.Broker == f.Broker && g.Address == f.Address }) {
				merged.Failures = append(merged.Failures, f)
			}
		}
	}
	if merged.Failures == nil {
		return nil
	}
	return &merged
}

// gather asks every server at once and joins what they gave, in order. A server that fails may still have given some.
func gather[T any](servers []Broker, ask func(Broker) ([]T, error)) ([]T, error) {
	results, errs := syncx.Map(maxParallel, servers, func(b Broker) ([]T, error) {
		if err := b.unavailable(); err != nil {
			return nil, err
		}
		return ask(b)
	})
	for i, err := range errs {
		errs[i] = servers[i].failed(err)
	}
	return slices.Concat(results...), merge(errs...)
}

// each is gather for work that gives nothing back.
func each(servers []Broker, work func(Broker) error) error {
	_, err := gather(servers, func(b Broker) ([]struct{}, error) { return nil, work(b) })
	return err
}

// one adapts a single result to gather.
func one[T any](result T, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	return []T{result}, nil
}

func (b Broker) failed(err error) error {
	if err == nil {
		return nil
	}
	f := Failure{Broker: b.Name, Address: b.Address, Err: err}
	if b.missing != nil {
		f.Address, f.MissingSince = b.missing.Address, b.missing.MissingSince
	}
	return &PartialError{Failures: []Failure{f}}
}

// eachNameServer is for changes, because NameServers share nothing.
func (a *Admin) eachNameServer(ctx context.Context, work func(addr string) error) error {
	servers, err := a.nameServers(ctx)
	if err != nil {
		return err
	}
	return each(servers, func(server Broker) error { return work(server.Address) })
}

func (a *Admin) nameServers(ctx context.Context) ([]Broker, error) {
	addrs, err := a.in.NameServers(ctx)
	servers := make([]Broker, len(addrs))
	for i, addr := range addrs {
		servers[i].Address = addr
	}
	return servers, err
}

// inTurn makes an application's function safe to call from the goroutines of gather.
func inTurn[Config any](change func(*Config)) func(*Config) error {
	var changing sync.Mutex
	return func(config *Config) error {
		changing.Lock()
		defer changing.Unlock()
		return syncx.Guard(func() { change(config) })
	}
}
