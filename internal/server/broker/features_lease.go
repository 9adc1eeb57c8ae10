package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// acknowledgement is an ack on its way to an answer.
type acknowledgement struct {
	session *session
	to      listener.Responder
	written bool
}

func (a *acknowledgement) write(entry store.Entry, done func(store.Result)) {
	a.written = true
	a.session.append(entry, done)
}

// finish has a group confirm an ack that changed nothing: its receipt may be from a newer master than this broker knows of.
func (a *acknowledgement) finish(err error) {
	if err == nil && !a.written && a.session.broker.replica != nil {
		a.write(store.Entry{}, func(result store.Result) { acknowledge(a.to, result.Err) })
		return
	}
	acknowledge(a.to, featureError(err))
}

func (f *features) ack(s *session, req *listener.Request) error {
	var h protocol.AckRequest
	if err := protocol.DecodeHeader(&req.Command, &h); err != nil {
		return invalid(err)
	}
	if err := f.checkPoppedTopic(h.Topic); err != nil {
		return err
	}
	a := &acknowledgement{session: s, to: req.Responder}
	f.pops.Ack(&h, a.write, a.finish)
	return nil
}

func (f *features) batchAck(s *session, req *listener.Request) error {
	var body protocol.BatchAck
	if err := protocol.DecodeBody(req.Body, &body); err != nil {
		return invalid(err)
	}
	a := &acknowledgement{session: s, to: req.Responder}
	f.pops.AckAll(body.Acks, a.write, a.finish)
	return nil
}

func (f *features) changeInvisible(s *session, req *listener.Request) error {
	var h protocol.ChangeInvisibleRequest
	if err := protocol.DecodeHeader(&req.Command, &h); err != nil {
		return invalid(err)
	}
	if err := f.checkPoppedTopic(h.Topic); err != nil {
		return err
	}
	to := req.Responder
	f.pops.ChangeInvisible(&h, s.append, func(response *protocol.ChangeInvisibleResponse, err error) {
		if err != nil {
			fail(to, featureError(err))
		} else {
			to.Reply(headerResponse(response))
		}
	})
	return nil
}

// checkPoppedTopic lets any retry topic pass, since one that found no room under maxTopics is popped all the same.
func (f *features) checkPoppedTopic(name string) (err error) {
	if !protocol.IsRetryTopic(name) {
		_, err = f.broker.existingTopic(name)
	}
	return err
}

// RetrySource implements pop.Broker.
func (f *features) RetrySource() protocol.PopSource {
	if f.broker.config().PopRetryTopicV2 {
		return protocol.PopRetryV2
	}
	return protocol.PopRetryV1
}

// EnsureTopic implements pop.Broker. Pop retry topics are exempt from the rules for names.
func (f *features) EnsureTopic(ctx context.Context, name string) error {
	b := f.broker
	if b.topic(name) != nil {
		return nil
	}
	if err := b.checkRoomForTopic(0); err != nil {
		return err
	}
	if _, err := b.store.Commit(ctx, store.Entry{Changes: []store.Change{metadata.CreateTopic(newTopic(name, 1, readWrite))}}); err != nil {
		return err
	}
	b.registrar.Announce(func() {}, name)
	return nil
}

// Unblocked implements pop.Broker.
func (f *features) Unblocked(queue store.QueueID) { f.broker.parked.Wake(queue.Topic, queue.ID) }

// retryTopics lists the pop retry topics that go when a group or a topic is deleted. The other name is empty.
func (f *features) retryTopics(group, topic string) (names []string) {
	b := f.broker
	groups, topics := []string{group}, []string{topic}
	if group == "" {
		groups = slices.Collect(maps.Keys(b.metadata.Groups()))
	} else {
		topics = slices.Collect(maps.Keys(b.allTopics()))
	}
	for _, group := range groups {
		for _, topic := range topics {
			for _, source := range [...]protocol.PopSource{protocol.PopRetryV1, protocol.PopRetryV2} {
				if name := source.Topic(group, topic); b.topic(name) != nil && !f.isShared(name, group) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

func (f *features) isShared(retryTopic, group string) bool {
	return protocol.RetryTopicIsShared(retryTopic, group,
		func(name string) bool { return f.broker.group(name) != nil },
		func(name string) bool { return f.broker.topic(name) != nil })
}
