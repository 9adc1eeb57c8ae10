package broker

import (
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// acknowledgement is an ack on its way to an answer.
type acknowledgement struct {
	session             *session
	to                  listener.Responder
	replicated, written bool
}

func (a *acknowledgement) write(entry store.Entry, done func(store.Result)) {
	a.written = true
	a.session.append(entry, done)
}

// finish answers the ack. On a replica, one that changed nothing first writes an empty entry, which fails if this broker
// is no longer the master: the receipt may have come from its successor.
func (a *acknowledgement) finish(err error) {
	if err == nil && !a.written && a.replicated {
		a.write(store.Entry{}, func(result store.Result) { acknowledge(a.to, result.Err) })
		return
	}
	acknowledge(a.to, err)
}

func (ps *popService) ack(s *session, req *listener.Request, h *protocol.AckRequest) error {
	if err := ps.checkPoppedTopic(h.Topic); err != nil {
		return err
	}
	a := &acknowledgement{session: s, to: req.Responder, replicated: ps.replicated}
	ps.pops.Ack(h, a.write, a.finish)
	return nil
}

func (ps *popService) batchAck(s *session, req *listener.Request) error {
	var body protocol.BatchAck
	if err := protocol.DecodeBody(req.Body, &body); err != nil {
		return invalid(err)
	}
	a := &acknowledgement{session: s, to: req.Responder, replicated: ps.replicated}
	ps.pops.AckAll(body.Acks, a.write, a.finish)
	return nil
}

func (ps *popService) changeInvisible(s *session, req *listener.Request, h *protocol.ChangeInvisibleRequest) error {
	if err := ps.checkPoppedTopic(h.Topic); err != nil {
		return err
	}
	to := req.Responder
	ps.pops.ChangeInvisible(h, s.append, func(response *protocol.ChangeInvisibleResponse, err error) {
		if err != nil {
			fail(to, err)
		} else {
			to.Reply(headerResponse(response))
		}
	})
	return nil
}

// checkPoppedTopic lets any retry topic pass, since one that found no room under maxTopics is popped all the same.
func (ps *popService) checkPoppedTopic(name string) (err error) {
	if !protocol.IsRetryTopic(name) {
		_, err = ps.catalog.existingTopic(name)
	}
	return err
}
