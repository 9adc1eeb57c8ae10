package producing

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestRequestAndReply(t *testing.T) {
	s := newScene(t)
	requester, err := producer.New(s.Client(t))
	require.NoError(t, err)
	replies := make(chan *rocketmq.Delivery)
	go func() {
		reply, err := requester.Request(s.ctx, s.message("ping"))
		assert.NoError(t, err)
		replies <- reply
	}()

	long := strings.Repeat("pong", 5000) // so that it is compressed
	require.NoError(t, s.producer.Reply(s.ctx, s.stored(1)[0], &rocketmq.Message{Body: []byte(long), Properties: map[string]string{"status": "ok"}}))
	reply := <-replies
	require.NotNil(t, reply)
	require.Equal(t, long, string(reply.Body))
	require.Equal(t, map[string]string{"status": "ok"}, reply.Properties)
}

func TestAnUnansweredRequestEndsWithItsContext(t *testing.T) {
	s := newScene(t)
	client := s.Client(t)
	requester, err := producer.New(client)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(s.ctx, time.Hour)
	defer cancel()
	outcome := make(chan error)
	go func() {
		_, err := requester.Request(ctx, s.message("ping"))
		outcome <- err
	}()
	request := s.stored(1)[0]
	cancel()
	err = <-outcome
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, rocketmq.ErrOutcomeUnknown)

	require.NoError(t, client.Close(s.ctx))
	require.Error(t, s.producer.Reply(s.ctx, request, s.message("too late")))
	require.ErrorContains(t, s.producer.Reply(s.ctx, &rocketmq.Delivery{}, s.message("m")), "not a request")
}
