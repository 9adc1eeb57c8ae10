package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node is a replica on a disk in memory. Its port stays open across restarts, so that nothing else takes it.
type node struct {
	t        *testing.T
	options  Options
	storage  store.Options
	disk     *memfs.Mem
	port     *net.TCPListener
	isolated atomic.Bool

	mu    sync.Mutex
	group *Group // nil while down
	store *store.Store
	role  atomic.Pointer[Role]
}

// lease is one run's use of a node's port.
type lease struct {
	*net.TCPListener
	closed atomic.Bool
}

func (l *lease) Accept() (net.Conn, error) {
	conn, err := l.TCPListener.Accept()
	if l.closed.Load() {
		if err == nil {
			conn.Close()
		}
		return nil, net.ErrClosed
	}
	return conn, err
}

func (l *lease) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	return l.SetDeadline(time.Unix(1, 0))
}

type trio struct {
	t     *testing.T
	nodes []*node

	mu           sync.Mutex
	acknowledged map[int64]string
	sent         int
}

// newTrio starts nothing.
func newTrio(t *testing.T, adjust ...func(*node)) *trio {
	c := &trio{t: t, acknowledged: make(map[int64]string)}
	dir, err := filepath.Abs("/data")
	require.NoError(t, err)
	var addrs []string
	for range Size {
		port, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
		require.NoError(t, err)
		n := &node{t: t, disk: memfs.NewMem(), port: port}
		t.Cleanup(func() { n.stop(); port.Close() })
		c.nodes, addrs = append(c.nodes, n), append(addrs, port.Addr().String())
	}
	peers, err := ParsePeers(FormatPeers(addrs))
	require.NoError(t, err)
	log := logrus.New()
	log.SetOutput(t.Output())
	for i, n := range c.nodes {
		n.role.Store(new(Role))
		n.storage = store.Options{Dir: dir, Group: "broker-a", SegmentSize: 8 << 10, FlushInterval: time.Hour}
		n.options = Options{
			Group: "broker-a", Self: PeerName(i), Peers: peers, Dir: filepath.Join(dir, "raft"), SnapshotBytes: 8 << 10,
			ElectionTimeout: 100 * time.Millisecond, Isolated: n.isolated.Load, Log: log.WithField("self", PeerName(i)),
			OnRole: func(role Role) { n.role.Store(&role) },
		}
		for _, change := range adjust {
			change(n)
		}
	}
	return c
}

func startTrio(t *testing.T, adjust ...func(*node)) *trio {
	c := newTrio(t, adjust...)
	for _, n := range c.nodes {
		n.start()
	}
	c.converge()
	return c
}

func (n *node) start() {
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	n.storage.FS = n.disk
	n.store, err = store.Open(n.storage)
	require.NoError(n.t, err)
	require.NoError(n.t, n.port.SetDeadline(time.Time{}))
	n.options.Store, n.options.FS, n.options.Listener = n.store, n.disk, &lease{TCPListener: n.port}
	n.group, err = Open(n.options)
	require.NoError(n.t, err)
	n.group.Start()
}

func (n *node) stop() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.group != nil {
		n.group.Close()
		n.store.Abandon()
		n.group = nil
	}
}

func (n *node) cutPower() {
	n.stop()
	n.disk = n.disk.Crash()
}

func (n *node) loseDisk() {
	n.stop()
	n.disk = memfs.NewMem()
}

func (n *node) send(ctx context.Context, body string) (store.Result, error) {
	n.mu.Lock()
	s := n.store
	n.mu.Unlock()
	if s == nil {
		return store.Result{}, store.ErrClosed
	}
	record := protocol.Record{Topic: []byte("orders"), Body: []byte(body), BornHost: netip.MustParseAddrPort("127.0.0.1:1")}
	return s.Commit(ctx, store.Entry{Record: record.Append(nil)})
}

// bodies returns the messages by their queue offsets.
func (n *node) bodies() map[int64]string {
	orders, bodies := store.QueueID{Topic: "orders"}, make(map[int64]string)
	for bounds := n.store.Bounds(orders); bounds.Min < bounds.Max; {
		got, err := n.store.Read(nil, store.ReadRequest{Queue: orders, Offset: bounds.Min})
		require.NoError(n.t, err)
		for rest := got.Records; len(rest) > 0; {
			var record protocol.Record
			rest, err = record.Decode(rest)
			require.NoError(n.t, err)
			bodies[record.QueueOffset] = string(record.Body)
		}
		bounds.Min = got.Next
	}
	return bodies
}

func (c *trio) await(what string, condition func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "waiting for %s", what)
	}
}

func (c *trio) leader() (leader *node) {
	c.t.Helper()
	c.await("a leader", func() bool {
		for _, leader = range c.nodes {
			if leader.role.Load().Term != 0 && !leader.isolated.Load() {
				return true
			}
		}
		return false
	})
	return leader
}

// others returns the two nodes that are not n.
func (c *trio) others(n *node) (*node, *node) {
	i := int(IDOf(n.options.Peers, n.options.Self))
	return c.nodes[i%Size], c.nodes[(i+1)%Size]
}

// trySend offers a new message to one node, and notes it if it is acknowledged.
func (c *trio) trySend(n *node) error {
	c.mu.Lock()
	c.sent++
	body := fmt.Sprintf("message %d", c.sent)
	c.mu.Unlock()
	result, err := n.send(c.t.Context(), body)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, taken := c.acknowledged[result.QueueOffset]; taken {
		c.t.Errorf("offset %d was given to both %q and %q", result.QueueOffset, earlier, body)
	}
	c.acknowledged[result.QueueOffset] = body
	return nil
}

func (c *trio) send(count int) {
	c.t.Helper()
	for range count {
		c.await("an acknowledgement", func() bool { return c.trySend(c.leader()) == nil })
	}
}

// load sends to every node, whatever its role, until stop is called.
func (c *trio) load(sendersEach int) (stop func()) {
	var stopped atomic.Bool
	var senders sync.WaitGroup
	for i := range sendersEach * Size {
		senders.Go(func() {
			for !stopped.Load() {
				if err := c.trySend(c.nodes[i%Size]); errors.Is(err, store.ErrNotLeader) || errors.Is(err, store.ErrClosed) {
					time.Sleep(time.Millisecond)
				}
			}
		})
	}
	stop = func() { stopped.Store(true); senders.Wait() }
	c.t.Cleanup(stop)
	return stop
}

// converge waits until all three are members and have everything.
func (c *trio) converge() {
	c.t.Helper()
	c.send(1)
	c.await("the replicas to agree", func() bool {
		for _, n := range c.nodes {
			require.NoError(c.t, n.group.Status().Failure)
			if !n.role.Load().Member || !n.store.Whole() || n.store.End() != c.nodes[0].store.End() {
				return false
			}
		}
		return true
	})
}

func (c *trio) requireNothingLost() {
	c.t.Helper()
	c.converge()
	stored := c.nodes[0].bodies()
	for offset, body := range c.acknowledged {
		require.Equal(c.t, body, stored[offset], "at offset %d", offset)
	}
	for _, n := range c.nodes[1:] {
		require.Equal(c.t, stored, n.bodies())
	}
}
