// Package registrar keeps a broker registered with every NameServer. Each has its own goroutine and connection, so
// one that is down or hung holds up no other.
package registrar

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	// stragglerWait is how long an announcement waits for the other NameServers once one has it.
	stragglerWait = 250 * time.Millisecond
	// maxWait bounds an announcement's wait, well inside the 3 s that clients allow a request.
	maxWait = 1500 * time.Millisecond
)

// Unlisted is the id of a broker that must not be in the routes.
const Unlisted = -1

// Options configure Start.
type Options struct {
	NameServers []string
	Identity    protocol.BrokerIdentity
	// Topics returns the named topics as they are now, leaving out those that no longer exist. Nil names them all.
	Topics func(names []string) map[string]protocol.TopicConfig
	// Interval is the time between registrations when nothing changes. Timeout bounds each.
	Interval, Timeout time.Duration
	Dial              func(ctx context.Context, network, addr string) (net.Conn, error) // nil for TCP
	Log               logrus.FieldLogger
	// OnPanic is told of a panic, after which the broker may not stay registered.
	OnPanic syncx.PanicHandler
}

// Registrar registers one broker.
type Registrar struct {
	options Options
	peers   []*peer
	lookups *remoting.Pool
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// version counts announcements. A NameServer ignores a table whose version it has seen.
	version protocol.DataVersion
	id      int64
	waiters []*waiter
	closed  bool
}

type waiter struct {
	counter int64
	done    func()
	timer   *time.Timer
	hurried bool
}

// Start registers in the background. Announce waits for it.
func Start(options Options) *Registrar {
	ctx, stop := context.WithCancel(context.Background())
	r := &Registrar{options: options, stop: stop, id: options.Identity.BrokerID, version: protocol.DataVersion{Time: time.Now().UnixMilli()}}
	r.lookups = remoting.NewPool(remoting.Config{DialTimeout: options.Timeout, Dial: options.Dial})
	for _, addr := range slices.Compact(slices.Sorted(slices.Values(options.NameServers))) {
		r.peers = append(r.peers, newPeer(r, addr))
	}
	for _, p := range r.peers {
		r.running.Go(options.OnPanic.Wrap(func() { p.run(ctx) }))
	}
	return r
}

// Announce registers the named topics at once, or with no names all of them. It calls done, which must not block,
// when every NameServer that answers has them. It waits for one that does not answer only once, and briefly.
func (r *Registrar) Announce(done func(), topics ...string) {
	r.mu.Lock()
	r.version.Counter++
	w := &waiter{counter: r.version.Counter, done: done}
	w.timer = time.AfterFunc(maxWait, r.options.OnPanic.Wrap(func() { r.giveUp(w) }))
	r.waiters = append(r.waiters, w)
	for _, p := range r.peers {
		p.queue(topics)
	}
	r.unlockAndRelease()
}

// SetID registers the broker under another id. Of two that claim one id, NameServers keep the higher stateVersion.
func (r *Registrar) SetID(id, stateVersion int64) {
	r.mu.Lock()
	r.id, r.version.StateVersion = id, stateVersion
	r.mu.Unlock()
	r.Announce(func() {})
}

// giveUp stops waiting for the NameServers that keep w waiting, until they next answer.
func (r *Registrar) giveUp(w *waiter) {
	r.mu.Lock()
	for _, p := range r.peers {
		p.unresponsive = p.unresponsive || p.registered < w.counter
	}
	r.unlockAndRelease()
}

// unlockAndRelease calls the waiters that no responsive NameServer keeps waiting.
func (r *Registrar) unlockAndRelease() {
	var released []*waiter
	r.waiters = slices.DeleteFunc(r.waiters, func(w *waiter) bool {
		if r.closed || !slices.ContainsFunc(r.peers, func(p *peer) bool { return p.registered < w.counter && !p.unresponsive }) {
			w.timer.Stop()
			released = append(released, w)
			return true
		}
		if !w.hurried && slices.ContainsFunc(r.peers, func(p *peer) bool { return p.registered >= w.counter }) {
			w.hurried = true
			w.timer.Reset(stragglerWait)
		}
		return false
	})
	r.mu.Unlock()
	for _, w := range released {
		w.done()
	}
}

// Close stops registering. With goodbye it also asks each NameServer to drop the broker, and waits briefly for
// that; otherwise they notice the closed connection.
func (r *Registrar) Close(goodbye bool) {
	r.stop()
	r.lookups.Close()
	r.running.Wait()
	for _, p := range r.peers {
		r.running.Go(r.options.OnPanic.Wrap(func() { p.close(goodbye) }))
	}
	r.running.Wait()
	r.mu.Lock()
	r.closed = true
	r.unlockAndRelease()
}
