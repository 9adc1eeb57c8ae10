package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// DeadLetters yields the messages that a group gave up on, as [Admin.FindByTime] does. Topic is the topic that each
// was sent to, and Queue where it lies now. Dead letters stay until the broker's retention removes them, redriven or not.
func (a *Admin) DeadLetters(ctx context.Context, group string, from, to time.Time, options ...Option) iter.Seq2[*rocketmq.Delivery, error] {
	return func(yield func(*rocketmq.Delivery, error) bool) {
		for letter, err := range a.FindByTime(ctx, protocol.DeadLetterTopic(a.ns.Wrap(group)), from, to, options...) {
			if partial := (*PartialError)(nil); errors.Is(err, rocketmq.ErrTopicNotFound) && !errors.As(err, &partial) {
				return // the topic comes with the first dead letter
			}
			if letter != nil {
				letter.Topic = cmp.Or(a.ns.Unwrap(letter.SystemProperty(protocol.PropRetryTopic)), letter.Topic)
			}
			if !yield(letter, err) {
				return
			}
		}
	}
}

// Redrive delivers dead letters, as [Admin.DeadLetters] yielded them, to their group again and to no other.
// It returns how many it sent before the first failure. Ids, keys and properties stay as they were.
//
// A push group, concurrent or ordered, gets one more attempt at each, after the first delay level. A pop group starts
// its attempts afresh. The group need not be running.
func (a *Admin) Redrive(ctx context.Context, group string, letters ...*rocketmq.Delivery) (int, error) {
	r := redrive{Admin: a, group: a.ns.Wrap(group), masters: map[string]Broker{}, prepared: map[placedTopic]bool{}}
	members, err := a.Members(ctx, group)
	if partial := (*PartialError)(nil); err != nil && !errors.As(err, &partial) {
		return 0, err
	}
	defer r.cleanUp(context.WithoutCancel(ctx))
	for i, letter := range letters {
		if err := r.send(ctx, letter, members.Type); err != nil {
			return i, fmt.Errorf("redrive %s: %w", letter.ID, err)
		}
	}
	return len(letters), nil
}

type redrive struct {
	*Admin
	group   string
	masters map[string]Broker
	// prepared has the pop retry topics that are ready for sends, and whether a group had to be made for that.
	prepared map[placedTopic]bool
}

type placedTopic struct {
	broker Broker
	topic  string
}

func (r *redrive) send(ctx context.Context, letter *rocketmq.Delivery, running ConsumerType) error {
	stored, firstTopic := origin.Of(letter), letter.SystemProperty(protocol.PropRetryTopic)
	if stored.Topic != protocol.DeadLetterTopic(r.group) {
		return fmt.Errorf("it is not a dead letter of group %q", r.ns.Unwrap(r.group))
	}
	if firstTopic == "" {
		return errors.New("it does not say which topic it came from")
	}
	b, known := r.masters[letter.Queue.Broker]
	if !known {
		var err error
		if b, err = r.holder(ctx, letter.Queue.Broker, replicaGroups.masters); err != nil {
			return err
		}
		r.masters[b.Name] = b
	}
	mayPop := running == PopConsumer
	if running == "" {
		// Push consumers keep an offset in the retry topic. Without one the kind is unsure, and both get a copy.
		offset, err := r.committed(ctx, b, r.group, protocol.Queue{Topic: protocol.RetryTopic(r.group)})
		if err != nil {
			return err
		}
		mayPop = offset == noOffset
	}
	if mayPop {
		if err := r.sendToPop(ctx, b, letter, r.ns.Wrap(firstTopic)); err != nil || running != "" {
			return err
		}
	}
	// A plain send to the retry topic would reset the count, but 5.x dead-letters it while the group holds a queue lock.
	return r.command(ctx, b.Address, protocol.ReqSendBack, &protocol.SendBackRequest{
		Group: r.group, LogOffset: stored.CommitLogOffset, DelayLevel: 1, OriginTopic: r.ns.Wrap(firstTopic),
		OriginMessageID: letter.ID, MaxReconsumeTimes: math.MaxInt32,
	}, nil)
}

func (r *redrive) sendToPop(ctx context.Context, b Broker, letter *rocketmq.Delivery, firstTopic string) error {
	retryTopic := protocol.PopRetryV1.Topic(r.group, firstTopic)
	if err := r.prepare(ctx, placedTopic{b, retryTopic}); err != nil {
		return err
	}
	stored := origin.Of(letter)
	record := protocol.Record{Flag: stored.Flag, BornTime: letter.BornAt.UnixMilli(), Properties: []byte(stored.Properties)}
	header := record.ResendHeader(retryTopic, firstTopic, letter.ID)
	body := letter.Body
	if compress.CodecOf(stored.SysFlag) != compress.None {
		// Inflated, it might be over the broker's size limit.
		var err error
		if body, err = compress.Deflate(compress.Zlib, body); err != nil {
			return err
		}
		header.SysFlag = protocol.SysFlagCompressed | protocol.SysFlagZlib
	}
	return r.in.SendRaw(ctx, b.Address, &header, body)
}

// prepare makes a pop retry topic ready for sends. Brokers take all of its name after the prefix for a group, and want that to exist.
func (r *redrive) prepare(ctx context.Context, t placedTopic) error {
	if _, done := r.prepared[t]; done {
		return nil
	}
	groups, err := r.groupConfigs(ctx, t.broker)
	if err != nil {
		return err
	}
	_, exists := groups[t.standIn()]
	if !exists {
		if err := r.putGroup(ctx, t.broker, protocol.NewGroupConfig(t.standIn()), GroupConfig{}); err != nil {
			return err
		}
	}
	r.prepared[t] = !exists
	if _, err := r.topicConfig(ctx, t.broker, t.topic); !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return err
	}
	request, err := TopicConfig{WriteQueues: 1, ReadQueues: 1}.request(protocol.TopicConfig{Name: t.topic})
	if err != nil {
		return err
	}
	return r.command(ctx, t.broker.Address, protocol.ReqCreateTopic, request, nil)
}

func (t placedTopic) standIn() string { return strings.TrimPrefix(t.topic, protocol.RetryPrefix) }

func (r *redrive) cleanUp(ctx context.Context) {
	for t, madeGroup := range r.prepared {
		if !madeGroup {
			continue
		}
		if err := r.command(ctx, t.broker.Address, protocol.ReqDeleteGroup, &protocol.DeleteGroupRequest{Group: t.standIn()}, nil); err != nil {
			r.in.Log().WithError(err).WithField("group", t.standIn()).Warn("a group made for a redrive was left behind and can be deleted")
		}
	}
}
