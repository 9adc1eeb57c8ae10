package producer_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// unhurried keeps the time that a test holds a request from limiting the next batch.
var unhurried = []producer.Option{producer.WithTimeout(time.Hour), producer.WithAttemptTimeout(time.Hour)}

// numbered returns messages of one key, whose bodies count from 0.
func numbered(count int) (messages []*rocketmq.Message) {
	for i := range count {
		messages = append(messages, &rocketmq.Message{Topic: topic, ShardingKey: "k", Body: []byte(strconv.Itoa(i))})
	}
	return messages
}

// sendQueued holds the first message until the others are queued behind it, and returns all outcomes.
func sendQueued(t *testing.T, cluster *rmqtest.Cluster, p *producer.DefaultProducer, messages []*rocketmq.Message) (errs []error) {
	held := cluster.On(rmqtest.Send).Times(1).Hang()
	var outcomes []<-chan error
	for _, m := range messages {
		outcomes = append(outcomes, sendAsync(t, p, m))
	}
	held.Wait(1)
	held.Clear()
	for _, outcome := range outcomes {
		errs = append(errs, <-outcome)
	}
	return errs
}

func requireStored(t *testing.T, cluster *rmqtest.Cluster, want []*rocketmq.Message) {
	t.Helper()
	stored := cluster.Messages(topic)
	require.Len(t, stored, len(want))
	for i, d := range stored {
		require.Equal(t, string(want[i].Body), string(d.Body))
	}
}

func TestWhatIsQueuedBehindAKeySharesARequest(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*rocketmq.Message)
		requests int
	}{
		"plain":      {func(*rocketmq.Message) {}, 2},
		"compressed": {func(m *rocketmq.Message) { m.Body = make([]byte, 4<<10) }, 4},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 1)
			requests, messages := cluster.On(rmqtest.Send).Count(), numbered(100)
			c.change(messages[50])
			require.NoError(t, errors.Join(sendQueued(t, cluster, newProducer(t, cluster.Client(), unhurried...), messages)...))
			require.Equal(t, c.requests, requests.Hits())
			requireStored(t, cluster, messages)
		})
	}
}

func TestADelayedMessageOfAKeyGoesAlone(t *testing.T) {
	cluster := start(t, 1)
	messages := numbered(5)
	messages[2].Delay = time.Hour
	require.NoError(t, errors.Join(sendQueued(t, cluster, newProducer(t, cluster.Client(), unhurried...), messages)...))
	requireStored(t, cluster, append(messages[:2], messages[3:]...))
}

func TestAKeysBatchFollowsTheSelectorWhichIsAskedOnce(t *testing.T) {
	cluster := start(t, 1)
	var asked atomic.Int64
	p := newProducer(t, cluster.Client(), append(unhurried, producer.WithSelector(producer.SelectorFunc(
		func(m *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
			asked.Inc()
			if i, _ := strconv.Atoi(string(m.Body)); i < 8 {
				return queues[i/4], nil
			}
			return rocketmq.Queue{}, errors.New("no idea")
		})))...)
	requests := cluster.On(rmqtest.Send).Count()
	errs := sendQueued(t, cluster, p, numbered(10))
	require.NoError(t, errors.Join(errs[:8]...))
	require.ErrorContains(t, errs[8], "no idea")
	require.NotErrorIs(t, errs[8], rocketmq.ErrEarlierSendFailed)
	require.ErrorIs(t, errs[9], rocketmq.ErrEarlierSendFailed)
	require.EqualValues(t, 9, asked.Load())
	require.Equal(t, 3, requests.Hits())
	for _, d := range cluster.WaitForMessages(topic, 8) {
		require.Equal(t, strconv.Itoa(d.Queue.ID*4+int(d.Offset)), string(d.Body))
	}
}

func TestAKeysBatchKeepsToChosenQueues(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), unhurried...)
	queues, err := p.Queues(t.Context(), topic)
	require.NoError(t, err)
	requests, held := cluster.On(rmqtest.Send).Count(), cluster.On(rmqtest.Send).Times(1).Hang()
	for i, m := range numbered(8) {
		require.NoError(t, p.SendAsync(t.Context(), m, func(producer.Result, error) {}, producer.ToQueue(queues[i/4])))
	}
	held.Clear()
	for _, d := range cluster.WaitForMessages(topic, 8) {
		require.Equal(t, strconv.Itoa(d.Queue.ID*4+int(d.Offset)), string(d.Body))
	}
	require.LessOrEqual(t, requests.Hits(), 3)
}

func TestAFailedBatchSaysWhichOfItsKeysMessagesMayBeStored(t *testing.T) {
	for name, code := range map[string]int32{"refused": protocol.SystemBusy, "unknown": protocol.SystemError} {
		t.Run(name, func(t *testing.T) {
			cluster := start(t, 1)
			cluster.On(rmqtest.Request(protocol.ReqSendBatch)).Refuse(code)
			messages := numbered(5)
			messages[4].Body = make([]byte, 4<<10) // It is behind the batch.
			errs := sendQueued(t, cluster, newProducer(t, cluster.Client(), append(unhurried, producer.WithRetries(0))...), messages)
			require.NoError(t, errs[0])
			require.ErrorIs(t, errs[1], &rocketmq.ResponseError{Code: code})
			for i := 2; i < len(errs); i++ {
				unknown := name == "unknown" && i < 4
				require.Equal(t, unknown, errors.Is(errs[i], rocketmq.ErrOutcomeUnknown), i)
				require.Equal(t, !unknown, errors.Is(errs[i], rocketmq.ErrEarlierSendFailed), i)
			}
			requireStored(t, cluster, messages[:1])
		})
	}
}

func TestAKeysMessagesPassABrokerThatTakesNoBatches(t *testing.T) {
	for _, code := range []int32{protocol.MessageIllegal, protocol.NotSupported} {
		t.Run(strconv.Itoa(int(code)), func(t *testing.T) {
			cluster := start(t, 1)
			refusals := cluster.On(rmqtest.Request(protocol.ReqSendBatch)).Refuse(code)
			messages := numbered(64)
			require.NoError(t, errors.Join(sendQueued(t, cluster, newProducer(t, cluster.Client(), unhurried...), messages)...))
			requireStored(t, cluster, messages)
			require.LessOrEqual(t, refusals.Hits(), 6)
		})
	}
}

func TestOnlyTheMessageThatWouldFailAloneStopsItsKey(t *testing.T) {
	cluster := start(t, 1, rmqtest.WithSetting("maxMessageSize", "65536"))
	messages := numbered(20)
	messages[12].Body = make([]byte, 70<<10)
	errs := sendQueued(t, cluster, newProducer(t, cluster.Client(), append(unhurried, producer.WithCompression(producer.NoCompression, 0))...), messages)
	require.NoError(t, errors.Join(errs[:12]...))
	require.ErrorIs(t, errs[12], &rocketmq.ResponseError{Code: protocol.MessageIllegal})
	for _, err := range errs[13:] {
		require.ErrorIs(t, err, rocketmq.ErrEarlierSendFailed)
	}
	requireStored(t, cluster, messages[:12])
}

func TestAKeysBatchFollowsAShrunkTopic(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), unhurried...)
	held := cluster.On(rmqtest.Request(protocol.ReqSendBatch)).Times(1).Hang()
	go func() {
		held.Wait(1)
		cluster.CreateTopic(topic, 1)
		held.Clear()
	}()
	require.Equal(t, 1, send(t, p, keyed("k")).Queue.ID)
	require.NoError(t, errors.Join(sendQueued(t, cluster, p, numbered(10))...))
}

// Apache's proxy takes a message's type from the request's header, and refuses the wrong one for a topic.
func TestAKeysBatchNamesItsKeyInTheHeader(t *testing.T) {
	t.Parallel()
	queued := make(chan struct{})
	broker := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		var header protocol.SendRequest
		if header.Decode(&request.Fields) != nil {
			return protocol.NewResponse(protocol.Success, nil, nil)
		}
		<-queued
		if !strings.Contains(string(header.Properties), protocol.PropShardingKey+"\x01k") {
			return protocol.Refusal(protocol.MessageIllegal, "TopicMessageType validate failed")
		}
		response := protocol.NewResponse(protocol.Success, nil, nil)
		(&protocol.SendResponse{OffsetIDs: []byte("id")}).Encode(&response.Fields)
		return response
	})
	p := scriptedProducer(t, broker)
	var outcomes []<-chan error
	for _, m := range numbered(3) {
		outcomes = append(outcomes, sendAsync(t, p, m))
	}
	close(queued)
	require.NoError(t, errors.Join(<-outcomes[0], <-outcomes[1], <-outcomes[2]))
	require.Equal(t, 1, broker.Count(protocol.ReqSendV2))
	require.Equal(t, 1, broker.Count(protocol.ReqSendBatch))
	require.NoError(t, p.Close(context.Background()))
}

func withoutKeys(count int) []*rocketmq.Message {
	messages := numbered(count)
	for _, m := range messages {
		m.ShardingKey = ""
	}
	return messages
}

func TestABurstWithoutKeysLeavesAtOnceAndSpreadsOverTheQueues(t *testing.T) {
	const alone, batches = 64, 8
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), unhurried...)
	queues, err := p.Queues(t.Context(), topic)
	require.NoError(t, err)
	requests, held := cluster.On(rmqtest.Send).Count(), cluster.On(rmqtest.Send).Hang()
	messages := withoutKeys(alone + batches*32)
	var outcomes []<-chan error
	for i, m := range messages {
		if outcomes = append(outcomes, sendAsync(t, p, m)); i == alone-1 {
			held.Wait(alone)
		}
	}
	held.Wait(alone + batches)
	held.Clear()
	for _, outcome := range outcomes {
		require.NoError(t, <-outcome)
	}
	require.Equal(t, alone+batches, requests.Hits())
	stored := map[rocketmq.Queue]int{}
	for _, d := range cluster.Messages(topic) {
		stored[d.Queue]++
	}
	for _, q := range queues {
		require.Equal(t, len(messages)/len(queues), stored[q], q)
	}
}

func TestACallbackThatBlocksHoldsUpNoOtherOfItsBatch(t *testing.T) {
	cluster := start(t, 1)
	p := newProducer(t, cluster.Client(), unhurried...)
	requests, held := cluster.On(rmqtest.Send).Count(), cluster.On(rmqtest.Send).Times(1).Hang()
	messages := numbered(20)
	var called sync.WaitGroup
	called.Add(len(messages))
	for _, m := range messages {
		require.NoError(t, p.SendAsync(t.Context(), m, func(producer.Result, error) {
			called.Done()
			called.Wait()
		}))
	}
	held.Clear()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, p.Flush(ctx))
	require.LessOrEqual(t, requests.Hits(), 2)
}

func TestAnAsyncSendWithoutAKeyFailsAlone(t *testing.T) {
	cluster := start(t, 1, rmqtest.WithSetting("maxMessageSize", "2048"))
	messages := withoutKeys(1000)
	messages[256].Body = make([]byte, 3000)
	for i, err := range sendQueued(t, cluster, newProducer(t, cluster.Client(), unhurried...), messages) {
		require.Equal(t, i == 256, err != nil, "message %d: %v", i, err)
	}
	require.Len(t, cluster.Messages(topic), len(messages)-1)
}
