package consumer_test

import (
	"io"
	"maps"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// replicaScript plays a NameServer and one replica group with a single queue,
// for what the bundled broker cannot be made to do.
type replicaScript struct {
	t          *testing.T
	nameServer *scriptedNode
	mu         sync.Mutex // guards the nodes' fields too
	route      map[int64]string
	clock      int64
}

const (
	scriptTopic  = "orders"
	scriptMember = "member"
)

type scriptedNode struct {
	script      *replicaScript
	addr        string
	kill        func()
	frozen      bool
	busy        bool // refuses pulls
	takesOneway bool // commits; otherwise it has only what it was told while it stood in for the master
	records     []protocol.Record
	min         int64
	commits     []int64
	deadLetters []int64 // log offsets
	refuseBack  bool
}

func newReplicaScript(t *testing.T) *replicaScript {
	t.Parallel()
	s := &replicaScript{t: t}
	s.nameServer = s.node()
	return s
}

func (s *replicaScript) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (s *replicaScript) setRoute(byID map[int64]*scriptedNode) {
	s.change(func() {
		s.route = map[int64]string{}
		for id, n := range byID {
			s.route[id] = n.addr
		}
	})
}

// store appends one message per body to each of the nodes.
func (s *replicaScript) store(bodies string, nodes ...*scriptedNode) {
	host := netip.MustParseAddrPort("127.0.0.1:1")
	s.change(func() {
		for _, body := range bodies {
			s.clock += 10
			for _, n := range nodes {
				offset := int64(len(n.records))
				n.records = append(n.records, protocol.Record{
					QueueOffset: offset, LogOffset: 1000 + offset, StoreTime: s.clock, BornHost: host, StoreHost: host,
					Topic: []byte(scriptTopic), Body: []byte{byte(body)},
				})
			}
		}
	})
}

func (s *replicaScript) node() *scriptedNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	n := &scriptedNode{script: s, addr: listener.Addr().String()}
	var conns []net.Conn
	var accepting, serving sync.WaitGroup
	accepting.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conns = append(conns, conn)
			serving.Go(func() { n.serve(conn) })
		}
	})
	n.kill = sync.OnceFunc(func() {
		listener.Close()
		accepting.Wait()
		for _, conn := range conns {
			conn.Close()
		}
		serving.Wait()
	})
	s.t.Cleanup(n.kill)
	return n
}

func (n *scriptedNode) serve(conn net.Conn) {
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		size, _ := remoting.FrameSize(frame)
		frame = append(frame, make([]byte, max(size-4, 0))...)
		var request remoting.Command
		if _, err := io.ReadFull(conn, frame[4:]); err != nil || request.DecodeFrame(frame) != nil {
			return
		}
		var response *remoting.Command
		n.script.change(func() {
			if !n.frozen {
				response = n.answer(&request)
			}
		})
		if response != nil {
			response.Opaque, response.Flag = request.Opaque, remoting.FlagResponse
			frame, _ = response.AppendFrame(nil)
			_, _ = conn.Write(frame) // the next read fails too
		}
	}
}

func (n *scriptedNode) answer(request *remoting.Command) *remoting.Command {
	offset := func(offset int64) *remoting.Command {
		return protocol.NewResponse(protocol.Success, &protocol.OffsetResponse{Offset: offset}, nil)
	}
	var body []byte
	switch request.Code {
	case protocol.ReqRoute:
		if request.Fields.Get("topic") != scriptTopic {
			return protocol.Refusal(protocol.TopicNotExist, "no such topic")
		}
		body = protocol.EncodeBody(protocol.Route{
			Brokers: []protocol.BrokerData{{BrokerName: "b", Addrs: maps.Clone(n.script.route)}},
			Queues:  []protocol.QueueData{{BrokerName: "b", Perm: protocol.PermRead, ReadQueues: 1}},
		})
	case protocol.ReqGroupMembers:
		body = protocol.EncodeBody(protocol.GroupMembers{ClientIDs: []string{scriptMember, scriptMember}})
	case protocol.ReqQueryOffset:
		if len(n.commits) == 0 {
			return protocol.Refusal(protocol.QueryNotFound, "no offset")
		}
		return offset(n.commits[len(n.commits)-1])
	case protocol.ReqCommitOffset:
		var h protocol.CommitOffsetRequest
		_ = protocol.DecodeHeader(request, &h)
		if !request.IsOneway() || n.takesOneway {
			n.commits = append(n.commits, h.Offset)
		}
	case protocol.ReqMinOffset:
		return offset(n.min)
	case protocol.ReqMaxOffset:
		return offset(int64(len(n.records)))
	case protocol.ReqOffsetAtTime:
		var h protocol.OffsetAtTimeRequest
		_ = protocol.DecodeHeader(request, &h)
		at := 0
		for at < len(n.records) && n.records[at].StoreTime < h.Time {
			at++
		}
		return offset(int64(at))
	case protocol.ReqSendBack:
		var h protocol.SendBackRequest
		if _ = protocol.DecodeHeader(request, &h); n.refuseBack || h.DelayLevel >= 0 {
			return protocol.Refusal(protocol.SystemError, "not now")
		}
		n.deadLetters = append(n.deadLetters, h.LogOffset)
	case protocol.ReqPull:
		return n.pull(request)
	}
	return protocol.NewResponse(protocol.Success, nil, body)
}

// pull never holds a request. Beyond the end it names offset 0, as old brokers do.
func (n *scriptedNode) pull(request *remoting.Command) *remoting.Command {
	if n.busy {
		return protocol.Refusal(protocol.SystemBusy, "starting")
	}
	var h protocol.PullRequest
	_ = protocol.DecodeHeader(request, &h)
	reply := &protocol.PullResponse{NextOffset: h.Offset, MinOffset: n.min, MaxOffset: int64(len(n.records))}
	switch {
	case h.Offset < reply.MinOffset || h.Offset > reply.MaxOffset:
		reply.NextOffset = n.min
		return protocol.NewResponse(protocol.PullOffsetMoved, reply, nil)
	case h.Offset == reply.MaxOffset:
		return protocol.NewResponse(protocol.PullNotFound, reply, nil)
	}
	reply.NextOffset = min(h.Offset+int64(h.MaxMessages), reply.MaxOffset)
	var body []byte
	for _, record := range n.records[h.Offset:reply.NextOffset] {
		body = record.Append(body)
	}
	return protocol.NewResponse(protocol.Success, reply, body)
}
