package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/locks"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// groupService keeps track of the members of each group, and of the queues that they have locked.
type groupService struct {
	catalog *catalog
	role    *role
	clients *clientRegistry
	locks   *locks.Table
	running context.Context // ends when the broker begins to stop
}

const maxClientIDLength = 1024

func checkClientID(id string) error {
	if id == "" || len(id) > maxClientIDLength {
		return refuse(protocol.InvalidParameter, "the client id has %d bytes; it must have 1 to %d", len(id), maxClientIDLength)
	}
	return nil
}

// heartbeat is answered once the new groups are stored and their retry topics routable. It fails if that write does.
// A group that may not be created is left out, and does not cost the client its others: its pulls say what is wrong.
func (g *groupService) heartbeat(s *session, req *listener.Request) error {
	var body protocol.Heartbeat
	if err := protocol.DecodeBody(req.Body, &body); err != nil {
		return invalid(err)
	}
	if err := checkClientID(body.ClientID); err != nil {
		return err
	}
	if body.WithoutSubscriptions {
		return refuse(protocol.NotSupported, "heartbeats without subscriptions are not supported")
	}
	w := s.batch()
	var consumers []protocol.ConsumerData
	for _, c := range body.Consumers {
		group, err := w.ensureGroup(c.Group)
		if err != nil {
			continue
		}
		consumers = append(consumers, c)
		if g.role.isLeader() {
			_, _ = w.ensureRetryTopic(group) // the group can consume without it, and a send-back reports the cause
		}
	}
	producers := slices.DeleteFunc(body.Producers, func(p protocol.ProducerData) bool { return len(p.Group) > protocol.MaxGroupLength })
	sender := member{Conn: s.conn, ClientID: body.ClientID, Language: req.Language, Version: req.Version, LastSeen: w.opened, Caller: s.caller}
	changed, err := g.clients.Heartbeat(sender, producers, consumers)
	if err != nil {
		return invalid(err)
	}
	to := req.Responder
	w.then(func() {
		acknowledge(to, w.creationFailure())
		g.notifyMembers(changed)
	})
	return nil
}

func (g *groupService) unregisterClient(s *session, req *listener.Request, h *protocol.UnregisterClientRequest) error {
	g.notifyMembers(g.clients.Unregister(s.conn, h.ProducerGroup, h.ConsumerGroup))
	acknowledge(req.Responder, nil)
	return nil
}

func (g *groupService) disconnect(conn *listener.Conn) { g.notifyMembers(g.clients.Disconnect(conn)) }

// notifyMembers tells the consumers of each group to rebalance.
func (g *groupService) notifyMembers(groups []string) {
	if g.running.Err() != nil {
		return // members that leave because the broker stops are no reason to move queues
	}
	for _, name := range groups {
		if group := g.catalog.group(name); group != nil && !group.NotifyMembers {
			continue
		}
		notice := protocol.NewRequest(protocol.ReqMembersChanged, &protocol.GroupRequest{Group: name}, nil)
		for _, m := range g.clients.Consumers(name) {
			if m.Consumer.Model != protocol.ModelBroadcasting {
				_ = m.Conn.Notify(notice) // one that misses it still rebalances on its own timer
			}
		}
	}
}

func (g *groupService) groupMembers(_ context.Context, h *protocol.GroupRequest) (*remoting.Command, error) {
	ids := g.clients.ConsumerIDs(h.Group)
	if len(ids) == 0 {
		// Clients take an empty list as an order to give up their queues, and an error as no news.
		_, unknown := g.catalog.existingGroup(h.Group)
		return nil, refuse(protocol.SystemError, "%v", errors.Join(fmt.Errorf("no consumer of the group %q is connected", h.Group), unknown))
	}
	return bodyResponse(protocol.GroupMembers{ClientIDs: ids}), nil
}

// lockQueues is answered once a restart or a failover would keep the locks.
func (g *groupService) lockQueues(s *session, req *listener.Request) error {
	var body protocol.LockQueues
	if err := cmp.Or(protocol.DecodeBody(req.Body, &body), protocol.CheckGroup(body.Group)); err != nil {
		return invalid(err)
	}
	if err := checkClientID(body.ClientID); err != nil {
		return err
	}
	var (
		locked     protocol.LockedQueues
		unrecorded []locks.Grant
		records    []locks.Record
	)
	now, cfg := time.Now(), g.catalog.config()
	for _, q := range body.Queues {
		// Made-up queues must not fill the table. One that a resize has removed stays its reader's until it lets go.
		topic := g.catalog.topic(q.Topic)
		if topic == nil || q.ID < 0 || int(q.ID) >= max(cfg.MaxQueuesPerTopic, int(queueCount(topic))) {
			continue
		}
		grant, granted := g.locks.Lock(locks.Key{Group: body.Group, Topic: topic.Name, Queue: q.ID}, body.ClientID, now, cfg.LockLifetime)
		if granted {
			locked.Queues = append(locked.Queues, q)
		}
		if grant.Record != nil {
			unrecorded, records = append(unrecorded, grant), append(records, *grant.Record)
		}
	}
	to := req.Responder
	recordLocks(s, records, func(err error) {
		if err != nil {
			fail(to, err)
			return
		}
		g.locks.Recorded(unrecorded)
		to.Reply(bodyResponse(locked))
	})
	return nil
}

func (g *groupService) unlockQueues(s *session, req *listener.Request) error {
	var body protocol.LockQueues
	if err := protocol.DecodeBody(req.Body, &body); err != nil {
		return invalid(err)
	}
	var records []locks.Record
	for _, q := range body.Queues {
		if record, held := g.locks.Unlock(locks.Key{Group: body.Group, Topic: q.Topic, Queue: q.ID}, body.ClientID); held {
			records = append(records, record)
		}
	}
	to := req.Responder
	recordLocks(s, records, func(err error) { acknowledge(to, err) })
	return nil
}

func recordLocks(s *session, records []locks.Record, done func(error)) {
	if len(records) == 0 {
		done(nil)
		return
	}
	s.append(store.Entry{Changes: []store.Change{offsets.RecordLocks(records)}}, func(result store.Result) { done(result.Err) })
}
