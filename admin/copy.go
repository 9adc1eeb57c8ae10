package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	// A copy sends so many messages, or bytes of bodies, at a time.
	copyWindow      = 1024
	copyWindowBytes = 4 << 20
	// copyInterval is how long a window may fill under a rate limit.
	copyInterval = 100 * time.Millisecond
	// maxCopiedBody is near the most that a frame holds, and leaves it to the target's brokers to refuse a large message.
	maxCopiedBody = 15 << 20
)

// Copy says what [Admin.CopyMessages] copies, and where to.
type Copy struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// Topic is read from one time up to another, as in [Admin.FindByTime].
	Topic    string
	From, To time.Time
	// Target is a client of the cluster to copy to, which may be the Admin's own. TargetTopic is Topic if empty.
	Target      *rocketmq.Client
	TargetTopic string
}

// Copied says how far a copy has come.
type Copied struct {
	// Messages counts those that are surely stored in the target.
	Messages int `json:"messages"`
	// ResumeFrom is, after a failure, the From with which another call skips nothing. That repeats at most 1,024
	// messages, and those that were stored in the same millisecond as the first of them.
	ResumeFrom time.Time `json:"resumeFrom,omitzero"`
}

// CopyMessages sends a topic's messages to another topic or cluster, oldest first, with their tags, keys, sharding keys,
// priorities and properties. They get new ids and times. It stops at those that were there when it began, and at the
// first failure of a broker on either side. It takes [WithRateLimit] and [WithProgress].
//
// A sharding key goes to the queue that a producer would choose, and keeps its order. The other messages of one queue go
// to one queue, in order. A target topic that does not exist is created like the source.
func (a *Admin) CopyMessages(ctx context.Context, c Copy, options ...Option) (Copied, error) {
	c.TargetTopic = cmp.Or(c.TargetTopic, c.Topic)
	copied := Copied{ResumeFrom: c.From}
	pace, err := newPace(options)
	if err != nil {
		return copied, err
	}
	w, err := a.newCopier(ctx, c, options)
	if err != nil {
		return copied, err
	}
	defer w.sender.Close(ctx) // Nothing is in flight by then.
	flush := func() error {
		// An interruption waits for the window, so that its outcome is known.
		sent, err := w.send(context.WithoutCancel(ctx))
		copied.Messages += sent
		pace.report(copied.Messages)
		return err
	}
	for d, err := range a.FindByTime(ctx, c.Topic, c.From, c.To, options...) {
		if err == nil {
			err = pace.wait(ctx)
		}
		if err != nil {
			return copied, err
		}
		if w.count == 0 {
			copied.ResumeFrom, w.began = d.StoredAt, time.Now()
		}
		if w.add(d); w.count < copyWindow && w.bytes < copyWindowBytes && time.Since(w.began)+pace.interval < copyInterval {
			continue
		}
		if err := flush(); err != nil {
			return copied, err
		}
	}
	if err := flush(); err != nil {
		return copied, err
	}
	return Copied{Messages: copied.Messages}, nil
}

// copier gathers a window of messages by their target queue.
type copier struct {
	sender  *producer.DefaultProducer
	topic   string
	sources []rocketmq.Queue // sorted
	targets []rocketmq.Queue

	runs         map[rocketmq.Queue][]*rocketmq.Message
	count, bytes int
	began        time.Time
}

func (a *Admin) newCopier(ctx context.Context, c Copy, options []Option) (*copier, error) {
	if c.Target == nil {
		return nil, errors.New("rocketmq: a copy needs a Target; for the same cluster, pass the client that the Admin has")
	}
	target := New(c.Target)
	if target.in == a.in && c.TargetTopic == c.Topic {
		return nil, errors.New("rocketmq: a topic cannot be copied to itself")
	}
	source, err := a.DescribeTopic(ctx, c.Topic, options...)
	if err != nil {
		return nil, err
	}
	if err := target.createLike(ctx, c.TargetTopic, source.Topic); err != nil {
		return nil, fmt.Errorf("the target %s: %w", c.TargetTopic, err)
	}
	w := &copier{topic: c.TargetTopic, runs: map[rocketmq.Queue][]*rocketmq.Message{}}
	for _, q := range source.Queues {
		w.sources = append(w.sources, q.Queue)
	}
	slices.SortFunc(w.sources, rocketmq.Queue.Compare)
	if w.sender, err = producer.New(c.Target, producer.WithMaxBodySize(maxCopiedBody), producer.WithIdempotence()); err != nil {
		return nil, err
	}
	if w.targets, err = w.sender.Queues(ctx, c.TargetTopic); err == nil && len(w.targets) == 0 {
		err = fmt.Errorf("%w: it has no write queue", rocketmq.ErrQueueUnavailable)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the target %s: %w", c.TargetTopic, err), w.sender.Close(ctx))
	}
	return w, nil
}

// createLike does nothing if the topic exists. It fails while one of the topic's brokers is missing, since keys would go astray.
func (a *Admin) createLike(ctx context.Context, topic string, like Topic) error {
	if _, err := a.Routes(ctx, topic); !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return err
	}
	var config TopicConfig
	for _, c := range like.Brokers {
		config.WriteQueues, config.Ordered = max(config.WriteQueues, c.WriteQueues), config.Ordered || c.isPinned()
		config.Attributes = withChanges(config.Attributes, map[string]string{"message.type": c.Attributes["message.type"]})
	}
	err := a.EnsureTopic(ctx, topic, config)
	if errors.Is(err, rocketmq.ErrUnsupported) { // 4.9 has no message types.
		config.Attributes = nil
		err = a.EnsureTopic(ctx, topic, config)
	}
	return err
}

func (w *copier) add(d *rocketmq.Delivery) {
	m := d.Message
	m.Topic = w.topic
	var to rocketmq.Queue // A priority picks the queue itself.
	switch {
	case m.ShardingKey != "":
		i := int(protocol.JavaHash(m.ShardingKey)) % len(w.targets)
		to = w.targets[max(i, -i)]
	case m.Priority == 0:
		i, _ := slices.BinarySearchFunc(w.sources, d.Queue, rocketmq.Queue.Compare)
		to = w.targets[i%len(w.targets)]
	}
	w.runs[to] = append(w.runs[to], &m)
	w.count, w.bytes = w.count+1, w.bytes+len(m.Body)
}

// send empties the window, and returns how many of its messages are surely stored.
func (w *copier) send(ctx context.Context) (sent int, _ error) {
	counts, errs := syncx.Map(maxParallel, slices.Collect(maps.Keys(w.runs)), func(q rocketmq.Queue) (int, error) { return w.sendRun(ctx, q, w.runs[q]) })
	for _, n := range counts {
		sent += n
	}
	clear(w.runs)
	w.count, w.bytes = 0, 0
	return sent, cmp.Or(errs...)
}

func (w *copier) sendRun(ctx context.Context, q rocketmq.Queue, run []*rocketmq.Message) (int, error) {
	if q == (rocketmq.Queue{}) {
		for i, m := range run {
			if _, err := w.sender.Send(ctx, m); err != nil {
				return i, err
			}
		}
		return len(run), nil
	}
	_, err := w.sender.SendBatch(ctx, run, producer.ToQueue(q))
	if failed := (*producer.BatchError)(nil); errors.As(err, &failed) {
		return len(run) - len(failed.Unwrap()), err
	} else if err != nil {
		return 0, err
	}
	return len(run), nil
}
