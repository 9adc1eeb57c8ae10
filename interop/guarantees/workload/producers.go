package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// AttemptTimeout is short enough for faults to leave outcomes unknown.
const AttemptTimeout = time.Second

const (
	keys          = 16
	shortestTimer = 200 * time.Millisecond
	// beat is the time between a sender's calls.
	beat = 100 * time.Millisecond
)

// Producers send in every way that the SDK has, and keep a ledger of it.
type Producers struct {
	Env
	Ledger       *Ledger
	plain        *producer.DefaultProducer
	placing      *producer.DefaultProducer // sends to a chosen queue
	transactions *producer.TransactionalProducer
}

// NewProducers uses direct for what gRPC cannot do. Transactions go to the first stream.
func NewProducers(env Env, client, direct *rocketmq.Client) (p *Producers, err error) {
	p = &Producers{Env: env, Ledger: &Ledger{clock: env.Clock}}
	if p.plain, err = producer.New(client, timeouts()...); err != nil {
		return nil, err
	}
	p.placing = p.plain
	if env.GRPC != "" {
		if p.placing, err = producer.New(direct, timeouts()...); err != nil {
			return nil, err
		}
	}
	p.transactions, err = producer.NewTransactional(client, "checking-transactions", []string{Topic(env.Streams[0])}, p.check, timeouts()...)
	return p, err
}

func timeouts() []producer.Option {
	return []producer.Option{producer.WithTimeout(2 * AttemptTimeout), producer.WithAttemptTimeout(AttemptTimeout)}
}

// AnswerChecks answers the brokers' questions about open transactions until ctx ends.
func (p *Producers) AnswerChecks(ctx context.Context) error { return p.transactions.Run(ctx) }

// Send offers about rate messages a second until ctx ends, and then waits for their outcomes.
func (p *Producers) Send(ctx context.Context, seed uint64, rate int) {
	var senders sync.WaitGroup
	var count uint64
	repeat := func(send func(*rand.Rand)) {
		count++
		random := rand.New(rand.NewPCG(seed, count))
		senders.Go(func() {
			for next := time.Now(); Sleep(ctx, time.Until(next)) && ctx.Err() == nil; {
				next = time.Now().Add(beat)
				send(random)
			}
		})
	}
	for _, stream := range p.Streams {
		size := max(1, int(float64(rate)*share(stream)*beat.Seconds()))
		repeat(func(random *rand.Rand) { p.sendBatch(random, stream, size) })
		if stream == history.Push || stream == history.Pop {
			repeat(func(random *rand.Rand) { p.sendSingles(random, stream) })
		}
	}
	repeat(p.sendTransaction)
	senders.Wait()
	_ = p.plain.Flush(context.Background()) // what it does not wait for stays unknown
}

// share is a stream's part of the load. Pops cost the brokers most.
func share(stream history.Stream) float64 {
	switch stream {
	case history.OrderedPop:
		return 0.02
	case history.Pop:
		return 0.08
	case history.Ordered:
		return 0.15
	}
	return 0.25
}

// SendKeysFrom has a new producer on client send nearly every key. Send must not be running.
func (p *Producers) SendKeysFrom(client *rocketmq.Client, seed uint64) error {
	plain, err := producer.New(client, timeouts()...)
	if err != nil {
		return err
	}
	newcomer := Producers{Env: p.Env, Ledger: p.Ledger, plain: plain}
	var senders sync.WaitGroup
	for _, stream := range p.Streams {
		if stream.IsOrdered() {
			senders.Go(func() { newcomer.sendBatch(rand.New(rand.NewPCG(seed, 0)), stream, 3*keys) })
		}
	}
	senders.Wait()
	return plain.Close(context.Background())
}

// SendsTo returns nil if the producers choose from just these queues of the stream.
func (p *Producers) SendsTo(ctx context.Context, stream history.Stream, queues []history.Queue) error {
	known, err := p.plain.Queues(ctx, Topic(stream))
	if err == nil && !slices.EqualFunc(known, queues, func(a rocketmq.Queue, b history.Queue) bool { return a == SDKQueue(b) }) {
		err = fmt.Errorf("they send to %v, not to %v", known, queues)
	}
	return err
}

// Probe sends one message to q. Over gRPC it leaves the queues without keys to Send, so that they show the producers' recovery too.
func (p *Producers) Probe(ctx context.Context, q history.Queue) error {
	if p.GRPC != "" && !q.Stream.IsOrdered() {
		return nil
	}
	return p.sendTo(ctx, q, succeed)
}

// Poison sends q a message that fails until it is a dead letter.
func (p *Producers) Poison(ctx context.Context, q history.Queue) error {
	return p.sendTo(ctx, q, failAlways)
}

func (p *Producers) sendTo(ctx context.Context, q history.Queue, t task) error {
	v, message := p.Ledger.begin(history.Send{Queue: q}, t)
	result, err := p.placing.Send(ctx, message, producer.ToQueue(SDKQueue(q)))
	p.Ledger.end(v, result, err)
	return err
}

// pickTask gives, for each beat of a stream, a failure or a slow call now and then.
func pickTask(random *rand.Rand) task {
	switch n := random.IntN(20); {
	case n < 2:
		return dawdle
	case n < 5:
		return failOnce
	case n < 6:
		return failAlways
	}
	return succeed
}

func (p *Producers) sendBatch(random *rand.Rand, stream history.Stream, size int) {
	values, messages := make([]history.Value, size), make([]*rocketmq.Message, size)
	special := random.IntN(size)
	for i := range size {
		send, task := history.Send{Queue: history.Queue{Stream: stream}}, succeed
		if i == special {
			task = pickTask(random)
		}
		if stream.IsOrdered() {
			send.Key = uint8(1 + random.IntN(keys))
		}
		if values[i], messages[i] = p.Ledger.begin(send, task); send.Key != 0 {
			messages[i].ShardingKey = strconv.Itoa(int(send.Key))
		}
	}
	results, err := p.plain.SendBatch(context.Background(), messages)
	var failures *producer.BatchError
	errors.As(err, &failures)
	for i, v := range values {
		switch {
		case failures != nil:
			p.Ledger.end(v, results[i], failures.Errors[i])
		case err != nil:
			p.Ledger.end(v, producer.Result{}, err)
		default:
			p.Ledger.end(v, results[i], nil)
		}
	}
}

// sendSingles sends one message in the background, and one with a timer.
func (p *Producers) sendSingles(random *rand.Rand, stream history.Stream) {
	queue := history.Queue{Stream: stream}
	async, message := p.Ledger.begin(history.Send{Queue: queue}, succeed)
	done := func(result producer.Result, err error) { p.Ledger.end(async, result, err) }
	if err := p.plain.SendAsync(context.Background(), message, done); err != nil {
		done(producer.Result{}, err)
	}

	byLevel, delay := !p.Version5 || random.IntN(3) == 0 && p.GRPC == "", time.Second
	if !byLevel {
		delay = shortestTimer + time.Duration(random.Int64N(int64(p.LongestTimer-shortestTimer)))
	}
	due := (p.Clock.Now() + delay).Truncate(time.Millisecond)
	timer, message := p.Ledger.begin(history.Send{Queue: queue, Kind: history.Timer, Due: due}, succeed)
	if byLevel {
		message.DelayLevel = 1
	} else {
		message.DeliverAt = p.Clock.At(due)
	}
	result, err := p.plain.Send(context.Background(), message)
	p.Ledger.end(timer, result, err)
}

func (p *Producers) sendTransaction(random *rand.Rand) {
	send := history.Send{Queue: history.Queue{Stream: p.Streams[0]}, Kind: history.Transaction}
	if random.IntN(3) == 0 {
		send.Kind = history.OpenTransaction
	}
	decision := history.Acknowledged
	if random.IntN(3) == 0 {
		decision = history.RolledBack
	}
	v, message := p.Ledger.begin(send, succeed)
	decided := false
	_, _ = p.transactions.Send(context.Background(), message, func(_ context.Context, half producer.Result) (producer.State, error) {
		decided = true
		p.Ledger.settle(v, half, decision)
		if send.Kind == history.OpenTransaction {
			return producer.Unknown, nil
		}
		return stateOf(decision), nil
	})
	if !decided {
		p.Ledger.settle(v, producer.Result{}, history.Refused) // a half message that did get stored is rolled back
	}
}

func (p *Producers) check(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
	return stateOf(p.Ledger.check(ValueOf(half))), nil
}

func stateOf(outcome history.Outcome) producer.State {
	switch outcome {
	case history.Unknown:
		return producer.Unknown
	case history.Acknowledged:
		return producer.Commit
	}
	return producer.Rollback
}
