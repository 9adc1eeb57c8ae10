package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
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
	maxRetries     = 2
)

// MemberConfig describes a process with one consumer for each of its streams.
type MemberConfig struct {
	Env
	Journal string // an existing file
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
	client  *rocketmq.Client
	journal journal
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
	for _, stream := range m.Streams {
		consumers.Go(func() error { return m.consume(running, stream) })
	}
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

func (m *member) consume(ctx context.Context, stream history.Stream) error {
	switch stream {
	case history.Poll:
		return m.poll(ctx)
	case history.Pull:
		return m.pull(ctx)
	}
	subscriber, err := m.subscriber(stream)
	if err != nil {
		return err
	}
	handler := func(ctx context.Context, d *rocketmq.Delivery) error { return m.handle(ctx, stream, d) }
	if err := subscriber.Subscribe(Topic(stream), rocketmq.All(), handler); err != nil {
		return err
	}
	return subscriber.Run(ctx)
}

func (m *member) subscriber(stream history.Stream) (consumer.Subscriber, error) {
	shared := []consumer.HandlerOption{
		consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(maxRetries),
		consumer.WithRetryDelay(func(int) time.Duration { return 50 * time.Millisecond }),
	}
	if stream.IsOrdered() {
		shared = append(shared, consumer.WithOrdered())
	}
	push := []consumer.PushOption{consumer.WithCommitInterval(commitInterval), consumer.WithLockLifetime(m.Lease)}
	pop := []consumer.PopOption{consumer.WithInvisibleTime(m.Lease)}
	for _, option := range shared {
		push, pop = append(push, option), append(pop, option)
	}
	if stream.IsPopped() {
		return consumer.NewPop(m.client, Group(stream), pop...)
	}
	return consumer.NewPush(m.client, Group(stream), push...)
}

// handle does what the message asks, and writes that down.
func (m *member) handle(ctx context.Context, stream history.Stream, d *rocketmq.Delivery) (err error) {
	value, task := decodeBody(d.Body)
	call := history.Delivery{Value: value, Queue: QueueOf(stream, d.Queue), Offset: d.Offset, Retry: d.Queue.Topic != Topic(stream)}
	call.Began = m.Clock.Now()
	switch {
	case task == dawdle && !Sleep(ctx, dawdleTime):
		call.Result, err = history.Cancelled, context.Cause(ctx)
	case task == failAlways, task == failOnce && d.Attempt == 1:
		call.Result, err = history.Failed, errors.New("failing as asked")
	}
	call.Ended = m.Clock.Now()
	m.journal.write(deliveryEntry, call)
	return err
}
