package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/locks"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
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

// heartbeat is answered once the new groups are stored and their retry topics routable. A group that cannot be created
// is left out, and does not cost the client its others: its pulls say what is wrong.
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
	sender := member{Conn: s.conn, ClientID: body.ClientID, Language: req.Language, Version: req.Version, LastSeen: w.opened, AccessKey: s.caller.AccessKey()}
	changed, err := g.clients.Heartbeat(sender, producers, consumers)
	if err != nil {
		return invalid(err)
	}
	to := req.Responder
	w.then(func() {
		acknowledge(to, nil)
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

func (g *groupService) lockQueues(_ context.Context, body *protocol.LockQueues) (*remoting.Command, error) {
	if err := protocol.CheckGroup(body.Group); err != nil {
		return nil, invalid(err)
	}
	if err := checkClientID(body.ClientID); err != nil {
		return nil, err
	}
	var granted protocol.LockedQueues
	now, cfg := time.Now(), g.catalog.config()
	for _, q := range body.Queues {
		// Made-up queues must not fill the table. One that a resize has removed stays its reader's until it lets go.
		topic := g.catalog.topic(q.Topic)
		plausible := topic != nil && q.ID >= 0 && int(q.ID) < max(cfg.MaxQueuesPerTopic, int(queueCount(topic)))
		if plausible && g.locks.Lock(body.Group, body.ClientID, locks.Queue{Topic: q.Topic, ID: q.ID}, now, cfg.LockLifetime) {
			granted.Queues = append(granted.Queues, q)
		}
	}
	return bodyResponse(granted), nil
}

func (g *groupService) unlockQueues(_ context.Context, body *protocol.LockQueues) (*remoting.Command, error) {
	for _, q := range body.Queues {
		g.locks.Unlock(body.Group, body.ClientID, locks.Queue{Topic: q.Topic, ID: q.ID})
	}
	return success(), nil
}
