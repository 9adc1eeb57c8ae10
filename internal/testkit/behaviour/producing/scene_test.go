package producing

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// scene is a new topic of four queues, with a producer.
type scene struct {
	*testbed.Bed
	t        *testing.T
	ctx      context.Context
	topic    string
	client   *rocketmq.Client
	producer *producer.DefaultProducer
}

func newScene(t *testing.T, options ...producer.Option) *scene {
	t.Parallel()
	bed := testbed.Get(t)
	s := &scene{Bed: bed, t: t, topic: bed.Topic(t, 4), ctx: bed.Context(t), client: bed.Client(t)}
	s.producer = s.newProducer(options...)
	return s
}

func (s *scene) newProducer(options ...producer.Option) *producer.DefaultProducer {
	p, err := producer.New(s.client, append([]producer.Option{producer.WithTimeout(s.Patience), producer.WithAttemptTimeout(s.Patience)}, options...)...)
	require.NoError(s.t, err)
	return p
}

func (s *scene) message(body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: s.topic, Body: []byte(body)}
}

func (s *scene) send(message *rocketmq.Message, options ...producer.SendOption) producer.Result {
	s.t.Helper()
	result, err := s.producer.Send(s.ctx, message, options...)
	require.NoError(s.t, err)
	return result
}

// stored waits until the topic has count messages, fails if it has more, and returns them in order within each queue.
func (s *scene) stored(count int) []*rocketmq.Delivery {
	s.t.Helper()
	reader, err := consumer.NewPull(s.client, "reader-"+s.topic)
	require.NoError(s.t, err)
	var all []*rocketmq.Delivery
	next := make(map[rocketmq.Queue]int64)
	s.Await(func() bool {
		queues, _ := reader.Queues(s.ctx, s.topic) // A new topic's route can lag.
		for _, queue := range queues {
			for {
				got, err := reader.Pull(s.ctx, queue, rocketmq.All(), next[queue], 32)
				require.NoError(s.t, err)
				if len(got.Messages) == 0 {
					break
				}
				all, next[queue] = append(all, got.Messages...), got.NextOffset
			}
		}
		return len(all) >= count
	})
	require.Equal(s.t, count, len(all), "messages in the topic")
	return all
}

// requireResults checks that each result says exactly where its message is.
func (s *scene) requireResults(byBody map[string]producer.Result) {
	s.t.Helper()
	for _, d := range s.stored(len(byBody)) {
		require.Equal(s.t, producer.Result{ID: d.ID, OffsetID: d.OffsetID(), Queue: d.Queue, Offset: d.Offset}, byBody[string(d.Body)])
	}
}

func bodies(deliveries []*rocketmq.Delivery) (texts []string) {
	for _, d := range deliveries {
		texts = append(texts, string(d.Body))
	}
	return texts
}
