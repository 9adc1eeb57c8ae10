package consumer

import (
	"context"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch"
)

// PushOption configures a [PushConsumer].
type PushOption interface{ applyPush(*settings) }

// PullOption configures a [PullConsumer].
type PullOption interface{ applyPull(*settings) }

// PollerOption configures a [Poller].
type PollerOption interface{ applyPoller(*settings) }

// PopOption configures a [PopConsumer].
type PopOption interface{ applyPop(*settings) }

// Option fits every kind of consumer.
type Option interface {
	PushOption
	PullOption
	PollerOption
	PopOption
}

// MemberOption fits the consumers that join their group: push, poller and pop.
type MemberOption interface {
	PushOption
	PollerOption
	PopOption
}

// HandlerOption fits the consumers that run handlers: push and pop.
type HandlerOption interface {
	PushOption
	PopOption
}

// QueueOption fits the consumers that own queues and read ahead: push and poller.
type QueueOption interface {
	PushOption
	PollerOption
}

// OffsetOption fits the consumers that keep offsets: push, poller and pull.
type OffsetOption interface {
	PushOption
	PollerOption
	PullOption
}

// option implements every option type. A constructor's result type decides where it fits.
type option func(*settings)

func (o option) applyPush(s *settings)   { o(s) }
func (o option) applyPull(s *settings)   { o(s) }
func (o option) applyPoller(s *settings) { o(s) }
func (o option) applyPop(s *settings)    { o(s) }

// byOffset makes an option that applies only where queues are read by offset.
func byOffset(name string, set func(*settings)) option {
	return func(s *settings) {
		s.offsetOptions = append(s.offsetOptions, name)
		set(s)
	}
}

// WithStart sets where to begin in a topic that the group has never read; see
// [Start]. The default is [FromLast].
func WithStart(start Start) MemberOption {
	return byOffset("WithStart", func(s *settings) { s.start = start })
}

// WithEventHandler calls fn for every event of this consumer, several at a time.
// The consumer waits half a second at most for a call, so fn may call any method.
// By default events are only logged.
func WithEventHandler(fn func(rocketmq.Event)) Option {
	return option(func(s *settings) { s.onEvent = fn })
}

// WithRebalanceInterval sets how often routes and the member list are checked
// when nothing announces a change. The default is 3 s. A client with many groups
// adds one interval for every 30 of them, up to six, except behind a proxy.
func WithRebalanceInterval(d time.Duration) MemberOption {
	return option(func(s *settings) { s.rebalanceInterval = d })
}

// WithWorkers sets how many handler calls may run at once. The default is 20.
// Workers start when messages wait, and end after a minute without work.
func WithWorkers(n int) HandlerOption { return WithWorkerRange(0, n) }

// WithWorkerRange is [WithWorkers] with a minimum of workers that stay when there is no work.
func WithWorkerRange(minimum, maximum int) HandlerOption {
	return option(func(s *settings) { s.minWorkers, s.maxWorkers = minimum, maximum })
}

// WithHandlerTimeout bounds one handler call, counted from its start. Its
// context then ends and the message is retried. A call that ignores its
// context keeps its worker until it returns. The default is 15 minutes.
func WithHandlerTimeout(d time.Duration) HandlerOption {
	return option(func(s *settings) { s.handlerTimeout = d })
}

// WithDrainTimeout bounds the wait for running handlers when the consumer stops, unsubscribes or hands a queue over,
// and its wait for a queue's last owner to do the same. For a poller it bounds the latter, and the last revoke hook.
// The default is 20 s.
func WithDrainTimeout(d time.Duration) MemberOption {
	return option(func(s *settings) { s.drainTimeout = d })
}

// WithStallThreshold sets how long a queue may be held up before
// [EventStalled] says why. The default is 30 s.
func WithStallThreshold(d time.Duration) MemberOption {
	return option(func(s *settings) { s.stallThreshold = d })
}

// WithMiddleware wraps every [Handler] and [BatchHandler], the first middleware
// outermost. Repeated options add up. The default is none.
func WithMiddleware(middleware ...Middleware) HandlerOption {
	return option(func(s *settings) { s.middleware = append(s.middleware, middleware...) })
}

// WithBatchSize sets the most messages that one [BatchHandler] call gets. The default is 32.
func WithBatchSize(n int) HandlerOption {
	return option(func(s *settings) { s.batchSize = n })
}

// WithBatchWait lets a [BatchHandler] call wait up to d for [WithBatchSize] messages, from all of the
// member's queues of its topic. A consumer that stops does not wait, and handles what has gathered.
// The default is 0: a call takes what one queue has ready.
func WithBatchWait(d time.Duration) HandlerOption {
	return option(func(s *settings) { s.batchWait = d })
}

// WithOrdered handles each queue's messages one call at a time, in order.
// A failed message is retried in place and holds up those behind it.
// By default messages are handled concurrently.
func WithOrdered() HandlerOption {
	return option(func(s *settings) { s.order = max(s.order, dispatch.ByQueue) })
}

// WithOrderedByKey is [WithOrdered] for each sharding key instead of each queue: keys are handled
// side by side, and a failing or slow one waits alone. A queue's messages without a key count as one key.
// It can share a group with members that go by queue, Java's too.
func WithOrderedByKey() HandlerOption {
	return option(func(s *settings) { s.order = dispatch.ByKey })
}

// WithOrderKey is [WithOrderedByKey] with a key of your own, such as a property. All messages with one key
// must be sent to one queue. The function must be quick, and give the same key each time.
func WithOrderKey(key func(*rocketmq.Delivery) string) HandlerOption {
	return option(func(s *settings) { s.order, s.orderKey = dispatch.ByKey, key })
}

// WithMaxRetries sets how many retries may follow the first attempt before a
// message goes to the dead-letter queue. The default is the group's limit on
// the broker, which is 16 unless an operator has set it, or none under an order.
func WithMaxRetries(n int) HandlerOption {
	return option(func(s *settings) { s.maxRetries = n })
}

// WithRetryDelay sets the wait after the given attempt (1 is the first) has
// failed; [RetryAfter] overrides it, and is rounded in the same way. The
// default is the broker's schedule of 10 s, 30 s, 1 m and so on up to 2 h;
// 1 s when ordered; and 1 s doubling up to 30 s when broadcasting. The default
// also applies when delay panics.
func WithRetryDelay(delay func(attempt int) time.Duration) HandlerOption {
	return option(func(s *settings) { s.retryDelay = delay })
}

// WithRateLimit bounds the messages per second that this consumer hands to
// its handlers, retries included. The default, 0, is no limit.
func WithRateLimit(perSecond float64) HandlerOption {
	return option(func(s *settings) { s.rateLimit = perSecond })
}

// WithBroadcast gives this member every message instead of a share. Its
// offsets are its own, and live in memory unless [WithOffsetStore] says
// otherwise. By default the members of a group share the queues.
func WithBroadcast() QueueOption {
	return byOffset("WithBroadcast", func(s *settings) { s.broadcast = true })
}

// WithAllocator sets how queues are shared out. Every member of a group must
// use the same rule. The default is [AllocateAverage].
func WithAllocator(a Allocator) QueueOption {
	return byOffset("WithAllocator", func(s *settings) {
		if a != nil {
			s.allocator = a
		}
	})
}

// WithOffsetStore sets where offsets are kept. The default is the broker,
// or memory with [WithBroadcast].
func WithOffsetStore(store OffsetStore) OffsetOption {
	return byOffset("WithOffsetStore", func(s *settings) { s.offsetStore = store })
}

// WithCommitInterval sets how often offsets that moved are committed, which
// bounds the work repeated after a crash. The default is 1 s.
func WithCommitInterval(d time.Duration) QueueOption {
	return byOffset("WithCommitInterval", func(s *settings) { s.commitInterval = d })
}

// WithPullBatchSize sets the most messages asked for at a time, from 1 to 1024.
// Apache's brokers send 32 per request, so a backlog is asked for in up to 16 at once.
// The default is 512.
func WithPullBatchSize(n int) QueueOption {
	return byOffset("WithPullBatchSize", func(s *settings) { s.pullBatch = n })
}

// WithBufferMessages bounds the unfinished messages held per queue.
// The default is 1024.
func WithBufferMessages(n int) QueueOption {
	return byOffset("WithBufferMessages", func(s *settings) { s.bufferMessages = n })
}

// WithBufferBytes bounds the message bodies held by the whole consumer. Its
// queues share the bound equally, and take turns with messages that are larger than a share.
// The default is 128 MiB.
func WithBufferBytes(n int) QueueOption {
	return byOffset("WithBufferBytes", func(s *settings) { s.bufferBytes = n })
}

// WithOffsetSpan bounds how far a queue is read beyond its oldest unfinished
// message, and so how much one slow message makes a successor repeat.
// The default is 10,000 offsets.
func WithOffsetSpan(n int64) PushOption {
	return byOffset("WithOffsetSpan", func(s *settings) { s.offsetSpan = n })
}

// WithLockLifetime tells an ordered consumer how long its brokers keep a queue
// lock (rocketmq.broker.rebalance.lockMaxLiveTime). A handler's context ends
// when half of that has passed without a renewal. The default is 60 s.
func WithLockLifetime(d time.Duration) PushOption {
	return byOffset("WithLockLifetime", func(s *settings) { s.lockLifetime = d })
}

// WithAssignmentHook calls fn when this member's share of a topic is first
// known and whenever it changes. The call comes once every queue of the share
// has its position, so it also signals readiness: nothing sent later is
// skipped. Calls come one at a time, and may call any method. The default is no hook.
func WithAssignmentHook(fn func(Assignment)) HandlerOption {
	return option(func(s *settings) { s.onAssignment = fn })
}

// WithManualCommit leaves commits to [Poller.Commit] and [Poller.CommitOffsets].
// By default a poller commits, at each [WithCommitInterval], what earlier calls
// of Poll returned once it has been polled again.
func WithManualCommit() PollerOption {
	return option(func(s *settings) { s.manualCommit = true })
}

// WithOnAssign calls fn with the queues that a subscribing poller gains. Their
// start is fixed by then, and Poll returns nothing of them before fn has
// returned, so fn can Seek. See [Poller] for when hooks run. The default is no hook.
func WithOnAssign(fn func(ctx context.Context, queues []rocketmq.Queue)) PollerOption {
	return option(func(s *settings) { s.onAssign = fn })
}

// WithOnRevoke calls fn with the queues that a subscribing poller gives up, also
// on Close. It is the last chance to Commit them. See [Poller] for when hooks
// run. The default is no hook.
func WithOnRevoke(fn func(ctx context.Context, queues []rocketmq.Queue)) PollerOption {
	return option(func(s *settings) { s.onRevoke = fn })
}

// WithInvisibleTime sets how long a popped message is hidden from the rest of
// the group, from 100 ms to 48 h. Handlers have it renewed, so for them it only
// says how soon a crashed member's messages return. The default is 1 minute.
func WithInvisibleTime(d time.Duration) PopOption {
	return option(func(s *settings) { s.invisibleTime = d })
}
