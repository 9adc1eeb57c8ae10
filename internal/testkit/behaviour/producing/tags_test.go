package producing

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestATagIsRefusedOrItsOwnFilterMatchesIt(t *testing.T) {
	s := newScene(t)
	for _, tag := range []string{"paid ", " paid", " ", "paid\n", "\x1bpaid", "paid\u00a0", "\u3000paid", "a||b", "||", "a|"} {
		_, err := s.producer.Send(s.ctx, &rocketmq.Message{Topic: s.topic, Tag: tag, Body: []byte("m")})
		require.ErrorIs(t, err, rocketmq.ErrInvalidMessage, "%q", tag)
		require.ErrorContains(t, err, "subscriptions")
	}
	queues, err := s.producer.Queues(s.ctx, s.topic)
	require.NoError(t, err)
	tags := []string{"a b", "a|b", "|a", "a*", "😀", "a\x00b", "f5a5a608"} // The last one's hash is 0.
	for _, tag := range tags {
		s.send(&rocketmq.Message{Topic: s.topic, Tag: tag, Body: []byte(tag)}, producer.ToQueue(queues[0]))
	}
	s.stored(len(tags))
	reader, err := consumer.NewPull(s.client, "reader-"+s.topic)
	require.NoError(t, err)
	for _, tag := range tags {
		got, err := reader.Pull(s.ctx, queues[0], rocketmq.Tags("before", tag, "after"), 0, 32)
		require.NoError(t, err)
		require.Equal(t, []string{tag}, bodies(got.Messages))
	}
}

// sendAsOtherClients stores a tag that this producer refuses in a new message.
func (s *scene) sendAsOtherClients(tag string) {
	message := &rocketmq.Message{Topic: s.topic, Tag: tag, Body: []byte("m")}
	protocol.KeepTag(message, tag)
	s.send(message)
}

func TestRetriesAndRedrivesKeepAnyStoredTag(t *testing.T) {
	const tag = " a||b "
	s := newScene(t)
	group, a := s.Group(t), admin.New(s.client)
	tags := make(chan string, 100)
	push, err := consumer.NewPush(s.client, group, consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(1))
	require.NoError(t, err)
	require.NoError(t, push.Subscribe(s.topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		tags <- d.Tag
		return errors.New("not now")
	}))
	stopped := make(chan error)
	go func() { stopped <- push.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	s.sendAsOtherClients(tag)

	var letter *rocketmq.Delivery
	s.Eventually(t, "a dead letter", func() bool {
		for d, err := range a.DeadLetters(s.ctx, group, time.Time{}, time.Time{}) {
			if err == nil {
				letter = d
			}
		}
		return letter != nil
	})
	_, err = a.Redrive(s.ctx, group, letter)
	require.NoError(t, err)
	s.Eventually(t, "the redriven message", func() bool { return len(tags) >= 3 })
	require.Equal(t, []string{tag, tag, tag}, []string{<-tags, <-tags, <-tags})
}

func TestAForwardedMessageKeepsAnyStoredTag(t *testing.T) {
	s := newScene(t)
	s.sendAsOtherClients("paid ")
	forwarded := s.stored(1)[0].Message
	s.send(&forwarded)
	for _, d := range s.stored(2) {
		require.Equal(t, "paid ", d.Tag)
	}
	forwarded.Tag = "shipped "
	_, err := s.producer.Send(s.ctx, &forwarded)
	require.ErrorIs(t, err, rocketmq.ErrInvalidMessage)
}
