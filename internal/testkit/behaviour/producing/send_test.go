package producing

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestEveryFieldArrives(t *testing.T) {
	s := newScene(t)
	build := func() *rocketmq.Message {
		return &rocketmq.Message{
			Topic: s.topic, Tag: "已付", Keys: []string{"o-1", "c-2"}, ShardingKey: "customer 2",
			Properties: map[string]string{"note": `"quoted" \ 😀`}, Body: []byte{0, 1, 2, 0xFF},
		}
	}
	message := build()
	result := s.send(message)
	require.Equal(t, build(), message, "sending changed the message")

	d := s.stored(1)[0]
	require.Equal(t, *message, d.Message)
	require.Equal(t, 1, d.Attempt)
	require.WithinDuration(t, time.Now(), d.BornAt, s.Patience)
	require.Equal(t, "DefaultCluster", d.SystemProperty("CLUSTER"))
	s.requireResults(map[string]producer.Result{string(message.Body): result})
}

func TestPlainSendsTakeTurns(t *testing.T) {
	s := newScene(t)
	queues, err := s.producer.Queues(s.ctx, s.topic)
	require.NoError(t, err)
	counts := make(map[rocketmq.Queue]int)
	for range 3 * len(queues) {
		counts[s.send(s.message("m")).Queue]++
	}
	for _, queue := range queues {
		require.Equal(t, 3, counts[queue])
	}
}

func TestChosenQueues(t *testing.T) {
	last := producer.SelectorFunc(func(_ *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
		return queues[len(queues)-1], nil
	})
	s := newScene(t, producer.WithSelector(last))
	queues, err := s.producer.Queues(s.ctx, s.topic)
	require.NoError(t, err)
	results := map[string]producer.Result{"selected": s.send(s.message("selected")), "named": s.send(s.message("named"), producer.ToQueue(queues[1]))}
	require.Equal(t, queues[len(queues)-1], results["selected"].Queue)
	require.Equal(t, queues[1], results["named"].Queue)
	s.requireResults(results)
}

func TestFirstSendCreatesTheTopic(t *testing.T) {
	s := newScene(t)
	s.topic = testbed.Name(t)
	s.requireResults(map[string]producer.Result{"first": s.send(s.message("first")), "second": s.send(s.message("second"))})
}

func TestEachKeyStaysOnOneQueueInOrder(t *testing.T) {
	const keys, each = 100, 100
	s := newScene(t)
	for n := range each {
		for key := range keys {
			message := s.message(strconv.Itoa(n))
			message.ShardingKey = "key-" + strconv.Itoa(key)
			if n == each/2 {
				s.send(message) // It must queue behind the asynchronous ones.
				continue
			}
			require.NoError(t, s.producer.SendAsync(s.ctx, message, func(_ producer.Result, err error) { assert.NoError(t, err) }))
		}
	}
	require.NoError(t, s.producer.Flush(s.ctx))

	home, next := make(map[string]rocketmq.Queue), make(map[string]int)
	for _, d := range s.stored(keys * each) {
		if next[d.ShardingKey] == 0 {
			home[d.ShardingKey] = d.Queue
		}
		require.Equal(t, home[d.ShardingKey], d.Queue)
		require.Equal(t, strconv.Itoa(next[d.ShardingKey]), string(d.Body), d.ShardingKey)
		next[d.ShardingKey]++
	}
}

func TestAsyncSendsCopyTheMessageAndCloseFlushes(t *testing.T) {
	s := newScene(t, producer.WithAsyncBuffer(8, 1<<20))
	var mu sync.Mutex
	results := make(map[string]producer.Result)
	reused := s.message("")
	for n := range 200 {
		reused.Body = fmt.Appendf(reused.Body[:0], "%03d", n)
		body := string(reused.Body)
		require.NoError(t, s.producer.SendAsync(s.ctx, reused, func(result producer.Result, err error) {
			assert.NoError(t, err)
			mu.Lock()
			defer mu.Unlock()
			assert.NotContains(t, results, body)
			results[body] = result
		}))
	}
	require.NoError(t, s.producer.Close(s.ctx))
	require.Len(t, results, 200)
	s.requireResults(results)
	_, err := s.producer.Send(s.ctx, reused)
	require.ErrorIs(t, err, rocketmq.ErrClosed)
}

func TestOnewayMessagesSurviveAnImmediateClose(t *testing.T) {
	s := newScene(t)
	client := s.Client(t)
	p, err := producer.New(client)
	require.NoError(t, err)
	for range 20 {
		require.NoError(t, p.SendOneway(s.ctx, s.message("m")))
	}
	require.NoError(t, client.Close(s.ctx))
	s.stored(20)
}

func TestBatchesAreSplitAndReportedPerMessage(t *testing.T) {
	s := newScene(t)
	var messages []*rocketmq.Message
	for n := range 50 { // 5 MB, which no broker takes at once
		messages = append(messages, s.message(strconv.Itoa(n)+strings.Repeat(".", 100_000)))
	}
	for n := range 30 {
		keyed := s.message(fmt.Sprintf("keyed %02d", n))
		keyed.ShardingKey, keyed.Tag = strconv.Itoa(n%3), "tag"
		messages = append(messages, keyed)
	}
	results, err := s.producer.SendBatch(s.ctx, messages)
	require.NoError(t, err)

	byBody := make(map[string]producer.Result)
	for i, result := range results {
		byBody[string(messages[i].Body)] = result
		if i >= 53 {
			require.Equal(t, results[i-3].Queue, result.Queue)
			require.Greater(t, result.Offset, results[i-3].Offset)
		}
	}
	s.requireResults(byBody)
	require.Equal(t, results[50].Queue, s.send(messages[50]).Queue, "a key has one queue, in a batch or alone")
}

func TestAutoBatchingGivesEachCallerItsResult(t *testing.T) {
	s := newScene(t, producer.WithAutoBatching())
	var mu sync.Mutex
	var callers sync.WaitGroup
	results := make(map[string]producer.Result)
	for caller := range 64 {
		callers.Go(func() {
			for n := range 10 {
				body := fmt.Sprint(caller, "-", n)
				result, err := s.producer.Send(s.ctx, s.message(body))
				assert.NoError(t, err)
				mu.Lock()
				results[body] = result
				mu.Unlock()
			}
		})
	}
	callers.Wait()
	s.requireResults(results)
}

func TestCompressedBodiesArriveAsSent(t *testing.T) {
	s := newScene(t)
	noise := make([]byte, 8<<10)
	_, _ = rand.Read(noise)
	sent := make(map[string][]byte)
	for _, codec := range []producer.Compression{producer.NoCompression, producer.Zlib, producer.LZ4, producer.Zstd} {
		p := s.newProducer(producer.WithCompression(codec, 4<<10))
		for _, body := range [][]byte{bytes.Repeat([]byte("order;"), 20_000), noise} {
			result, err := p.Send(s.ctx, &rocketmq.Message{Topic: s.topic, Body: body})
			require.NoError(t, err)
			sent[result.ID] = body
		}
	}
	for _, d := range s.stored(len(sent)) {
		require.True(t, bytes.Equal(sent[d.ID], d.Body))
	}
}

func TestABrokersSizeRefusalIsSurelyNotStored(t *testing.T) {
	s := newScene(t, producer.WithMaxBodySize(8<<20), producer.WithCompression(producer.NoCompression, 0))
	outcomes := make(chan error, 2)
	require.NoError(t, s.producer.SendAsync(s.ctx, &rocketmq.Message{Topic: s.topic, Body: make([]byte, 5<<20)}, func(_ producer.Result, err error) { outcomes <- err }))
	require.NoError(t, s.producer.Flush(s.ctx))
	require.Len(t, outcomes, 1)
	err := <-outcomes
	require.ErrorIs(t, err, &rocketmq.ResponseError{Code: 13})
	require.NotErrorIs(t, err, rocketmq.ErrOutcomeUnknown)
}

func TestIdempotentSendsAreTakenByEveryBroker(t *testing.T) {
	s := newScene(t, producer.WithIdempotence())
	message := s.message("twice")
	require.NotEqual(t, s.send(message).ID, s.send(message).ID)
	s.stored(2)
}

func TestNamespaces(t *testing.T) {
	s := newScene(t)
	plain := s.client
	s.CreateTopic(t, "ns%"+s.topic, 4)
	s.client = s.Client(t, rocketmq.WithNamespace("ns"))
	s.producer = s.newProducer()
	result := s.send(s.message("inside"))
	require.Equal(t, s.topic, result.Queue.Topic)
	require.Equal(t, *s.message("inside"), s.stored(1)[0].Message)

	s.client = plain
	s.stored(0)
	s.topic = "ns%" + s.topic
	s.stored(1)
}

func TestHooksAddPropertiesAndSeeTheOutcome(t *testing.T) {
	s := newScene(t)
	type spanKey struct{}
	outcomes := make(chan rocketmq.SendOutcome, 4)
	s.client = s.Client(t, rocketmq.WithHooks(rocketmq.Hooks{
		BeforeSend: func(ctx context.Context, send *rocketmq.SendInfo) context.Context {
			send.SetProperty("traceparent", send.ID)
			return context.WithValue(ctx, spanKey{}, send.ID)
		},
		AfterSend: func(ctx context.Context, send *rocketmq.SendInfo, outcome rocketmq.SendOutcome) {
			assert.Equal(t, send.ID, ctx.Value(spanKey{}))
			outcomes <- outcome
		},
	}))
	s.producer = s.newProducer()
	message := s.message("m")
	message.Properties = map[string]string{"traceparent": "stale"}
	result := s.send(message)
	outcome := <-outcomes
	require.Equal(t, rocketmq.SendOutcome{
		Queue: result.Queue, Offset: result.Offset, OffsetID: result.OffsetID, Attempts: 1, Address: outcome.Address, Elapsed: outcome.Elapsed,
		Region: "DefaultRegion",
	}, outcome)
	require.Contains(t, s.Masters(t), outcome.Address)

	_, err := s.producer.SendBatch(s.ctx, []*rocketmq.Message{message, message})
	require.NoError(t, err)
	require.NoError(t, s.producer.SendAsync(s.ctx, message, func(producer.Result, error) {}))
	require.NoError(t, s.producer.Flush(s.ctx))
	require.Len(t, outcomes, 3)
	require.Equal(t, map[string]string{"traceparent": "stale"}, message.Properties)
	for _, d := range s.stored(4) {
		require.Equal(t, map[string]string{"traceparent": d.ID}, d.Properties)
	}
}
