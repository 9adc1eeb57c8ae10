package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxRemembered bounds the messages that one redrive knows it has sent.
const maxRemembered = 100_000

// RedriveLetters delivers the dead letters that a filter selects to their group again, and to no other, and marks them as
// redriven. The zero filter selects the open ones, so a second call sends nothing. Ids, keys and properties stay as they were.
// It returns how many letters it dealt with. A message that died twice is sent once, and both of its letters are marked.
//
// It goes oldest first, stops at the first letter that it cannot send, and passes over brokers that do not answer, which
// the error names. The next call goes on from there. After a crash that repeats at most 64 letters, and skips none.
// It takes [WithRateLimit] and [WithProgress].
//
// Each letter goes to one of the group's retry topics and gets at least one more attempt. The group need not be running.
// It fails, with the cause, where the group would not read that topic: its members broadcast, pull by hand or have
// left the letter's topic, or the broker gives it no retry queue.
func (a *Admin) RedriveLetters(ctx context.Context, group string, filter LetterFilter, options ...Option) (int, error) {
	r, err := a.newRedrive(ctx, group)
	if err != nil {
		return 0, err
	}
	defer r.deletePlaceholders(context.WithoutCancel(ctx))
	sent := make(map[[sha256.Size]byte]bool)
	return a.workThrough(ctx, group, filter, LetterRedriven, options, func(letter *Letter) error {
		if letter.Damage != nil {
			return fmt.Errorf("redrive %s: %w; discard it to go on", letter.ID, letter.Damage)
		}
		// An id alone is not enough: Java keeps it when a message is changed and sent again.
		message := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%s", letter.Topic, letter.ID, letter.Tag, letter.Body))
		if sent[message] {
			return nil
		}
		if len(sent) == maxRemembered {
			clear(sent)
		}
		sent[message] = true
		return r.send(ctx, letter.Delivery)
	})
}

// Redrive is [Admin.RedriveLetters] for letters in hand, as [Admin.DeadLetters] yields them. It sends each whatever its
// state, and returns how many it sent before the first failure.
func (a *Admin) Redrive(ctx context.Context, group string, letters ...*rocketmq.Delivery) (_ int, err error) {
	r, err := a.newRedrive(ctx, group)
	if err != nil {
		return 0, err
	}
	defer r.deletePlaceholders(context.WithoutCancel(ctx))
	m := a.newMarker(r.group, LetterRedriven)
	defer func() { err = errors.Join(err, m.flush(ctx)) }()
	for _, letter := range letters {
		if origin.Of(letter).Topic != protocol.DeadLetterTopic(r.group) {
			return m.done, fmt.Errorf("redrive %s: it is not a dead letter of group %q", letter.ID, group)
		}
		if err := m.do(ctx, letter, func() error { return r.send(ctx, letter) }); err != nil {
			return m.done, err
		}
	}
	return m.done, nil
}

func (a *Admin) newRedrive(ctx context.Context, group string) (*redrive, error) {
	members, err := a.Members(ctx, group)
	if partial := (*PartialError)(nil); err != nil && !errors.As(err, &partial) {
		return nil, err
	}
	return &redrive{Admin: a, group: a.ns.Wrap(group), members: members, targets: map[letterSource][]redriveTarget{}}, nil
}

type redrive struct {
	*Admin
	group   string
	members Members
	targets map[letterSource][]redriveTarget
	// placeholders are the pop retry topics for which a group had to be made.
	placeholders []redriveTarget
}

// letterSource is a letter's broker and the topic that it was first sent to.
type letterSource struct {
	broker, topic string
	ours          bool // this SDK or its gateway made the letter
}

// redriveTarget is a retry topic on a master.
type redriveTarget struct {
	broker Broker
	topic  string
}

func (r *redrive) send(ctx context.Context, letter *rocketmq.Delivery) error {
	if err := r.trySend(ctx, letter); err != nil {
		return fmt.Errorf("redrive %s: %w", letter.ID, err)
	}
	return nil
}

func (r *redrive) trySend(ctx context.Context, letter *rocketmq.Delivery) (err error) {
	source := letterSource{letter.Queue.Broker, r.ns.Wrap(firstTopic(letter)), letter.SystemProperty(protocol.PropFailureAttempts) != ""}
	if source.topic == "" {
		return errors.New("it does not say which topic it came from")
	}
	targets, known := r.targets[source]
	if !known {
		if targets, err = r.prepareTargets(ctx, source); err != nil {
			return err
		}
		r.targets[source] = targets
	}
	for _, target := range targets {
		err = errors.Join(err, r.sendTo(ctx, target, letter, source.topic))
	}
	return err
}

func (r *redrive) sendTo(ctx context.Context, target redriveTarget, letter *rocketmq.Delivery, wireTopic string) error {
	// A send-back would keep a wrong first topic, for which no member has a handler.
	if target.topic != protocol.RetryTopic(r.group) || firstTopic(letter) != letter.SystemProperty(protocol.PropRetryTopic) {
		return r.sendCopy(ctx, target, letter, wireTopic)
	}
	// A plain send to the retry topic would reset the count, but 5.x dead-letters it while the group holds a queue lock.
	return r.command(ctx, target.broker.Address, protocol.ReqSendBack, &protocol.SendBackRequest{
		Group: r.group, LogOffset: origin.Of(letter).CommitLogOffset, DelayLevel: 1, OriginTopic: wireTopic,
		OriginMessageID: letter.ID, MaxReconsumeTimes: math.MaxInt32,
	}, nil)
}

func (r *redrive) sendCopy(ctx context.Context, t redriveTarget, letter *rocketmq.Delivery, wireTopic string) error {
	stored := origin.Of(letter)
	properties := protocol.AppendPropertiesExcept(nil, []byte(stored.Properties), protocol.PropOriginGroup)
	record := protocol.Record{
		Flag: stored.Flag, BornTime: letter.BornAt.UnixMilli(), Properties: protocol.AppendProperty(properties, protocol.PropOriginGroup, r.group),
	}
	header := record.ResendHeader(t.topic, wireTopic, letter.ID)
	body := letter.Body
	if compress.CodecOf(stored.SysFlag) != compress.None {
		// Inflated, it might be over the broker's size limit.
		var err error
		if body, err = compress.Deflate(compress.Zlib, body); err != nil {
			return err
		}
		header.SysFlag = protocol.SysFlagCompressed | protocol.SysFlagZlib
	}
	return r.in.SendRaw(ctx, t.broker.Address, &header, body)
}
