package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/clients"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/idempotent"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/parking"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/registrar"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Environment is what a broker needs that broker.conf cannot say. Every field is optional.
type Environment struct {
	// Listener replaces Config.BindAddress and ListenPort. The broker closes it, even if Start fails.
	Listener net.Listener
	// Server gives the logger, TLS and the fault hook. Its limits come from Config.
	Server listener.Config
	// OnAbort is called once if the broker stops itself, after a panic that may have broken its state. Close gives the cause.
	OnAbort func()
	// Origins decides which of the settings that were changed at run time still hold.
	Origins Origins
	// ACL decides every request. Config.ACLEnable demands one.
	ACL *acl.Policy
	// NameServerTLS encrypts the connections to the NameServers. It is asked for each, since certificates can change.
	NameServerTLS func() *tls.Config
	// Dial replaces TCP for the connections to NameServers and replicas.
	Dial listener.Dial
	// Clock times delays, pop leases and transaction checks, and nothing else.
	Clock clock.Clock
	// FS, Ephemeral and MaxOpenFiles go to the store.
	FS           vfs.FS
	Ephemeral    bool
	MaxOpenFiles int
	// ReplicaListener replaces a replica's own address in Config.ReplicaPeers, and is closed like Listener.
	// Isolated and SnapshotBytes go to its group.
	ReplicaListener net.Listener
	Isolated        func() bool
	SnapshotBytes   int64
}

type (
	member         = clients.Member[*listener.Conn]
	clientRegistry = clients.Registry[*listener.Conn]
	parkingLot     = parking.Lot[*listener.Conn]
)

// Broker is one running broker. It owns the shared state, and starts and stops it. Requests are served by the services
// that newDispatcher builds, each from the parts that it uses.
type Broker struct {
	log       logrus.FieldLogger
	addr      string         // as advertised
	storeHost netip.AddrPort // addr as records and message ids hold it
	server    *listener.Server
	registrar *registrar.Registrar
	role      role

	// The store, and the state machines that it keeps.
	store        *store.Store
	catalog      catalog
	offsets      *offsets.Table
	timers       *timer.Schedule
	transactions *transaction.Coordinator
	tokens       *idempotent.Tokens
	pops         *pop.Service

	// State in memory alone.
	clients clientRegistry
	parked  parkingLot
	readers readers
	stats   stats.Stats

	services   services
	dispatcher *dispatcher

	// ctx ends when the broker begins to stop.
	ctx          context.Context
	cancel       context.CancelFunc
	background   sync.WaitGroup
	changingRole sync.Mutex
	stopping     sync.Once
	stopErr      error

	// onPanic reports a panic in work that is simply tried again. For any other, see abort.
	onPanic syncx.PanicHandler
	// intact ends, with the cause, when the broker aborts.
	intact     context.Context
	markBroken context.CancelCauseFunc
}

// Start opens the store, serves requests and registers with the NameServers. It returns once those that answer can
// route to it, or for a replica at once: that registers when it has joined its group. ctx bounds only the start.
func Start(ctx context.Context, cfg Config, env Environment) (*Broker, error) {
	b, err := open(ctx, cfg.clone(), &env)
	if err != nil {
		for _, ln := range []net.Listener{env.Listener, env.ReplicaListener} {
			if ln != nil {
				ln.Close()
			}
		}
		return nil, err
	}
	if cfg.Replicated {
		cfg.BrokerID = registrar.Unlisted
	}
	b.registrar = registrar.Start(registrar.Options{
		NameServers: cfg.NameServers,
		Identity:    protocol.BrokerIdentity{Cluster: cfg.ClusterName, BrokerName: cfg.BrokerName, Addr: b.addr, BrokerID: cfg.BrokerID},
		Topics:      b.catalog.advertisedTopics,
		Interval:    cfg.RegisterInterval,
		Timeout:     cfg.RegisterTimeout,
		Dial:        env.Dial.WithTLS(env.NameServerTLS),
		Log:         b.log,
		OnPanic:     b.abort,
	})
	b.dispatcher = b.newDispatcher(env.ACL)
	if b.role.isLeader() {
		b.startMachines()
	}
	b.background.Go(syncx.PanicHandler(b.abort).Wrap(b.maintain))
	if b.server, err = listener.Start(env.Listener, b.dispatcher.newSession, cfg.ServerLimits(env.Server)); err == nil {
		if b.role.replica != nil {
			b.role.replica.Start()
		} else {
			err = announce(ctx, b.registrar)
		}
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	context.AfterFunc(b.intact, b.onPanic.Wrap(func() {
		if env.OnAbort != nil {
			env.OnAbort()
		}
		b.Crash()
	}))
	return b, nil
}

// open builds a broker that runs nothing yet, and fills in env's defaults.
func open(ctx context.Context, cfg *Config, env *Environment) (*Broker, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if len(cfg.StoreDirs) == 0 {
		return nil, errors.New("storePathRootDir: the broker needs a data directory")
	}
	if cfg.ACLEnable && env.ACL == nil {
		return nil, errors.New("aclEnable: the broker was given no accounts")
	}
	if err := env.fillDefaults(cfg); err != nil {
		return nil, err
	}
	b := &Broker{
		log:     env.Server.Log,
		onPanic: env.Server.ReportPanic,
		catalog: catalog{metadata: metadata.NewTable()},
		offsets: offsets.NewTable(),
	}
	b.intact, b.markBroken = context.WithCancelCause(context.Background())
	var err error
	if b.addr, b.storeHost, err = advertise(ctx, cfg, env.Listener.Addr()); err != nil {
		return nil, err
	}
	cfg.ListenPort = env.Listener.Addr().(*net.TCPAddr).Port
	b.catalog.current.Store(newSettings(cfg))
	b.role.leader.Store(!cfg.Replicated)
	b.role.member.Store(!cfg.Replicated)
	shared := &machine.Env{Clock: env.Clock, Logger: b.log, OnPanic: b.onPanic, QueueFor: b.catalog.survivingQueue}
	b.timers, b.tokens = timer.New(shared), idempotent.New(shared)
	b.transactions, b.pops = transaction.New(shared, &b.services.transactions), pop.New(shared, &b.services.pop, b.offsets)
	if b.store, err = store.Open(b.storeOptions(cfg, env)); err != nil {
		return nil, err
	}
	shared.Store, b.catalog.overrides.store = b.store, b.store
	if cfg, err = b.catalog.overrides.load(cfg, env.Origins, b.log); err != nil {
		return nil, errors.Join(err, b.store.Close())
	}
	b.catalog.current.Store(newSettings(cfg))
	b.store.SetRetention(cfg.retention()) // not before, since fileReservedTime may have been raised at run time
	if cfg.Replicated {
		if b.role.replica, err = b.openReplica(cfg, env); err != nil {
			return nil, errors.Join(err, b.store.Close())
		}
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b, nil
}

func (env *Environment) fillDefaults(cfg *Config) (err error) {
	if env.Server.Log == nil {
		env.Server.Log = listener.Silent()
	}
	if env.Clock == nil {
		env.Clock = clock.Real()
	}
	if env.Listener == nil {
		env.Listener, err = listener.Listen(net.JoinHostPort(cfg.BindAddress, strconv.Itoa(cfg.ListenPort)))
	}
	return err
}

// ServerLimits returns base with the limits and buffer sizes of c.
func (c *Config) ServerLimits(base listener.Config) listener.Config {
	base.MaxFrameSize = c.MaxFrameSize
	base.MaxConnections = c.MaxConnections
	base.IdleTimeout = c.ConnectionIdleTime
	base.SendBuffer, base.ReceiveBuffer = c.SocketSendBuffer, c.SocketReceiveBuffer
	return base
}

func (c *Config) retention() store.Retention {
	return store.Retention{MaxAge: c.Retention, MaxBytes: c.RetentionBytes}
}

func (b *Broker) storeOptions(cfg *Config, env *Environment) store.Options {
	machines := map[store.MachineID]store.Machine{
		store.MachineMetadata: b.catalog.metadata, store.MachineOffsets: b.offsets, store.MachineTimers: b.timers,
		store.MachineTransactions: b.transactions, store.MachineTokens: b.tokens, store.MachinePops: b.pops,
	}
	return store.Options{
		Dir:           cfg.StoreDirs[0],
		LogDirs:       cfg.logDirs(),
		Machines:      machines,
		OnArrival:     func(q store.QueueID, _ int64) { b.parked.Wake(q.Topic, q.ID) },
		OnSync:        func(took time.Duration) { b.stats.FlushLatency.Observe(took, 1) },
		OnPanic:       b.abort,
		Group:         cfg.replicaGroup(),
		SyncFlush:     cfg.Flush == SyncFlush,
		SyncTimeout:   cfg.SyncFlushTimeout,
		FlushInterval: cfg.FlushInterval,
		Ephemeral:     env.Ephemeral,
		SegmentSize:   cfg.CommitLogFileSize,
		IndexFileSize: cfg.ConsumeQueueFileSize,
		MaxOpenFiles:  env.MaxOpenFiles,
		MinFreeBytes:  cfg.MinFreeDiskBytes,
		FS:            env.FS,
		Logger:        b.log,
	}
}

// Addr returns the address that routes give for this broker. As on Apache's, an IPv6 host has no brackets.
func (b *Broker) Addr() string { return b.addr }

// AlsoServe answers on another listener until the broker stops, and then closes it.
func (b *Broker) AlsoServe(ln net.Listener) { b.server.AlsoServe(ln) }

// Announce registers every topic, and waits until the NameServers that answer have them.
func (b *Broker) Announce(ctx context.Context) error { return announce(ctx, b.registrar) }

// announce registers topics, or with none all of them, and waits until the NameServers have them.
func announce(ctx context.Context, r *registrar.Registrar, topics ...string) error {
	return await(ctx, func(done func(error)) { r.Announce(func() { done(nil) }, topics...) })
}

// await starts something that reports once to a callback, and waits for the report.
func await(ctx context.Context, start func(done func(error))) error {
	report := make(chan error, 1)
	start(func(err error) { report <- err })
	select {
	case err := <-report:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startMachines begins the background work, which only a leader may do. It may follow stopMachines.
func (b *Broker) startMachines() {
	b.offsets.Locks.TakeOver(time.Now(), b.catalog.config().LockLifetime)
	b.timers.Start()
	b.transactions.Start()
	b.pops.Start()
}

// stopMachines ends the background work and waits for it.
func (b *Broker) stopMachines() {
	b.timers.Stop()
	b.transactions.Stop()
	b.pops.Stop()
}

// maintain does the periodic work. It runs on real time, whatever the broker's clock says.
func (b *Broker) maintain() {
	flush, sweep := time.NewTicker(b.catalog.config().OffsetFlushInterval), time.NewTicker(stats.SampleInterval)
	defer flush.Stop()
	defer sweep.Stop()
	var failing bool
	for {
		select {
		case <-b.ctx.Done():
			return
		case now := <-sweep.C:
			b.onPanic.Run(func() { b.sweep(now) })
		case <-flush.C:
			err := b.services.offsets.flush(b.ctx)
			if err != nil && !failing && b.ctx.Err() == nil {
				b.log.WithError(err).Error("a restart would repeat messages")
			}
			failing = err != nil
		}
	}
}

func (b *Broker) sweep(now time.Time) {
	b.services.groups.notifyMembers(b.clients.Expire(now.Add(-b.catalog.config().ClientTimeout)))
	b.offsets.Locks.Expire(now)
	b.services.filters.expire(now)
	b.stats.Sample(now)
}

// Close leaves the routes, closes every connection and saves the store. Only the first of Close and Crash has an effect.
func (b *Broker) Close() error {
	b.stopping.Do(func() {
		if b.intact.Err() == nil {
			syncx.PanicHandler(b.abort).Run(func() { b.stopErr = b.stop() })
		}
		if b.intact.Err() != nil {
			b.onPanic.Run(b.crash)
		}
	})
	return cmp.Or(context.Cause(b.intact), b.stopErr)
}

func (b *Broker) stop() error {
	b.registrar.Close(true)
	b.halt()
	err := b.services.offsets.flush(b.intact)
	if b.role.replica != nil {
		b.role.replica.Close()
		if err != nil { // It has lost its majority, as when all three stop together.
			b.log.WithError(err).Warn("consumers may see messages again")
			err = nil
		}
	}
	if b.intact.Err() != nil {
		return nil // A state that may be broken is not saved.
	}
	return errors.Join(err, b.store.Close())
}

// Crash stops as a killed process would: it tells nobody and saves nothing, so the next start must recover.
func (b *Broker) Crash() { b.stopping.Do(b.crash) }

// crash may follow any part of stop.
func (b *Broker) crash() {
	b.cancel()
	if b.role.replica != nil {
		b.role.replica.Close()
	}
	b.halt()
	b.registrar.Close(false)
	b.store.Abandon()
}

// abort has the broker crash after a panic that may have left its state half changed. The log is whole, so a restart
// recovers, and meanwhile clients turn to another broker rather than wait for this one.
func (b *Broker) abort(cause error) {
	defer b.markBroken(fmt.Errorf("the broker has stopped itself: %w", cause))
	b.onPanic(cause)
}

// halt ends everything that uses the store.
func (b *Broker) halt() {
	b.cancel()
	if b.server != nil {
		b.server.Close()
	}
	b.parked.Close()
	b.readers.close()
	b.changingRole.Lock()
	b.stopMachines()
	b.changingRole.Unlock()
	b.background.Wait()
}
