package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

const (
	memberVariable = "RMQ_GUARANTEES_MEMBER"
	commitInterval = 200 * time.Millisecond
	dawdleTime     = 2 * commitInterval
)

// MaxRetries is the limit that groups are created with. Ordered consumers take none from their group, and name it themselves.
const MaxRetries = 2

// Ready is what a member prints once it has a position in each of its queues.
const Ready = "every consumer is ready"

// MemberConfig describes a process with one consumer for each of its streams.
type MemberConfig struct {
	Env
	Journal string // an existing file
	// Shift gives each stream the kind of consumer of the one that comes so many places later in Streams.
	Shift int
	// ByKey has the ordered consumers go by key. They share their groups with members that go by queue.
	ByKey bool
}

// Command returns a command that runs this program as the member, until its standard input ends.
func (c MemberConfig) Command() (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(c)
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), memberVariable+"="+string(config))
	return cmd, err
}

// BecomeMemberIfAsked must come first in main. In a process made by Command it does not return.
func BecomeMemberIfAsked() {
	if config := os.Getenv(memberVariable); config != "" {
		m := new(member)
		if err := json.Unmarshal([]byte(config), &m.MemberConfig); err != nil {
			exit(err)
		}
		if err := m.run(); err != nil {
			exit(err)
		}
		os.Exit(0)
	}
}

func exit(err error) {
	fmt.Fprintln(os.Stderr, "member:", err)
	os.Exit(1)
}

type member struct {
	MemberConfig
	client   *rocketmq.Client
	journal  journal
	starting sync.WaitGroup // the consumers that are not ready
}

func (m *member) run() (err error) {
	if m.journal.file, err = os.OpenFile(m.Journal, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return err
	}
	client, dialer, err := m.Connect(os.Stderr)
	if err != nil {
		return err
	}
	m.client = client
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of the input means stop
	}()
	go WatchStarvation(ctx, m.Clock, func(s history.Span) { m.journal.write(starvedEntry, history.Delivery{Span: s}) })

	consumers, running := errgroup.WithContext(ctx)
	m.starting.Add(len(m.Streams))
	for i, stream := range m.Streams {
		kind := m.Streams[(i+m.Shift)%len(m.Streams)]
		consumers.Go(func() error { return m.consume(running, stream, kind) })
	}
	go func() {
		m.starting.Wait()
		fmt.Fprintln(os.Stderr, Ready)
	}()
	err = consumers.Wait()
	if ctx.Err() == nil {
		return fmt.Errorf("a consumer stopped unasked: %w", err)
	}
	// During a fault the last commit may fail, and the checker judges what follows from that.
	fmt.Fprintln(os.Stderr, "stopped:", errors.Join(err, client.Close(context.Background())))
	leak := FindLeak(dialer, os.Stderr)
	m.journal.write(leakEntry, history.Delivery{Value: history.Value(leak.Goroutines), Offset: int64(leak.Sockets)})
	return nil
}

// subscriber is a push or pop consumer.
type subscriber interface {
	consumer.Subscriber
	WaitReady(ctx context.Context) error
}

// noteReady counts a consumer as ready once wait succeeds.
func (m *member) noteReady(ctx context.Context, wait func(context.Context) error) {
	if wait(ctx) == nil {
		m.starting.Done()
	}
}

// consume reads stream with the consumer that kind is named after.
func (m *member) consume(ctx context.Context, stream, kind history.Stream) error {
	switch kind {
	case history.Poll:
		return m.poll(ctx, stream)
	case history.Pull:
		m.starting.Done() // it begins at the oldest message
		return m.pull(ctx)
	}
	subscriber, err := m.subscriber(Group(stream), kind)
	if err != nil {
		return err
	}
	handler := func(ctx context.Context, d *rocketmq.Delivery) error { return m.handle(ctx, stream, d, true) }
	if err := subscriber.Subscribe(Topic(stream), rocketmq.All(), handler); err != nil {
		return err
	}
	go m.noteReady(ctx, subscriber.WaitReady)
	return subscriber.Run(ctx)
}

// subscriber shortens the SDK's delays, and keeps its other defaults.
func (m *member) subscriber(group string, kind history.Stream) (subscriber, error) {
	var shared []consumer.HandlerOption
	delay := history.RetryDelay
	if kind.IsOrdered() {
		shared, delay = append(shared, consumer.WithOrdered(), consumer.WithMaxRetries(MaxRetries)), 50*time.Millisecond
	}
	if kind.IsOrdered() && m.ByKey {
		shared = append(shared, consumer.WithOrderedByKey())
	}
	shared = append(shared, consumer.WithRetryDelay(func(int) time.Duration { return delay }))
	push := []consumer.PushOption{consumer.WithCommitInterval(commitInterval), consumer.WithLockLifetime(m.Lease)}
	pop := []consumer.PopOption{consumer.WithInvisibleTime(m.Lease)}
	for _, option := range shared {
		push, pop = append(push, option), append(pop, option)
	}
	if kind.IsPopped() {
		return consumer.NewPop(m.client, group, pop...)
	}
	return consumer.NewPush(m.client, group, push...)
}

// handle does what the message asks, and writes that down. Only a consumer with retries may fail.
func (m *member) handle(ctx context.Context, stream history.Stream, d *rocketmq.Delivery, mayFail bool) (err error) {
	value, task := decodeBody(d.Body)
	call := history.Delivery{Value: value, Queue: QueueOf(stream, d.Queue), Offset: d.Offset, Retry: d.Queue.Topic != Topic(stream)}
	call.Began, call.Attempt = m.Clock.Now(), uint8(min(d.Attempt, math.MaxUint8))
	if key, err := strconv.ParseUint(d.ShardingKey, 10, 8); err == nil && m.ByKey {
		call.Key = uint8(key)
	}
	switch {
	case task == dawdle && !Sleep(ctx, dawdleTime):
		call.Result, err = history.Cancelled, context.Cause(ctx)
	case mayFail && (task == failAlways || task == failOnce && d.Attempt == 1):
		call.Result, err = history.Failed, errors.New("failing as asked")
	}
	call.Ended = m.Clock.Now()
	m.journal.write(deliveryEntry, call)
	return err
}
