package instance

import (
	"context"
	"errors"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

type Namespace = protocol.Namespace

// Credentials sign requests. An empty AccessKey means no signing.
type Credentials struct{ AccessKey, SecretKey, SecurityToken string }

// Config is complete and valid: the root package fills in the defaults.
type Config struct {
	ClientID    string
	Namespace   Namespace
	NamespaceV2 string
	Resolve     func(context.Context) ([]string, error)
	Credentials func(context.Context) (Credentials, error) // may be nil
	Transport   remoting.Config                            // without its hooks, which are the instance's
	Log         *logrus.Entry
	OnEvent     func(Event) // may be nil
	Traced      bool        // it writes message traces

	RequestTimeout    time.Duration
	RouteInterval     time.Duration
	HeartbeatInterval time.Duration
}

// MQClientInstance is safe for concurrent use. It starts no goroutine until it is first used.
//
// Lock order: routes.mu, then peers.mu. Then mu, which spawn takes. The other locks are held alone.
type MQClientInstance struct {
	config Config
	ctx    context.Context // ends when Close has stopped every producer and consumer
	cancel context.CancelFunc
	pool   *remoting.Pool
	grpc   GRPC

	nameServers nameServers
	proxies     sync.Map // the addresses among those that are a proxy's
	routes      routeTable
	peers       peerTable
	groups      groupTable
	replies     sync.Map     // correlation id → chan Reply
	callbacks   atomic.Int32 // running under Notify

	mu       sync.Mutex
	closing  bool
	stoppers [stageCount]map[*stopper]struct{}
	tasks    sync.WaitGroup
	stopped  chan struct{}
}

func New(config Config) *MQClientInstance {
	in := &MQClientInstance{config: config, stopped: make(chan struct{})}
	in.ctx, in.cancel = context.WithCancel(context.Background())
	in.config.Transport.Probe = in.probe
	transport := in.config.Transport
	transport.Handle = in.serve
	transport.OnConnect = func(conn *remoting.Conn) { in.connectionChanged(conn.Addr()) }
	transport.OnClose = func(conn *remoting.Conn, _ error) {
		in.connectionChanged(conn.Addr())
		in.suspectAddr(conn.Addr())
	}
	in.pool = remoting.NewPool(transport)
	return in
}

// Handle is what the root package defines its Client on. The other packages of
// the SDK convert a *Client back to it, so no registry or exported accessor is needed.
type Handle[Hooks any] struct {
	instance *MQClientInstance
	hooks    Hooks
}

func NewHandle[Hooks any](in *MQClientInstance, hooks Hooks) *Handle[Hooks] {
	return &Handle[Hooks]{instance: in, hooks: hooks}
}

func (h *Handle[Hooks]) Instance() *MQClientInstance { return h.instance }
func (h *Handle[Hooks]) Hooks() *Hooks               { return &h.hooks }

func (in *MQClientInstance) ClientID() string              { return in.config.ClientID }
func (in *MQClientInstance) Log() *logrus.Entry            { return in.config.Log }
func (in *MQClientInstance) Namespace() Namespace          { return in.config.Namespace }
func (in *MQClientInstance) RequestTimeout() time.Duration { return in.config.RequestTimeout }

// spawn runs work on a goroutine that Close waits for, unless it is too late for that.
func (in *MQClientInstance) spawn(work func()) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.ctx.Err() != nil {
		return false
	}
	in.tasks.Go(func() {
		pprof.SetGoroutineLabels(in.ctx) // Shared work belongs to no group.
		work()
	})
	return true
}

// Stage orders what Close stops.
type Stage int

const (
	// StageConsumers comes first, because handlers that are draining may still send.
	StageConsumers Stage = iota
	StageProducers
	// StageObservers comes last, to send what they saw of the others.
	StageObservers
	stageCount
)

type stopper struct{ stop func(context.Context) error }

// OnClose has Close call stop, in parallel with the rest of its stage. stop must return soon after its context ends.
func (in *MQClientInstance) OnClose(stage Stage, stop func(context.Context) error) (remove func(), err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closing {
		return nil, ErrClosed
	}
	if in.stoppers[stage] == nil {
		in.stoppers[stage] = make(map[*stopper]struct{})
	}
	s := &stopper{stop}
	in.stoppers[stage][s] = struct{}{}
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.stoppers[stage], s)
	}, nil
}

type hookKey struct{ in *MQClientInstance }

// ForHook marks the context of a hook that Close ends and waits for, so that the hook can call Close with it.
func (in *MQClientInstance) ForHook(ctx context.Context) context.Context {
	return context.WithValue(ctx, hookKey{in}, true)
}

// Close runs the stages, then ends every connection and goroutine. Later calls only wait for the first.
func (in *MQClientInstance) Close(ctx context.Context) error {
	in.mu.Lock()
	first := !in.closing
	in.closing = true
	in.mu.Unlock()
	if ctx.Value(hookKey{in}) != nil {
		if !first {
			return nil
		}
		ctx = context.WithoutCancel(ctx) // The first stage ends it, and the producers must still flush.
	}

	var err error
	if first {
		err = errors.Join(in.runStage(ctx, StageConsumers), in.runStage(ctx, StageProducers), in.runStage(ctx, StageObservers))
		in.mu.Lock()
		in.cancel()
		in.mu.Unlock()
		go func() {
			defer close(in.stopped)
			in.routes.stopTimers()
			_ = in.pool.Close() // always nil
			in.tasks.Wait()
		}()
	}
	select {
	case <-in.stopped:
		return err
	case <-ctx.Done():
	}
	// Only an application's callback can hold things up, so a context that has ended is not by itself a failure.
	select {
	case <-in.stopped:
		return err
	case <-time.After(100 * time.Millisecond):
		return errors.Join(err, ctx.Err())
	}
}

func (in *MQClientInstance) runStage(ctx context.Context, stage Stage) error {
	in.mu.Lock()
	outcomes := make(chan error, len(in.stoppers[stage]))
	for s := range in.stoppers[stage] {
		go func() { outcomes <- s.stop(ctx) }()
	}
	in.mu.Unlock()
	var err error
	for range cap(outcomes) {
		err = errors.Join(err, <-outcomes)
	}
	return err
}
