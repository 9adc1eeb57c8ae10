package instance

import (
	"context"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// A broker that leaves calls unanswered for this many ticks is pinged, and suspected if a tick later it is still silent.
const (
	watchTick           = 250 * time.Millisecond
	quietTicksCall      = 2
	quietTicksLongPoll  = 6
	quietTicksForsaking = 3 // then a broker that has left the routes loses its connection
)

// peerTable holds one peer for each broker address that a cached route names.
type peerTable struct {
	byAddr sync.Map // address → *peer; written under mu
	mu     sync.Mutex
}

// peer is one broker process. It has two goroutines of its own, for heartbeats
// and for watching silence, so that a dead one delays no other.
type peer struct {
	in     *MQClientInstance
	addr   string
	ctx    context.Context
	cancel context.CancelFunc

	routes  atomic.Int32 // cached routes that name it
	master  atomic.Bool
	version atomic.Int32 // 0 until the connection has shown it
	down    atomic.Bool  // a call failed, and no heartbeat has got through since

	calls, longPolls atomic.Int32
	heard            atomic.Bool
	active           syncx.Signal // wakes the watch

	beatNow syncx.Signal
	// turn is held during each heartbeat and unregistration. Brokers work on a connection's requests
	// in parallel, so an older heartbeat could otherwise bring back a group that has left.
	turn       chan struct{}
	beatsBegun atomic.Uint64
	beatLostAt atomic.Time // when one last went unanswered
	// The number of the last heartbeat that the broker took, and where that went. turn guards both.
	beatTaken uint64
	beatConn  *remoting.Conn
}

func (t *peerTable) get(addr string) *peer {
	value, _ := t.byAddr.Load(addr)
	p, _ := value.(*peer)
	return p
}

func (t *peerTable) all() (peers []*peer) {
	for _, value := range t.byAddr.Range {
		peers = append(peers, value.(*peer))
	}
	return peers
}

// replacePeers accounts for a route that takes the place of another. Either may be nil.
func (in *MQClientInstance) replacePeers(old, current *Route) {
	in.peers.mu.Lock()
	defer in.peers.mu.Unlock()
	for id, addr := range current.members() {
		p := in.peers.get(addr)
		isNew := p == nil
		if isNew {
			p = &peer{in: in, addr: addr, active: syncx.NewSignal(), beatNow: syncx.NewSignal(), turn: make(chan struct{}, 1)}
			p.ctx, p.cancel = context.WithCancel(in.ctx)
			in.peers.byAddr.Store(addr, p)
		}
		isMaster := id == protocol.MasterID
		returned, wasMaster := p.routes.Inc() == 1, p.master.Swap(isMaster)
		if isNew {
			in.spawn(p.heartbeatLoop)
			in.spawn(p.watchLoop)
		} else if returned || isMaster && !wasMaster {
			p.beatNow.Raise()
		}
	}
	for _, addr := range old.members() {
		if p := in.peers.get(addr); p.routes.Dec() == 0 {
			p.active.Raise()
		}
	}
}

// Unreachable reports whether the last call to a broker failed and it has not answered a heartbeat since.
func (in *MQClientInstance) Unreachable(addr string) bool {
	p := in.peers.get(addr)
	return p != nil && p.down.Load()
}

func (in *MQClientInstance) connectionChanged(addr string) {
	if p := in.peers.get(addr); p != nil {
		p.version.Store(0)
		p.beatNow.Raise() // Membership belongs to the connection.
	}
}

// begin counts a call, and returns the counter to decrement when it ends.
func (p *peer) begin(isLongPoll bool) *atomic.Int32 {
	counter := &p.calls
	if isLongPoll {
		counter = &p.longPolls
	}
	if counter.Inc() == 1 {
		p.active.Raise()
	}
	return counter
}

func (p *peer) heardFrom(response *remoting.Command) {
	if !p.heard.Load() {
		p.heard.Store(true)
	}
	if version := int32(response.Version); p.version.Load() != version {
		p.version.Store(version)
	}
}

func (p *peer) markDown() {
	if !p.down.Swap(true) {
		p.in.suspectAddr(p.addr)
		p.beatNow.Raise()
	}
}

// watchLoop notices a frozen broker long before its calls time out, so that a new route is seen in time,
// and lets go of a broker that no route names any more.
func (p *peer) watchLoop() {
	for quiet := 0; syncx.Sleep(p.ctx, watchTick) == nil; {
		calls, longPolls, departed := p.calls.Load(), p.longPolls.Load(), p.routes.Load() == 0
		idle := calls+longPolls == 0
		if quiet++; p.heard.Swap(false) || idle {
			quiet = 0
		}
		// One that still answers may be shutting down in good order, so its calls get to finish.
		if departed && (idle || p.down.Load() || quiet >= quietTicksForsaking) && p.retire() {
			return
		}
		patience := quietTicksLongPoll
		if departed {
			patience = 1
		} else if calls > 0 {
			patience = quietTicksCall
		}
		switch {
		case idle:
			select {
			case <-p.active:
			case <-p.ctx.Done():
			}
		case quiet == patience:
			p.in.spawn(p.ping)
		case quiet > patience:
			p.in.suspectAddr(p.addr)
		}
	}
}

func (p *peer) ping() {
	_, _ = p.in.Call(p.ctx, p.addr, pingRequest()) // The call records both outcomes.
}

func (p *peer) retire() bool {
	p.in.peers.mu.Lock()
	defer p.in.peers.mu.Unlock()
	if p.routes.Load() > 0 {
		return false
	}
	p.in.peers.byAddr.Delete(p.addr)
	p.cancel()
	p.in.pool.Drop(p.addr)
	return true
}
