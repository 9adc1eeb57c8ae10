package instance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// routeTable caches the route of every topic in use.
type routeTable struct {
	entries sync.Map // topic → *routeEntry; written under mu

	mu      sync.Mutex // guards every entry's plain fields too
	urgent  int        // entries that are being polled quickly
	watched int        // entries with watchers
}

type routeEntry struct {
	topic string
	route atomic.Pointer[Route] // nil until the topic is first found
	used  atomic.Bool           // read since the last poll

	watchers map[*func()]struct{}
	fetch    *routeFetch // in flight, or nil
	poll     pollState
	assumed  map[string]time.Time // by broker; see AssumeQueue
}

type routeFetch struct {
	done  chan struct{}
	route *Route
	err   error
}

func (t *routeTable) lookup(topic string) *routeEntry {
	value, _ := t.entries.Load(topic)
	e, _ := value.(*routeEntry)
	return e
}

// entry returns the topic's entry, which it creates if need be. It needs routes.mu.
func (in *MQClientInstance) entry(topic string) *routeEntry {
	e := in.routes.lookup(topic)
	if e == nil {
		e = &routeEntry{topic: topic, watchers: make(map[*func()]struct{})}
		in.routes.entries.Store(topic, e)
	}
	e.used.Store(true)
	return e
}

// CachedRoute returns the last route found, or nil. It stays when the NameServers fail or forget the topic.
func (in *MQClientInstance) CachedRoute(topic string) *Route {
	e := in.routes.lookup(topic)
	if e == nil {
		return nil
	}
	if !e.used.Load() {
		e.used.Store(true)
	}
	return e.route.Load()
}

// Route returns the cached route, or else fetches it.
func (in *MQClientInstance) Route(ctx context.Context, topic string) (*Route, error) {
	if route := in.CachedRoute(topic); route != nil {
		return route, nil
	}
	return in.RefreshRoute(ctx, topic)
}

// RefreshRoute asks a NameServer. Concurrent callers share one request.
func (in *MQClientInstance) RefreshRoute(ctx context.Context, topic string) (*Route, error) {
	in.routes.mu.Lock()
	fetch := in.startFetch(in.entry(topic))
	in.routes.mu.Unlock()
	select {
	case <-fetch.done:
		return fetch.route, fetch.err
	case <-in.ctx.Done():
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, fmt.Errorf("rocketmq: wait for the route of %s from the NameServer: %w", topic, ctx.Err())
	}
}

// Watch keeps a route fresh, and calls changed, which must not block, when it appears or changes.
// It does no I/O if the route is cached.
func (in *MQClientInstance) Watch(topic string, changed func()) (stop func()) {
	in.routes.mu.Lock()
	defer in.routes.mu.Unlock()
	e := in.entry(topic)
	if e.watchers[&changed] = struct{}{}; len(e.watchers) == 1 {
		in.routes.watched++
	}
	if e.route.Load() == nil {
		in.startFetch(e)
	} else if time.Until(e.poll.dueAt) > in.routes.watchedInterval() {
		in.schedulePoll(e)
	}
	return sync.OnceFunc(func() {
		in.routes.mu.Lock()
		defer in.routes.mu.Unlock()
		if delete(e.watchers, &changed); len(e.watchers) == 0 {
			in.routes.watched--
		}
	})
}

// Master returns the address that takes a queue's writes, by the cached route.
func (in *MQClientInstance) Master(ctx context.Context, q protocol.Queue) (string, error) {
	route, err := in.routeWith(ctx, q)
	if err != nil {
		return "", err
	}
	return route.Master(route.Host(q))
}

// Reader returns the queue's master or, if it has none, a replica.
func (in *MQClientInstance) Reader(ctx context.Context, q protocol.Queue) (addr string, id int64, err error) {
	route, err := in.routeWith(ctx, q)
	if err != nil {
		return "", 0, err
	}
	return route.Reader(route.Host(q), protocol.MasterID)
}

// routeWith is Route for a caller that knows of a queue, which may be newer than the cache.
func (in *MQClientInstance) routeWith(ctx context.Context, q protocol.Queue) (*Route, error) {
	route, err := in.Route(ctx, q.Topic)
	if err == nil && route.Broker(route.Host(q)) == nil {
		in.Suspect(q.Topic)
	}
	return route, err
}

// HasMaster asks a NameServer whether a replica group has a master, whatever its topics.
func (in *MQClientInstance) HasMaster(ctx context.Context, broker string) (bool, error) {
	response, err := in.CallNameServer(ctx, protocol.NewRequest(protocol.ReqClusterInfo, nil, nil))
	var cluster protocol.ClusterInfo
	if err == nil {
		err = protocol.DecodeBody(response.Body, &cluster)
	}
	return cluster.Brokers[broker].Addrs[protocol.MasterID] != "", err
}

// startFetch needs routes.mu.
func (in *MQClientInstance) startFetch(e *routeEntry) *routeFetch {
	if e.fetch != nil {
		return e.fetch
	}
	fetch := &routeFetch{done: make(chan struct{})}
	e.fetch = fetch
	in.spawn(func() {
		fetch.route, fetch.err = in.fetchRoute(e)
		old, watchers := in.storeRoute(e, fetch)
		close(fetch.done)
		for _, changed := range watchers {
			(*changed)()
		}
		if old != nil {
			in.Emit(logrus.InfoLevel, Event{Kind: EventRouteChanged, Topic: in.Namespace().Unwrap(e.topic), Detail: "the route changed"})
		}
	})
	return fetch
}

func routeRequest(topic string) *remoting.Command {
	return protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: topic}, nil)
}

func (in *MQClientInstance) fetchRoute(e *routeEntry) (*Route, error) {
	answer := in.askNameServers(in.ctx, routeRequest(e.topic))
	err, missing := answer.err, errors.Is(answer.err, ErrTopicNotFound)
	var data protocol.Route
	if err == nil {
		err = protocol.DecodeBody(answer.response.Body, &data)
	}
	if in.IsProxy(answer.addr) {
		throughProxy(&data, answer.addr)
		in.addAssumed(e, &data, answer.addr)
	}
	switch {
	case missing && len(data.Brokers) == 0:
		return nil, fmt.Errorf("route of %s (create the topic, or check that its brokers are up): %w", e.topic, err)
	case err != nil && !missing:
		return nil, fmt.Errorf("route of %s: %w", e.topic, err)
	}
	return newRoute(e.topic, data)
}

// storeRoute ends a fetch. If the route changed it returns the one replaced, if any, and the watchers to tell.
func (in *MQClientInstance) storeRoute(e *routeEntry, fetch *routeFetch) (old *Route, watchers []*func()) {
	in.routes.mu.Lock()
	defer in.routes.mu.Unlock()
	e.fetch = nil
	e.poll.failed = fetch.err != nil
	defer in.schedulePoll(e)
	old = e.route.Load()
	if fetch.err != nil {
		return nil, nil
	}
	if fetch.route.equal(old) {
		fetch.route = old
		return nil, nil
	}
	in.replacePeers(old, fetch.route)
	e.poll.noteBrokers(len(fetch.route.Brokers))
	e.route.Store(fetch.route)
	return old, slices.Collect(maps.Keys(e.watchers))
}
