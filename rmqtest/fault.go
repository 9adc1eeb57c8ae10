package rmqtest

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Request is a kind of request. Its value is the request code, so Request(n) names any other.
type Request int32

// The kinds of request that clients send most.
const (
	Any            Request = -1
	Send           Request = Request(protocol.ReqSend) // single, batched and reply messages
	EndTransaction Request = Request(protocol.ReqEndTransaction)
	Pull           Request = Request(protocol.ReqPull)
	SendBack       Request = Request(protocol.ReqSendBack) // hands a failed message back for a retry or as a dead letter
	FetchOffset    Request = Request(protocol.ReqQueryOffset)
	CommitOffset   Request = Request(protocol.ReqCommitOffset) // a Pull may carry an offset too
	Lock           Request = Request(protocol.ReqLockQueues)
	Unlock         Request = Request(protocol.ReqUnlockQueues)
	Pop            Request = Request(protocol.ReqPop)
	Ack            Request = Request(protocol.ReqAck)             // single and batched
	Extend         Request = Request(protocol.ReqChangeInvisible) // changes a popped message's invisible time
	Heartbeat      Request = Request(protocol.ReqHeartbeat)
	Members        Request = Request(protocol.ReqGroupMembers)
	Route          Request = Request(protocol.ReqRoute) // goes to a NameServer
)

// Response codes for [Rule.Refuse], which takes any other too.
const (
	CodeSystemError   = protocol.SystemError
	CodeBusy          = protocol.SystemBusy
	CodeIllegal       = protocol.MessageIllegal
	CodeUnavailable   = protocol.ServiceNotAvailable
	CodeNoPermission  = protocol.NoPermission
	CodeTopicNotFound = protocol.TopicNotExist
)

// Rule selects requests. Its methods narrow the selection, or turn it into a [Fault].
type Rule struct {
	cluster *Cluster
	kind    Request
	node    *node
	caller  *caller
	topic   string
	skip    int
	times   int // 0 for no end
}

// On selects every request of a kind, to any server. The cluster's own
// methods, such as Seed and Messages, are never selected.
func (c *Cluster) On(kind Request) Rule { return Rule{cluster: c, kind: kind} }

// On selects every request of a kind to this server.
func (s *Server) On(kind Request) Rule { return Rule{cluster: s.cluster, kind: kind, node: s.node} }

// Topic keeps the requests about a topic. Those of the kinds [Heartbeat] and [Members] are about none.
func (r Rule) Topic(topic string) Rule {
	r.topic = topic
	return r
}

// From keeps the requests of one client, which must come from [Cluster.Client] with no dialer of its own.
func (r Rule) From(client *rocketmq.Client) Rule {
	c := r.cluster
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.caller = c.callers[client]; r.caller == nil {
		c.t.Fatal("rmqtest: the client does not come from this Cluster's Client method")
	}
	return r
}

// After lets the first n requests pass.
func (r Rule) After(n int) Rule {
	r.skip = n
	return r
}

// Times ends the fault after n requests. Without it, a fault lasts until [Fault.Clear] or the end of the test.
func (r Rule) Times(n int) Rule {
	r.cluster.t.Helper()
	r.cluster.must(atLeastOne("Times", n))
	r.times = n
	return r
}

// Refuse answers with a response code, and does not carry the request out.
func (r Rule) Refuse(code int32) *Fault {
	r.cluster.t.Helper()
	if code == protocol.Success {
		r.cluster.t.Fatal("rmqtest: Refuse needs a code other than 0, which means success")
	}
	return r.inject(listener.Fault{Code: code, Remark: "refused by rmqtest"}, nil)
}

// Delay carries the request out after d of real time. Later requests overtake it.
func (r Rule) Delay(d time.Duration) *Fault { return r.inject(listener.Fault{Delay: d}, nil) }

// DropReply carries the request out and never answers.
func (r Rule) DropReply() *Fault { return r.inject(listener.Fault{DropReply: true}, nil) }

// Hang holds the request, with the connection open, and carries it out after [Fault.Clear].
// Held requests go on in no particular order. A server holds or delays 1,024, and refuses more as busy.
func (r Rule) Hang() *Fault {
	released := make(chan struct{})
	return r.inject(listener.Fault{Until: released}, func() { close(released) })
}

// Disconnect closes the connection, and does not carry the request out.
func (r Rule) Disconnect() *Fault { return r.inject(listener.Fault{Disconnect: true}, nil) }

// Count changes nothing. It is for [Fault.Hits] and [Fault.Wait].
func (r Rule) Count() *Fault { return r.inject(listener.Fault{}, nil) }

// CutOff closes a client's connections to every server, and fails its attempts to connect until
// [Fault.Clear]. Those attempts are the fault's hits. The client is as for [Rule.From].
func (c *Cluster) CutOff(client *rocketmq.Client) *Fault {
	c.t.Helper()
	f := &Fault{rule: c.On(Any).From(client)}
	f.clear = sync.OnceFunc(f.rule.caller.cutOff(f))
	c.t.Cleanup(f.Clear)
	return f
}

// Fault is a [Rule] in force. If several select a request, the earliest has its way.
type Fault struct {
	rule       Rule
	effect     listener.Fault
	clear      func()
	seen, hits atomic.Int64
}

func (r Rule) inject(effect listener.Fault, release func()) *Fault {
	f, table := &Fault{rule: r, effect: effect}, &r.cluster.shared.faults
	f.clear = sync.OnceFunc(func() {
		table.remove(f)
		if release != nil {
			release()
		}
	})
	table.add(f)
	r.cluster.t.Cleanup(f.Clear)
	return f
}

// Clear ends the fault. It may be called from any goroutine, and more than once.
func (f *Fault) Clear() { f.clear() }

// Hits counts the requests that the fault has met. It may be called from any goroutine.
func (f *Fault) Hits() int { return int(f.hits.Load()) }

// Wait returns once the fault has met n requests.
func (f *Fault) Wait(n int) {
	c := f.rule.cluster
	c.t.Helper()
	c.await(fmt.Sprintf("a fault to meet %d requests", n), func() error {
		if hits := f.Hits(); hits < n {
			return fmt.Errorf("it met %d", hits)
		}
		return nil
	})
}
