package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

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
	return &redrive{Admin: a, group: a.ns.Wrap(group), members: members, targets: map[letterSource]redriveTarget{}}, nil
}

type redrive struct {
	*Admin
	group   string
	members Members
	targets map[letterSource]redriveTarget
	// placeholders are the pop retry topics for which a group had to be made.
	placeholders []redriveTarget
}

// letterSource is a letter's broker and the topic that it was first sent to.
type letterSource struct{ broker, topic string }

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

func (r *redrive) trySend(ctx context.Context, letter *rocketmq.Delivery) error {
	stored := origin.Of(letter)
	source := letterSource{letter.Queue.Broker, r.ns.Wrap(firstTopic(letter))}
	if source.topic == "" {
		return errors.New("it does not say which topic it came from")
	}
	target, known := r.targets[source]
	if !known {
		var err error
		if target, err = r.prepareTarget(ctx, source); err != nil {
			return err
		}
		r.targets[source] = target
	}
	// A send-back would keep a wrong first topic, for which no member has a handler.
	if target.topic != protocol.RetryTopic(r.group) || firstTopic(letter) != letter.SystemProperty(protocol.PropRetryTopic) {
		return r.sendCopy(ctx, target, letter, source.topic)
	}
	// A plain send to the retry topic would reset the count, but 5.x dead-letters it while the group holds a queue lock.
	return r.command(ctx, target.broker.Address, protocol.ReqSendBack, &protocol.SendBackRequest{
		Group: r.group, LogOffset: stored.CommitLogOffset, DelayLevel: 1, OriginTopic: source.topic,
		OriginMessageID: letter.ID, MaxReconsumeTimes: math.MaxInt32,
	}, nil)
}

// prepareTarget picks the retry topic that the group will read. This SDK's consumers read all, Java's push consumers the
// group's own, even while they pop, and a proxy's clients only the pop retry topic, unless they pop in order.
func (r *redrive) prepareTarget(ctx context.Context, source letterSource) (redriveTarget, error) {
	if err := r.checkMembers(source.topic); err != nil {
		return redriveTarget{}, err
	}
	b, err := r.holder(ctx, source.broker, replicaGroups.masters)
	if err != nil {
		return redriveTarget{}, err
	}
	names, err := r.catalog(ctx, []Broker{b})
	if err != nil {
		return redriveTarget{}, err
	}
	config := protocol.NewGroupConfig(r.group)
	if names.hasGroup(r.group) {
		config = names.groups[r.group]
	}
	own := redriveTarget{b, protocol.RetryTopic(r.group)}
	pop := redriveTarget{b, protocol.PopRetryV1.Topic(r.group, source.topic)}

	readsOwn, pops := r.members.Type != "", r.members.Type == PopConsumer
	if !readsOwn {
		// The offsets of a stopped group show what it reads.
		if readsOwn, err = r.hasOffset(ctx, b, own.topic); err == nil && !readsOwn {
			pops, err = r.hasOffset(ctx, b, pop.topic, protocol.PopRetryV2.Topic(r.group, source.topic))
		}
		if err != nil {
			return redriveTarget{}, err
		}
	}
	if !pops && !config.Ordered {
		return own, r.prepareOwnRetry(ctx, own, config)
	}
	obstacle, err := r.popObstacle(ctx, pop, source.topic, names, config)
	switch {
	case err != nil:
		return redriveTarget{}, err
	case obstacle == "":
		return pop, r.preparePopRetry(ctx, pop, names)
	case readsOwn:
		return own, r.prepareOwnRetry(ctx, own, config)
	}
	return redriveTarget{}, fmt.Errorf("%s; redrive while a push or pop consumer of the group is connected to the brokers", obstacle)
}

func (r *redrive) checkMembers(wireTopic string) error {
	subscribes := func(wireTopic string) bool {
		return slices.ContainsFunc(r.members.Subscriptions, func(s Subscription) bool { return s.Topic == r.ns.Unwrap(wireTopic) })
	}
	// This SDK's poller reads retries without subscribing to them. rocketmq-client-go declares an older version.
	isPoller := func(c Connection) bool {
		return c.Language == "GO" && c.Version == protocol.VersionName(protocol.Version)
	}
	switch {
	case r.members.Type == "":
	case r.members.Broadcasting:
		return errors.New("the group's members broadcast, and so read no retries; export the letters and send them again")
	case r.members.Type == PullConsumer && !subscribes(protocol.RetryTopic(r.group)) && !slices.ContainsFunc(r.members.Connections, isPoller):
		return errors.New("the group's members are pull consumers that read no retries; export the letters and send them again")
	case !subscribes(wireTopic):
		return fmt.Errorf("the group's members do not subscribe to its topic %q", r.ns.Unwrap(wireTopic))
	}
	return nil
}

func (r *redrive) hasOffset(ctx context.Context, b Broker, wireTopics ...string) (bool, error) {
	for _, topic := range wireTopics {
		if offset, err := r.committed(ctx, b, r.group, protocol.Queue{Topic: topic}); err != nil || offset != noOffset {
			return err == nil, err
		}
	}
	return false, nil
}

// popObstacle says why a letter in the pop retry topic would not reach the group's pops, and them alone, or else is empty.
func (r *redrive) popObstacle(ctx context.Context, t redriveTarget, wireTopic string, names catalog, config protocol.GroupConfig) (string, error) {
	switch {
	case config.Ordered:
		return "the group has consumeMessageOrderly set, and ordered pops read no retries", nil
	case !names.hasTopic(wireTopic):
		return fmt.Sprintf("broker %s no longer has the topic %q", t.broker.Name, r.ns.Unwrap(wireTopic)), nil
	case names.isShared(t.topic, r.group):
		return fmt.Sprintf("another group also reads %s", t.topic), nil
	case protocol.CheckConsumerGroup(t.placeholderGroup()) != nil:
		return fmt.Sprintf("the name %s is too long to send to", t.topic), nil
	}
	// No client can send to %RETRY%group+topic: brokers refuse the plus sign.
	settings, err := r.settings(ctx, t.broker)
	if settings["enableRetryTopicV2"] == "true" && settings["retrieveMessageFromPopRetryTopicV1"] == "false" {
		return fmt.Sprintf("broker %s has retrieveMessageFromPopRetryTopicV1=false, so its pops read no topic that takes sends", t.broker.Name), nil
	}
	return "", err
}

// prepareOwnRetry makes sure that a send-back lands in a queue that can be read.
func (r *redrive) prepareOwnRetry(ctx context.Context, t redriveTarget, group protocol.GroupConfig) error {
	if group.RetryQueues < 1 {
		return fmt.Errorf("the group has retryQueueNums=0 on broker %s, which would not deliver the letter; raise it with mqadmin updateSubGroup", t.broker.Name)
	}
	current, err := r.topicConfig(ctx, t.broker, t.topic)
	switch {
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		return nil // the send-back creates it
	case err != nil:
		return err
	case current.Perm&protocol.PermRead == 0:
		return fmt.Errorf("%s denies reads on broker %s", t.topic, t.broker.Name)
	case current.ReadQueues >= group.RetryQueues:
		return nil
	}
	// Apache's brokers pick among retryQueueNums queues, however many the topic has.
	_, err = r.updateTopicOn(ctx, t.broker, t.topic, func(c *TopicConfig) error {
		c.ReadQueues = max(int(group.RetryQueues), c.WriteQueues)
		c.WriteQueues = c.ReadQueues
		return nil
	})
	return err
}

// preparePopRetry makes a pop retry topic ready for sends. Brokers take all of its name after the prefix for a group, and want that to exist.
func (r *redrive) preparePopRetry(ctx context.Context, t redriveTarget, names catalog) error {
	if err := r.putGroup(ctx, t.broker, protocol.NewGroupConfig(t.placeholderGroup()), GroupConfig{}); err != nil {
		return err
	}
	r.placeholders = append(r.placeholders, t)
	if names.hasTopic(t.topic) {
		return nil
	}
	request, err := TopicConfig{WriteQueues: 1, ReadQueues: 1}.request(protocol.TopicConfig{Name: t.topic})
	if err != nil {
		return err
	}
	return r.command(ctx, t.broker.Address, protocol.ReqCreateTopic, request, nil)
}

func (t redriveTarget) placeholderGroup() string {
	return strings.TrimPrefix(t.topic, protocol.RetryPrefix)
}

func (r *redrive) deletePlaceholders(ctx context.Context) {
	for _, t := range r.placeholders {
		// Unless the offsets go too, 5.5 looks the group up after deleting it, which creates it again.
		header := &protocol.DeleteGroupRequest{Group: t.placeholderGroup(), DeleteOffsets: true}
		if err := r.command(ctx, t.broker.Address, protocol.ReqDeleteGroup, header, nil); err != nil {
			r.in.Log().WithError(err).WithField("group", t.placeholderGroup()).Warn("a group made for a redrive was left behind and can be deleted")
		}
	}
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
