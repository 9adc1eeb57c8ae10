package producer_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const (
	topic    = "orders"
	patience = 30 * time.Second
	// short is an attempt timeout for tests in which a broker never answers.
	short = 500 * time.Millisecond
)

func start(t *testing.T, brokers int, options ...rmqtest.Option) *rmqtest.Cluster {
	t.Parallel()
	return rmqtest.Start(t, append(options, rmqtest.WithBrokers(brokers), rmqtest.WithTopic(topic, 2))...)
}

func newProducer(t *testing.T, client *rocketmq.Client, options ...producer.Option) *producer.DefaultProducer {
	p, err := producer.New(client, append([]producer.Option{producer.WithTimeout(patience)}, options...)...)
	require.NoError(t, err)
	return p
}

func message() *rocketmq.Message { return keyed("") }

func keyed(key string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte("m")}
}

func send(t *testing.T, p *producer.DefaultProducer, m *rocketmq.Message) producer.Result {
	t.Helper()
	result, err := p.Send(t.Context(), m)
	require.NoError(t, err)
	return result
}

// sendAsync returns a channel with room to show a second callback.
func sendAsync(t *testing.T, p *producer.DefaultProducer, m *rocketmq.Message) <-chan error {
	t.Helper()
	outcomes := make(chan error, 2)
	require.NoError(t, p.SendAsync(t.Context(), m, func(_ producer.Result, err error) { outcomes <- err }))
	return outcomes
}

// sendBeside calls Send on a goroutine of its own.
func sendBeside(t *testing.T, p *producer.DefaultProducer, m *rocketmq.Message) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := p.Send(t.Context(), m)
		outcome <- err
	}()
	return outcome
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, 5*time.Millisecond)
}

type eventLog struct {
	mu     sync.Mutex
	events []rocketmq.Event
}

func (l *eventLog) option() rocketmq.Option {
	return rocketmq.WithEventHandler(func(e rocketmq.Event) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.events = append(l.events, e)
	})
}

func (l *eventLog) of(kind rocketmq.EventKind) (events []rocketmq.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.events {
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}
