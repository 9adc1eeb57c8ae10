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

const maxClientIDLength = 1024

func checkClientID(id string) error {
	if id == "" || len(id) > maxClientIDLength {
		return refuse(protocol.InvalidParameter, "the client id has %d bytes; it must have 1 to %d", len(id), maxClientIDLength)
	}
	return nil
}

// heartbeat is answered once the new groups are stored and their retry topics routable. A group that cannot be created
// is left out, and does not cost the client its others: its pulls say what is wrong.
func (b *Broker) heartbeat(s *session, req *listener.Request) error {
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
		if b.isLeader() {
			_, _ = w.ensureRetryTopic(group) // the group can consume without it, and a send-back reports the cause
		}
	}
	producers := slices.DeleteFunc(body.Producers, func(p protocol.ProducerData) bool { return len(p.Group) > protocol.MaxGroupLength })
	sender := member{Conn: s.conn, ClientID: body.ClientID, Language: req.Language, Version: req.Version, LastSeen: w.opened}
	if b.acl != nil {
		sender.AccessKey = req.Fields.Get(protocol.FieldAccessKey)
	}
	changed, err := b.clients.Heartbeat(sender, producers, consumers)
	if err != nil {
		return invalid(err)
	}
	to := req.Responder
	w.then(func() {
		acknowledge(to, nil)
		b.notifyMembers(changed)
	})
	return nil
}

func (b *Broker) unregisterClient(s *session, req *listener.Request) error {
	var h protocol.UnregisterClientRequest
	if err := protocol.DecodeHeader(&req.Command, &h); err != nil {
		return invalid(err)
	}
	b.notifyMembers(b.clients.Unregister(s.conn, h.ProducerGroup, h.ConsumerGroup))
	acknowledge(req.Responder, nil)
	return nil
}

// notifyMembers tells the consumers of each group to rebalance.
func (b *Broker) notifyMembers(groups []string) {
	if b.ctx.Err() != nil {
		return // members that leave because the broker stops are no reason to move queues
	}
	for _, name := range groups {
		if group := b.group(name); group != nil && !group.NotifyMembers {
			continue
		}
		notice := protocol.NewRequest(protocol.ReqMembersChanged, &protocol.GroupRequest{Group: name}, nil)
		for _, m := range b.clients.Consumers(name) {
			if m.Consumer.Model != protocol.ModelBroadcasting {
				_ = m.Conn.Notify(notice) // one that misses it still rebalances on its own timer
			}
		}
	}
}

func (b *Broker) groupMembers(_ context.Context, h *protocol.GroupRequest) (*remoting.Command, error) {
	ids := b.clients.ConsumerIDs(h.Group)
	if len(ids) == 0 {
		// Clients take an empty list as an order to give up their queues, and an error as no news.
		_, unknown := b.existingGroup(h.Group)
		return nil, refuse(protocol.SystemError, "%v", errors.Join(fmt.Errorf("no consumer of the group %q is connected", h.Group), unknown))
	}
	return bodyResponse(protocol.GroupMembers{ClientIDs: ids}), nil
}

func (b *Broker) lockQueues(_ context.Context, body *protocol.LockQueues) (*remoting.Command, error) {
	if err := protocol.CheckGroup(body.Group); err != nil {
		return nil, invalid(err)
	}
	if err := checkClientID(body.ClientID); err != nil {
		return nil, err
	}
	var granted protocol.LockedQueues
	now, cfg := time.Now(), b.config()
	for _, q := range body.Queues {
		// Made-up queues must not fill the table. One that a resize has removed stays its reader's until it lets go.
		topic := b.topic(q.Topic)
		plausible := topic != nil && q.ID >= 0 && int(q.ID) < max(cfg.MaxQueuesPerTopic, int(queueCount(topic)))
		if plausible && b.locks.Lock(body.Group, body.ClientID, locks.Queue{Topic: q.Topic, ID: q.ID}, now, cfg.LockLifetime) {
			granted.Queues = append(granted.Queues, q)
		}
	}
	return bodyResponse(granted), nil
}

func (b *Broker) unlockQueues(_ context.Context, body *protocol.LockQueues) (*remoting.Command, error) {
	for _, q := range body.Queues {
		b.locks.Unlock(body.Group, body.ClientID, locks.Queue{Topic: q.Topic, ID: q.ID})
	}
	return success(), nil
}
