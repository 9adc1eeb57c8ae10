package replica

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	defaultSnapshotBytes = 8 << 20
	// entryCost is what an entry counts towards a snapshot besides its data.
	entryCost = 256
)

// Options configure Open.
type Options struct {
	// Group names the group, Peers comes from ParsePeers, and Self is the name of one of them.
	Group, Self string
	Peers       []Peer
	// Listener takes the peers' connections. Close closes it.
	Listener net.Listener
	// Dial, if set, replaces TCP for the connections to them.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Secret is what the peers prove that they know. TLS, if set, has the certificate that encrypts their links.
	Secret string
	TLS    *tls.Config

	// Store must have been opened as a replica, and must outlive the Group.
	Store *store.Store
	// Dir, on FS, holds the journal.
	Dir string
	FS  vfs.FS
	// SnapshotBytes is how much is applied between snapshots. The journal holds about twice that. Default 8 MiB.
	SnapshotBytes int64

	// ElectionTimeout is the least silence after which a leader is replaced. Twice that is the most.
	ElectionTimeout time.Duration
	// OnRole is called for each change, one at a time, after the store has begun or ceased to lead.
	OnRole func(Role)
	// Isolated, if set, silently cuts the replica off from its peers for as long as it returns true.
	Isolated func() bool
	Log      logrus.FieldLogger
	// OnPanic is told of a panic, after which the group must be closed.
	OnPanic syncx.PanicHandler
}

// Role is a replica's part in its group.
type Role struct {
	// Member is false until the replica has joined, and after it has failed.
	Member bool
	// Term is the one in which it leads, or 0.
	Term uint64
}

// Group is one replica's side of a group.
type Group struct {
	opts        Options
	id          uint64
	credentials credentials
	remotes     map[uint64]*remote
	memory      *raft.MemoryStorage

	journalMu sync.Mutex
	journal   journal

	inbox             *queue[event]
	appends, applies  *queue[raftpb.Message]
	maintenanceWanted syncx.Signal
	// offered is the newest snapshot from a leader, which Raft gets once the store has reached it.
	offered atomic.Pointer[raftpb.Message]
	// sinceSnapshot counts what was applied since the last snapshot.
	sinceSnapshot atomic.Int64

	mu   sync.Mutex
	view view

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// view is what the goroutines know of each other.
type view struct {
	joined, leading bool
	term, leader    uint64
	lastIndex       uint64
	applied         point
	failure         error
}

// Open reads the journal. Nothing runs until Start.
func Open(opts Options) (*Group, error) {
	opts.SnapshotBytes = cmp.Or(opts.SnapshotBytes, defaultSnapshotBytes)
	g := &Group{
		opts: opts, id: IDOf(opts.Peers, opts.Self), remotes: make(map[uint64]*remote), memory: raft.NewMemoryStorage(),
		journal: journal{fs: opts.FS, dir: opts.Dir, fileSize: opts.SnapshotBytes},
		inbox:   newQueue[event](), appends: newQueue[raftpb.Message](), applies: newQueue[raftpb.Message](),
		maintenanceWanted: syncx.NewSignal(),
	}
	g.credentials = newCredentials(&opts, g.id)
	for i, p := range opts.Peers {
		if id := uint64(i + 1); id != g.id {
			g.remotes[id] = &remote{Peer: p, id: id, outbox: make(chan raftpb.Message, maxQueuedMessages)}
		}
	}
	entries, err := g.journal.open()
	if err == nil && g.journal.state.Term != 0 {
		err = g.load(entries)
	}
	if err != nil {
		g.journal.close()
		if errors.As(err, new(*store.DamageError)) {
			err = fmt.Errorf("%w; %s", err, g.rejoinAdvice())
		}
		return nil, fmt.Errorf("reading the Raft log: %w", err)
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

func (g *Group) rejoinAdvice() string {
	return fmt.Sprintf("if the other two replicas are well, delete %s and start this one again", g.opts.Dir)
}

// load gives Raft the journal's contents. The commit index is not saved: the next leader tells it again.
func (g *Group) load(entries []raftpb.Entry) error {
	state := g.journal.state
	g.update(func(v *view) {
		v.term, v.applied, v.lastIndex = state.Term, state.Snapshot, state.Snapshot.Index+uint64(len(entries))
	})
	return errors.Join(
		g.memory.ApplySnapshot(state.Snapshot.snapshot()),
		g.memory.SetHardState(raftpb.HardState{Term: state.Term, Vote: state.Vote, Commit: state.Snapshot.Index}),
		g.memory.Append(entries))
}

// Start joins the group in the background.
func (g *Group) Start() {
	context.AfterFunc(g.ctx, func() { g.opts.Listener.Close() })
	g.spawn(g.accept)
	for _, r := range g.remotes {
		g.spawn(func() { g.keepConnected(r) })
	}
	g.run(func() error {
		if err := g.join(); err != nil {
			return err
		}
		for _, work := range []func() error{g.runNode, g.persist, g.apply, g.maintain} {
			g.run(work)
		}
		return nil
	})
}

func (g *Group) spawn(work func()) { g.running.Go(g.opts.OnPanic.Wrap(work)) }

// run takes the replica out of its group if work fails: going on could break a promise that it has made.
func (g *Group) run(work func() error) {
	g.spawn(func() {
		if err := work(); err != nil && g.ctx.Err() == nil {
			g.opts.Log.WithError(err).Error("this replica has left its group until it is restarted")
			g.update(func(v *view) { v.failure = err })
			g.cancel()
		}
	})
}

// Close resigns the store. It does not tell the peers, which notice the closed connections at once.
func (g *Group) Close() {
	g.cancel()
	g.opts.Listener.Close()
	g.running.Wait()
	g.journal.close()
}

// ID is the replica's place among the peers, from 1.
func (g *Group) ID() uint64 { return g.id }

// Status describes a replica, for its broker's figures.
type Status struct {
	Term uint64
	// Leader is the name of the leader, if one is known.
	Leader string
	// Lag gives, by id, the bytes of log by which replicas trail the leader. A follower knows only its own, as of the
	// last word from a leader.
	Lag map[uint64]int64
	// Failure is why the replica has left its group, or nil.
	Failure error
}

// Status waits for no disk.
func (g *Group) Status() Status {
	v, end := g.current(), g.opts.Store.End()
	s := Status{Term: v.term, Failure: v.failure, Lag: map[uint64]int64{g.id: 0}}
	if v.leader != raft.None && v.failure == nil {
		s.Leader = g.opts.Peers[v.leader-1].Name
	}
	for id, r := range g.remotes {
		if behind := end - r.end.Load(); v.leading {
			s.Lag[id] = max(behind, 0)
		} else {
			s.Lag[g.id] = max(s.Lag[g.id], -behind)
		}
	}
	return s
}

func (g *Group) current() view {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.view
}

func (g *Group) update(change func(*view)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change(&g.view)
}

// queue passes work between goroutines that must not wait for each other. Raft's limits bound it.
type queue[T any] struct {
	mu     sync.Mutex
	items  []T
	filled syncx.Signal
}

func newQueue[T any]() *queue[T] { return &queue[T]{filled: syncx.NewSignal()} }

// put wakes the reader, even with no items.
func (q *queue[T]) put(items ...T) {
	q.mu.Lock()
	q.items = append(q.items, items...)
	q.mu.Unlock()
	q.filled.Raise()
}

func (q *queue[T]) take() (items []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	items, q.items = q.items, nil
	return items
}

func (q *queue[T]) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items)
}
