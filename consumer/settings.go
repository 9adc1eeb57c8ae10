package consumer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/cursor"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

const (
	retriesNotSet = math.MinInt
	maxWorkers    = 100_000
	maxPullBatch  = 1024
)

type settings struct {
	start             Start
	onEvent           func(rocketmq.Event)
	rebalanceInterval time.Duration

	minWorkers, maxWorkers int
	handlerTimeout         time.Duration
	drainTimeout           time.Duration
	stallThreshold         time.Duration
	middleware             []Middleware
	batchSize              int
	batchWait              time.Duration
	order                  dispatch.Order
	orderKey               func(*rocketmq.Delivery) string
	maxRetries             int
	retryDelay             func(attempt int) time.Duration
	rateLimit              float64

	broadcast      bool
	allocator      Allocator
	offsetStore    OffsetStore // nil means the broker, or memory when broadcasting
	commitInterval time.Duration
	pullBatch      int
	bufferMessages int
	bufferBytes    int
	offsetSpan     int64
	lockLifetime   time.Duration
	onAssignment   func(Assignment)

	manualCommit       bool
	onAssign, onRevoke func(context.Context, []rocketmq.Queue)
	invisibleTime      time.Duration

	offsetOptions []string // the names of those that were given
}

func defaultSettings() settings {
	return settings{
		rebalanceInterval: 3 * time.Second,
		maxWorkers:        20,
		handlerTimeout:    15 * time.Minute,
		drainTimeout:      20 * time.Second,
		stallThreshold:    30 * time.Second,
		batchSize:         32,
		maxRetries:        retriesNotSet,
		orderKey:          func(d *rocketmq.Delivery) string { return d.ShardingKey },
		allocator:         AllocateAverage(),
		commitInterval:    time.Second,
		pullBatch:         512,
		bufferMessages:    1024,
		bufferBytes:       128 << 20,
		offsetSpan:        10_000,
		lockLifetime:      time.Minute,
		invisibleTime:     time.Minute,
	}
}

// validate reports every option whose value cannot work.
func (s *settings) validate() error {
	var errs []error
	check := func(ok bool, name string, got any, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("consumer: %s(%v): want %s", name, got, want))
		}
	}
	const positive = "a value above zero"
	check(s.rebalanceInterval > 0, "WithRebalanceInterval", s.rebalanceInterval, positive)
	check(s.handlerTimeout > 0, "WithHandlerTimeout", s.handlerTimeout, positive)
	check(s.drainTimeout > 0, "WithDrainTimeout", s.drainTimeout, positive)
	check(s.stallThreshold > 0, "WithStallThreshold", s.stallThreshold, positive)
	check(s.commitInterval > 0, "WithCommitInterval", s.commitInterval, positive)
	check(s.batchSize > 0, "WithBatchSize", s.batchSize, positive)
	check(s.batchWait >= 0, "WithBatchWait", s.batchWait, "0 or more")
	check(s.orderKey != nil, "WithOrderKey", nil, "a function")
	check(s.bufferMessages > 0, "WithBufferMessages", s.bufferMessages, positive)
	check(s.bufferBytes > 0, "WithBufferBytes", s.bufferBytes, positive)
	check(s.offsetSpan > 0, "WithOffsetSpan", s.offsetSpan, positive)
	check(s.lockLifetime >= 100*time.Millisecond, "WithLockLifetime", s.lockLifetime, "100ms or more")
	check(s.pullBatch > 0 && s.pullBatch <= maxPullBatch, "WithPullBatchSize", s.pullBatch, fmt.Sprint("1 to ", maxPullBatch))
	check(s.maxRetries == retriesNotSet || s.maxRetries >= 0 && s.maxRetries <= math.MaxInt32, "WithMaxRetries", s.maxRetries, "0 to 2147483647")
	check(s.rateLimit >= 0 && !math.IsInf(s.rateLimit, 0), "WithRateLimit", s.rateLimit, "a finite rate, or 0 for no limit")
	check(!s.start.atTime || !s.start.time.IsZero(), "FromTime", s.start.time, "a time that is set")
	for _, m := range s.middleware {
		check(m != nil, "WithMiddleware", nil, "a function")
	}
	return errors.Join(append(errs, checkWorkerRange(s.minWorkers, s.maxWorkers))...)
}

func checkWorkerRange(least, most int) error {
	if least < 0 || most < 1 || least > most || most > maxWorkers {
		return fmt.Errorf("consumer: %d to %d workers: want 0 <= minimum <= maximum, and a maximum of 1 to %d", least, most, maxWorkers)
	}
	return nil
}

func (s *settings) ordered() bool { return s.order != dispatch.Unordered }

// serverRetries is how many retries a server must allow. Under an order, handlers retry in place.
func (s *settings) serverRetries() int {
	if s.ordered() {
		return 0
	}
	return max(s.maxRetries, 0)
}

// noticeable is how long an ordinary wait must last to show in a status.
func (s *settings) noticeable() time.Duration { return min(time.Second, s.stallThreshold/2) }

func (s *settings) forCursor(newSink func(*cursor.Queue) cursor.Sink) cursor.Config {
	config := cursor.Config{PullBatch: s.pullBatch, BufferMessages: s.bufferMessages, BufferBytes: s.bufferBytes, OffsetSpan: s.offsetSpan, NewSink: newSink}
	if !s.manualCommit {
		config.CommitInterval = s.commitInterval
	}
	if s.ordered() && !s.broadcast {
		config.LockLifetime = s.lockLifetime
	}
	return config
}

// reported lists what an operator's tools show.
func (s *settings) reported(kind transport.MemberKind) []transport.Setting {
	settings := []transport.Setting{
		{Name: "pullBatchSize", Value: float64(s.pullBatch)},
		{Name: "pullThresholdForQueue", Value: float64(s.bufferMessages)},
		{Name: "bufferBytes", Value: float64(s.bufferBytes)},
		{Name: "commitIntervalMillis", Value: float64(s.commitInterval.Milliseconds())},
	}
	if kind == transport.Polled {
		return settings
	}
	return append(settings, []transport.Setting{
		{Name: "consumeMessageBatchMaxSize", Value: float64(s.batchSize)},
		{Name: "consumeConcurrentlyMaxSpan", Value: float64(s.offsetSpan)},
		{Name: "maxReconsumeTimes", Value: float64(max(s.maxRetries, -1))}, // -1 is the default, as in Java
		{Name: "handlerTimeoutMillis", Value: float64(s.handlerTimeout.Milliseconds())},
		{Name: "rateLimit", Value: s.rateLimit},
	}...)
}
