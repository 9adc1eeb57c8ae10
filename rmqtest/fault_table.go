package rmqtest

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// faultTable holds the faults in force, and knows whose each connection is.
type faultTable struct {
	mu     sync.RWMutex
	faults []*Fault
	owners map[link]*caller
}

// link names a connection by both ends: one client port may lead to several servers.
type link struct{ client, server netip.AddrPort }

func (t *faultTable) add(f *Fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults = append(t.faults, f)
}

func (t *faultTable) remove(f *Fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults = slices.DeleteFunc(t.faults, func(other *Fault) bool { return other == f })
}

func (t *faultTable) interceptor(n *node) listener.Interceptor {
	return func(req *listener.Request) (effect listener.Fault) {
		t.mu.RLock()
		defer t.mu.RUnlock()
		who := t.owners[link{req.Conn().RemoteAddr(), req.Conn().LocalAddr()}]
		if who != nil && who.immune {
			return effect
		}
		code := req.Code
		if len(t.faults) > 0 && deadLetterOrigin(req) != "" {
			code = protocol.ReqSendBack
		}
		for _, f := range t.faults {
			r := &f.rule
			if effect != (listener.Fault{}) && !f.onlyCounts() || !r.covers(n, code) ||
				r.caller != nil && r.caller != who || r.topic != "" && !slices.Contains(topicsOf(req), r.topic) {
				continue
			}
			if turn := int(f.seen.Inc()) - r.skip; turn > 0 && (r.times == 0 || turn <= r.times) {
				f.hits.Inc()
				effect = cmp.Or(effect, f.effect)
			}
		}
		return effect
	}
}

// mayFail reports whether a fault may keep a broker's request from succeeding on n.
func (t *faultTable) mayFail(n *node, code int32) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.ContainsFunc(t.faults, func(f *Fault) bool {
		return f.rule.covers(n, code) && f.rule.caller == nil && f.rule.topic == "" && !f.onlyCounts()
	})
}

func (f *Fault) onlyCounts() bool { return f.effect == listener.Fault{} }

func (r *Rule) covers(n *node, code int32) bool {
	return (r.node == nil || r.node == n) && (r.kind == Any || r.kind == Request(code) || r.kind == kindOf(code))
}

func kindOf(code int32) Request {
	switch code {
	case protocol.ReqSendV2, protocol.ReqSendBatch, protocol.ReqSendReply, protocol.ReqSendReplyV2:
		return Send
	case protocol.ReqLitePull:
		return Pull
	case protocol.ReqBatchAck:
		return Ack
	}
	return Request(code)
}

// deadLetterOrigin returns the first topic of a dead letter that a consumer hands back as a send, or else "".
func deadLetterOrigin(req *listener.Request) string {
	var send protocol.SendRequest
	if req.Code != protocol.ReqSendV2 || send.Decode(&req.Fields) != nil ||
		!protocol.IsRetryTopic(string(send.Topic)) || send.ReconsumeTimes <= send.MaxReconsumeTimes {
		return ""
	}
	return string(protocol.Property(send.Properties, protocol.PropRetryTopic))
}

// topicsOf returns the topics that a request is about. A malformed one is about none, and its handler says why.
func topicsOf(req *listener.Request) (topics []string) {
	switch origin := deadLetterOrigin(req); {
	case origin != "":
		return []string{origin}
	case kindOf(req.Code) == Send:
		var send protocol.SendRequest
		_ = send.Decode(&req.Fields)
		return []string{string(send.Topic)}
	case req.Code == protocol.ReqSendBack:
		var back protocol.SendBackRequest
		_ = protocol.DecodeHeader(&req.Command, &back)
		return []string{back.OriginTopic}
	case req.Code == protocol.ReqBatchAck:
		for _, set := range bodyOf[protocol.BatchAck](req).Acks {
			topics = append(topics, set.Topic)
		}
	case req.Code == protocol.ReqLockQueues, req.Code == protocol.ReqUnlockQueues:
		for _, q := range bodyOf[protocol.LockQueues](req).Queues {
			topics = append(topics, q.Topic)
		}
	}
	return append(topics, req.Fields.Get("topic"))
}

func bodyOf[T any](req *listener.Request) (body T) {
	_ = protocol.DecodeBody(req.Body, &body)
	return body
}

// caller is a client whose connections the cluster can tell from others.
type caller struct {
	immune bool

	mu      sync.Mutex
	conns   map[*ownedConn]struct{}
	cutOffs []*Fault
}

type ownedConn struct {
	net.Conn
	forget func()
}

func (c *ownedConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

var errCutOff = errors.New("cut off by rmqtest")

func (t *faultTable) dialer(on network, who *caller) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		socket, err := on.dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		conn := &ownedConn{Conn: socket}
		conn.forget = func() { who.forget(conn) }
		if !who.admit(conn) {
			socket.Close()
			return nil, errCutOff
		}
		// The entry outlives the socket, whose last requests the server may have yet to read.
		// Ports are few, so the table stays small.
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.owners == nil {
			t.owners = make(map[link]*caller)
		}
		t.owners[link{listener.AddrPort(socket.LocalAddr()), listener.AddrPort(socket.RemoteAddr())}] = who
		return conn, nil
	}
}

func (c *caller) admit(conn *ownedConn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.cutOffs) > 0 {
		c.cutOffs[0].hits.Inc()
		return false
	}
	if c.conns == nil {
		c.conns = make(map[*ownedConn]struct{})
	}
	c.conns[conn] = struct{}{}
	return true
}

func (c *caller) forget(conn *ownedConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.conns, conn)
}

func (c *caller) cutOff(f *Fault) (restore func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutOffs = append(c.cutOffs, f)
	for conn := range c.conns {
		conn.Conn.Close()
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cutOffs = slices.DeleteFunc(c.cutOffs, func(other *Fault) bool { return other == f })
	}
}
