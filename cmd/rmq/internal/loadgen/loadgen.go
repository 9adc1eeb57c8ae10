// Package loadgen measures how fast a cluster takes and delivers messages.
package loadgen

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// MaxMessages bounds a run, which keeps one latency and one mark per message.
const MaxMessages = 20_000_000

// MinSize holds a message's number.
const MinSize = 8

// stallLimit is how long Consume waits for the next message before it calls the rest missing.
const stallLimit = 30 * time.Second

// Load says what to send. The topic must be empty.
type Load struct {
	Topic                   string
	Messages, Size, Callers int
	// Progress is told of finished messages, from many goroutines.
	Progress func(n int)
}

// progressStep keeps reporting out of the measurement.
const progressStep = 256

// Result has no latencies for consuming.
type Result struct {
	Messages int           `json:"messages"`
	Elapsed  time.Duration `json:"elapsed"`
	Rate     float64       `json:"rate"`
	P50      time.Duration `json:"p50,omitempty"`
	P99      time.Duration `json:"p99,omitempty"`
}

func resultOf(messages int, start time.Time) Result {
	elapsed := time.Since(start)
	return Result{Messages: messages, Elapsed: elapsed, Rate: float64(messages) / elapsed.Seconds()}
}

// Send has each caller send and wait for the acknowledgement, in a loop. Bodies are random, so compression gains nothing.
func (l Load) Send(ctx context.Context, sender producer.Sender) (Result, error) {
	latencies := make([]time.Duration, l.Messages)
	var taken atomic.Int64
	callers, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for range l.Callers {
		callers.Go(func() error {
			message := rocketmq.Message{Topic: l.Topic, Body: make([]byte, l.Size)}
			_, _ = rand.Read(message.Body) // never fails
			for n := taken.Inc(); n <= int64(l.Messages); n = taken.Inc() {
				binary.BigEndian.PutUint64(message.Body, uint64(n-1))
				sent := time.Now()
				if _, err := sender.Send(ctx, &message); err != nil {
					return err
				}
				if latencies[n-1] = time.Since(sent); n%progressStep == 0 {
					l.Progress(progressStep)
				}
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		return Result{}, err
	}
	result := resultOf(l.Messages, start)
	slices.Sort(latencies)
	result.P50, result.P99 = latencies[l.Messages/2], latencies[l.Messages*99/100]
	return result, nil
}

// Consume reads what Send stored, one message per handler call, and fails unless every one arrives.
func (l Load) Consume(ctx context.Context, client *rocketmq.Client, group string) (Result, error) {
	push, err := consumer.NewPush(client, group, consumer.WithStart(consumer.FromFirst()))
	if err != nil {
		return Result{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	seen := make([]atomic.Bool, l.Messages)
	var count atomic.Int64
	var result Result
	start := time.Now()
	stalled := time.AfterFunc(stallLimit, stop)
	defer stalled.Stop()
	err = push.Subscribe(l.Topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		if len(d.Body) < MinSize {
			return nil
		}
		if number := binary.BigEndian.Uint64(d.Body); number >= uint64(len(seen)) || seen[number].Swap(true) {
			return nil
		}
		if n := count.Inc(); n == int64(l.Messages) {
			result = resultOf(l.Messages, start)
			stop()
		} else if n%progressStep == 0 {
			l.Progress(progressStep)
			stalled.Reset(stallLimit)
		}
		return nil
	})
	if err == nil {
		err = push.Run(ctx)
	}
	if n := count.Load(); err == nil && n < int64(l.Messages) {
		err = fmt.Errorf("only %d of %d messages arrived", n, l.Messages)
	}
	return result, err
}
