package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// MaxLinks bounds the accepted connections. Each peer needs two.
	MaxLinks = 16
	// maxQueuedMessages bounds what waits for one peer. Raft repeats what is dropped.
	maxQueuedMessages = 1024
	retryPause        = 20 * time.Millisecond
)

var errIsolated = errors.New("the replica is isolated")

// remote is another replica.
type remote struct {
	Peer
	id     uint64
	outbox chan raftpb.Message
	// end is where it last said that its store's log ends.
	end atomic.Int64

	mu      sync.Mutex
	inbound *link // that carries its Raft messages
}

func (g *Group) dial(r *remote) (*link, error) {
	if g.isolated() {
		return nil, errIsolated
	}
	dial := g.opts.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: handshakeTimeout}).DialContext
	}
	conn, err := dial(g.ctx, "tcp", r.Addr)
	if err != nil {
		return nil, err
	}
	return g.credentials.authenticate(g.ctx, conn, r.id)
}

func (g *Group) isolated() bool { return g.opts.Isolated != nil && g.opts.Isolated() }

// send never blocks.
func (g *Group) send(m raftpb.Message) {
	if r := g.remotes[m.To]; r != nil && !g.isolated() {
		select {
		case r.outbox <- m:
		default:
		}
	}
}

// keepConnected keeps a link to a peer open, even an idle one, so that an election need not wait for a dial.
func (g *Group) keepConnected(r *remote) {
	log := g.opts.Log.WithField("peer", r.Name).WithField("addr", r.Addr)
	var failingSince time.Time
	for warned := false; ; {
		l, err := g.dial(r)
		if err == nil {
			if warned {
				log.Info("reached the replica again")
			}
			err = g.stream(r, l)
			failingSince, warned = time.Time{}, false
		}
		for len(r.outbox) > 0 {
			<-r.outbox
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if syncx.Sleep(g.ctx, min(retryPause+time.Since(failingSince)/10, g.opts.ElectionTimeout/4)) != nil {
			return
		}
		if !warned && time.Since(failingSince) > time.Second {
			warned = true
			log.WithError(err).Warn("cannot reach a replica; trying until it answers")
		}
	}
}

func (g *Group) stream(r *remote, l *link) error {
	closed := make(chan error, 1)
	g.spawn(func() {
		_, err := l.in.ReadByte() // Nothing comes this way but the end.
		closed <- err
	})
	defer l.close()
	for {
		select {
		case err := <-closed:
			return err
		case m := <-r.outbox:
			data, err := m.Marshal()
			if err == nil {
				err = l.write(packetRaft, binary.BigEndian.AppendUint64(nil, uint64(g.opts.Store.End())), data)
			}
			if err == nil && len(r.outbox) == 0 {
				err = l.out.Flush()
			}
			if err != nil {
				return err
			}
		}
	}
}

func (g *Group) accept() {
	slots := make(chan struct{}, MaxLinks)
	var lastComplaint atomic.Time
	for {
		conn, err := g.opts.Listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || syncx.Sleep(g.ctx, retryPause) != nil {
				return
			}
			continue
		}
		select {
		case slots <- struct{}{}:
		default:
			conn.Close()
			continue
		}
		g.spawn(func() {
			defer func() { <-slots }()
			l, err := g.credentials.authenticate(g.ctx, conn, 0)
			if err == nil {
				g.serve(l)
			} else if g.ctx.Err() == nil && time.Since(lastComplaint.Load()) > time.Minute {
				lastComplaint.Store(time.Now())
				g.opts.Log.WithError(err).WithField("addr", conn.RemoteAddr().String()).Warn("refused a connection to the replication port")
			}
		})
	}
}

func (g *Group) serve(l *link) {
	r := g.remotes[l.peer]
	defer func() {
		l.close()
		if r.forget(l) {
			g.inbox.put(event{lost: r.id})
		}
	}()
	for {
		kind, body, err := readPacket(l.in)
		switch {
		case err != nil:
		case kind == packetRaft:
			r.adopt(l)
			err = g.receive(r, body)
		case g.isolated():
			err = errIsolated
		default:
			if kind, body, err = g.answer(kind, body); err != nil {
				kind, body = packetRefusal, []byte(err.Error())
			}
			err = errors.Join(l.write(kind, body), l.out.Flush())
		}
		if err != nil {
			return
		}
	}
}

// adopt closes the link that l replaces, which may be half open.
func (r *remote) adopt(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inbound != nil && r.inbound != l {
		r.inbound.close()
	}
	r.inbound = l
}

func (r *remote) forget(l *link) (wasInbound bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if wasInbound = r.inbound == l; wasInbound {
		r.inbound = nil
	}
	return wasInbound
}

func (g *Group) receive(r *remote, body []byte) error {
	end, err := decode[int64](body)
	if err != nil {
		return err
	}
	var m raftpb.Message
	if err := m.Unmarshal(body[8:]); err != nil {
		return err
	}
	if m.From != r.id || m.To != g.id || !isPeerMessage(m.Type) || m.Type == raftpb.MsgSnap && m.Snapshot == nil {
		return fmt.Errorf("unexpected %v from %d to %d", m.Type, m.From, m.To)
	}
	if g.isolated() {
		return nil
	}
	r.end.Store(end)
	switch {
	case !g.current().joined, g.inbox.len() >= maxQueuedMessages, g.tooFarAhead(m.Entries):
	case m.Type == raftpb.MsgSnap:
		g.offered.Store(&m)
		g.maintenanceWanted.Raise()
	default:
		g.inbox.put(event{message: m})
	}
	return nil
}

func isPeerMessage(t raftpb.MessageType) bool {
	return slices.Contains([]raftpb.MessageType{
		raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp, raftpb.MsgSnap,
		raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgVote, raftpb.MsgVoteResp,
	}, t)
}

// tooFarAhead bounds what a replica with a slow store holds in memory.
func (g *Group) tooFarAhead(entries []raftpb.Entry) bool {
	if len(entries) == 0 {
		return false
	}
	offset, _, err := decodeProposal(entries[0].Data)
	return err == nil && offset-g.opts.Store.End() > 2*store.MaxPendingBytes
}

func (g *Group) answer(kind packetKind, body []byte) (packetKind, []byte, error) {
	switch kind {
	case packetReport:
		return kind, encode(g.report()), nil
	case packetEntries:
		offset, err := decode[int64](body)
		if err != nil {
			return 0, nil, err
		}
		if body, err = g.opts.Store.Export(offset, chunkBytes); errors.Is(err, store.ErrNotFound) {
			kind = packetBase
			body, err = g.opts.Store.Base()
		}
		return kind, body, err
	default:
		return 0, nil, fmt.Errorf("unknown question %d", kind)
	}
}
