package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// maxQueues is per broker. It keeps a slip of the finger from making a topic that takes minutes to list.
	maxQueues = 1024
	// sampledQueues is how many queues' newest messages an estimate of disk use rests on.
	sampledQueues = 8
)

func (s *session) showTopics(ctx context.Context, _ url.Values) ([]admin.Topic, error) {
	return s.topics.get(ctx)
}

// showUsage gives nothing unless every broker measures its topics.
func (s *session) showUsage(ctx context.Context, _ url.Values) ([]admin.TopicUsage, error) {
	usage, err := s.usage.get(ctx)
	if errors.Is(err, rocketmq.ErrUnsupported) {
		return nil, nil
	}
	return usage, err
}

func (s *session) showTopic(ctx context.Context, query url.Values) (admin.TopicDetail, error) {
	topic, err := required(query, "topic")
	if err != nil {
		return admin.TopicDetail{}, err
	}
	return s.admin.DescribeTopic(ctx, topic)
}

func (s *session) showDraining(ctx context.Context, query url.Values) ([]admin.DrainingQueue, error) {
	topic, err := required(query, "topic")
	if err != nil {
		return nil, err
	}
	return s.admin.Draining(ctx, topic)
}

// downloadLayout gives nothing unless every broker answers, since a file that lacks a topic could prune it.
func (s *session) downloadLayout(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
	layout, err := s.admin.ExportLayout(ctx)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/yaml")
	w.Header().Set("Content-Disposition", `attachment; filename="cluster.yaml"`)
	_ = s.config.WriteLayout(w, layout) // the visitor may have left
	return nil
}

func required(query url.Values, name string) (string, error) {
	if query.Get(name) == "" {
		return "", badRequestf("the %s is missing", name)
	}
	return query.Get(name), nil
}

type diskUse struct {
	Bytes     int64 `json:"bytes"`
	Estimated bool  `json:"estimated"`
}

func (s *session) showTopicUsage(ctx context.Context, query url.Values) (diskUse, error) {
	usage, err := s.usage.get(ctx)
	if errors.Is(err, rocketmq.ErrUnsupported) {
		return s.estimateUsage(ctx, query)
	}
	if i := slices.IndexFunc(usage, func(u admin.TopicUsage) bool { return u.Topic == query.Get("topic") }); i >= 0 {
		return diskUse{Bytes: usage[i].Bytes}, err
	}
	return diskUse{}, err
}

// estimateUsage takes the newest messages to be of the usual size.
func (s *session) estimateUsage(ctx context.Context, query url.Values) (diskUse, error) {
	topic, err := s.showTopic(ctx, query)
	filled := slices.DeleteFunc(topic.Queues, func(q admin.QueueRange) bool { return q.MaxOffset <= q.MinOffset })
	if len(filled) == 0 {
		return diskUse{}, err
	}
	sizes, sampleErr := inParallel(first(filled, sampledQueues), func(q admin.QueueRange) (int64, error) {
		d, err := s.admin.FindByOffset(ctx, q.Queue, q.MaxOffset-1)
		if err != nil {
			return 0, err
		}
		return storedSize(d), nil
	})
	var sampled int64
	for _, size := range sizes {
		sampled += size
	}
	return diskUse{Bytes: heldBy(filled) * sampled / int64(len(sizes)), Estimated: true}, worstError(err, sampleErr)
}

func heldBy(queues []admin.QueueRange) (messages int64) {
	for _, q := range queues {
		messages += q.MaxOffset - q.MinOffset
	}
	return messages
}

type topicSize struct {
	Topic  string `json:"topic"`
	Queues int    `json:"queues"`
}

func (t topicSize) check() error {
	if err := protocol.CheckTopic(t.Topic); err != nil {
		return badRequest{err}
	}
	if t.Queues < 1 || t.Queues > maxQueues {
		return badRequestf("the console gives a topic 1 to %d queues per broker", maxQueues)
	}
	return nil
}

type newTopic struct {
	topicSize
	// Cluster is needed only where the NameServer knows several.
	Cluster string `json:"cluster"`
}

func (s *session) createTopic(ctx context.Context, t newTopic) (struct{}, error) {
	if err := t.check(); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, partlyMade(s.admin.CreateTopic(ctx, t.Topic, admin.TopicConfig{WriteQueues: t.Queues}, admin.InCluster(t.Cluster)))
}

// partlyMade says that a change went ahead on the brokers that did not fail.
func partlyMade(err error) error {
	if err == nil || isFatal(err) || errors.Is(err, admin.ErrExists) {
		return err
	}
	return fmt.Errorf("this is done on every broker but these, so repeat it when they are back: %w", err)
}

type newSize struct {
	topicSize
	DropRead bool `json:"dropRead"`
}

// resizeTopic returns the queues that stay readable.
func (s *session) resizeTopic(ctx context.Context, t newSize) ([]rocketmq.Queue, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	var options []admin.Option
	if t.DropRead {
		options = append(options, admin.DropReadQueues())
	}
	kept, err := s.admin.ResizeTopic(ctx, t.Topic, t.Queues, options...)
	return kept, partlyMade(err)
}

type testMessage struct {
	Topic      string            `json:"topic"`
	Tag        string            `json:"tag"`
	Keys       []string          `json:"keys"`
	Properties map[string]string `json:"properties"`
	Body       string            `json:"body"`
}

type sent struct {
	ID string `json:"id"`
	place
}

func (s *session) send(ctx context.Context, m testMessage) (sent, error) {
	// A broker may create a topic on its first message, and so bring back one that was deleted meanwhile.
	if routes, err := s.admin.Routes(ctx, m.Topic); len(routes) == 0 {
		return sent{}, err
	}
	p, err := s.producer()
	if err != nil {
		return sent{}, err
	}
	result, err := p.Send(ctx, &rocketmq.Message{Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, Body: []byte(m.Body)})
	return sent{result.ID, place{result.Queue, result.Offset}}, err
}
