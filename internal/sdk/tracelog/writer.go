// Package tracelog sends trace records to a topic in the background. It drops what it cannot keep, and says so.
package tracelog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// EventDropped is the kind of event that counts lost records. The root package exports it.
const EventDropped = "trace-dropped"

const (
	// maxBatches bounds the records that wait, to about 4 MiB.
	maxBatches = 32
	// linger lets records gather, so that a busy client sends few trace messages.
	linger = 100 * time.Millisecond
	// reportInterval is the least time between two reports of drops.
	reportInterval = 10 * time.Second
	attempts       = 3
	retryPause     = 200 * time.Millisecond
)

var errBacklog = errors.New("records come faster than the brokers take them")

// Writer is safe for concurrent use. Its goroutine runs from the first record until the instance closes.
type Writer struct {
	in     *instance.MQClientInstance
	topic  string
	ids    *protocol.KeyGenerator
	ctx    context.Context // ends when closing has run out of time
	cancel context.CancelFunc
	turn   uint // picks the queue

	wake          chan struct{}
	closing, done chan struct{}

	mu              sync.Mutex
	batches         []*batch // the last may have room
	dropped         int64    // since the last report
	cause           error
	started, closed bool
}

// NewWriter returns a writer that a new instance flushes when it closes. topic is a name on the wire.
func NewWriter(in *instance.MQClientInstance, topic string) *Writer {
	w := &Writer{
		in: in, topic: topic, ids: protocol.NewKeyGenerator(), turn: uint(rand.Uint32()),
		wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	_, _ = in.OnClose(instance.StageObservers, w.close) // A new instance is open.
	return w
}

// NewID returns an id that is unique among all clients.
func (w *Writer) NewID() string { return string(w.ids.Append(nil, time.Now())) }

// Write queues a record. It never waits for I/O.
func (w *Writer) Write(r *protocol.TraceRecord) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	if n := len(w.batches); n == 0 || w.batches[n-1].full() {
		if n == maxBatches {
			w.drop(1, errBacklog)
			return
		}
		w.batches = append(w.batches, new(batch))
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	w.batches[len(w.batches)-1].add(r)
	if !w.started {
		w.started = true
		go w.run()
	}
}

// drop needs the lock.
func (w *Writer) drop(records int, cause error) {
	w.dropped += int64(records)
	w.cause = cause
}

func (w *Writer) run() {
	pprof.SetGoroutineLabels(w.ctx) // It belongs to no group.
	defer close(w.done)
	defer w.report()
	var due, quiet <-chan time.Time
	for {
		select {
		case <-w.wake: // Its batch may have gone already, so only the count below sets due.
		case <-due:
			due = nil
			_ = w.sendOne(false) // A failure is counted.
		case <-quiet:
			quiet = nil
		case <-w.closing:
			w.flush()
			return
		}
		// A batch that is full has nothing to wait for.
		if w.waiting() > 1 {
			due = time.After(0)
		} else if due == nil && w.waiting() == 1 {
			due = time.After(linger)
		}
		if quiet == nil && w.report() {
			quiet = time.After(reportInterval)
		}
	}
}

func (w *Writer) waiting() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.batches)
}

// flush stops at the first failure, so that a dead broker delays closing only once.
func (w *Writer) flush() {
	for w.waiting() > 0 && w.sendOne(true) == nil {
		continue
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range w.batches {
		w.drop(b.records, w.cause)
	}
	w.batches = nil
}

// sendOne sends the oldest batch, of which there must be one.
func (w *Writer) sendOne(last bool) error {
	w.mu.Lock()
	b := w.batches[0]
	w.batches[0], w.batches = nil, w.batches[1:]
	w.mu.Unlock()

	header := b.header(w.topic, w.NewID(), w.in.Namespace())
	err := w.send(header, b.body)
	for attempt := 1; err != nil && attempt < attempts && (last || w.pause()); attempt++ {
		err = w.send(header, b.body)
	}
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.drop(b.records, err)
	}
	return err
}

// pause gives the route time to change. It returns false if the writer is closing.
func (w *Writer) pause() bool {
	select {
	case <-time.After(retryPause):
		return true
	case <-w.closing:
		return false
	}
}

func (w *Writer) send(header *protocol.SendRequest, body []byte) error {
	route, err := w.in.Route(w.ctx, w.topic)
	missing := errors.Is(err, instance.ErrTopicNotFound)
	if missing { // A broker that creates topics on demand will make it.
		if route, _ = w.in.Route(w.ctx, protocol.TemplateTopic); route == nil {
			return fmt.Errorf("set traceTopicEnable=true on a broker, or create the topic: %w", err)
		}
	} else if err != nil {
		return err
	}
	q, addr, err := w.pick(route)
	if err == nil {
		if header.BrokerName, header.QueueID = []byte(q.BrokerName), q.ID; missing {
			header.QueueID = 0
		}
		err = w.in.SendRaw(w.ctx, addr, header, body)
	}
	if err != nil {
		w.in.Suspect(w.topic)
	}
	return err
}

// pick goes round the brokers before it goes round their queues, so that a retry tries another broker.
func (w *Writer) pick(route *instance.Route) (q protocol.Queue, addr string, err error) {
	brokers := uint(len(route.Brokers))
	for range brokers {
		w.turn++
		if b := route.Brokers[w.turn%brokers]; b.Master != "" && b.WriteQueues > 0 {
			q, addr = protocol.Queue{BrokerName: b.Name, ID: int32(w.turn / brokers % uint(b.WriteQueues))}, b.Master
			if !w.in.Unreachable(addr) {
				break
			}
		}
	}
	if addr == "" {
		err = fmt.Errorf("%w: no broker takes sends to %s", instance.ErrQueueUnavailable, w.topic)
	}
	return q, addr, err
}

func (w *Writer) report() bool {
	w.mu.Lock()
	count, cause := w.dropped, w.cause
	w.dropped = 0
	w.mu.Unlock()
	if count > 0 {
		w.in.Emit(logrus.WarnLevel, instance.Event{Kind: EventDropped, Topic: w.topic, Count: count, Err: cause, Detail: "trace records were dropped"})
	}
	return count > 0
}

// close never fails: lost records are reported like any others.
func (w *Writer) close(ctx context.Context) error {
	defer w.cancel()
	w.mu.Lock()
	started := w.started
	w.closed = true
	w.mu.Unlock()
	close(w.closing)
	if started {
		defer context.AfterFunc(ctx, w.cancel)()
		<-w.done
	}
	return nil
}
