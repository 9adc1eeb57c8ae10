package workload

import (
	"context"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

const (
	pullSize  = 256
	pullPause = 100 * time.Millisecond // after a failure, or a pull that brought nothing
)

func (m *member) poll(ctx context.Context, stream history.Stream) error {
	poller, err := consumer.NewPoller(m.client, Group(stream), consumer.WithCommitInterval(commitInterval))
	if err != nil {
		return err
	}
	if err := poller.Subscribe(Topic(stream), rocketmq.All()); err != nil {
		return err
	}
	go m.noteReady(ctx, poller.WaitReady)
	for {
		batch, err := poller.Poll(ctx, pullSize)
		if err != nil {
			return err
		}
		if err := m.handleAll(ctx, stream, batch); err != nil {
			return err
		}
	}
}

func (m *member) handleAll(ctx context.Context, stream history.Stream, batch []*rocketmq.Delivery) error {
	for _, d := range batch {
		if err := m.handle(ctx, stream, d, false); err != nil {
			return err
		}
	}
	return nil
}

// pull reads every queue by hand. Its errors are the cluster's faults, so it just tries again.
func (m *member) pull(ctx context.Context) error {
	pull, err := consumer.NewPull(m.client, Group(history.Pull))
	if err != nil {
		return err
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	readers.Go(func() {
		for Sleep(ctx, commitInterval) {
			_ = pull.Commit(ctx)
		}
	})
	reading := map[rocketmq.Queue]bool{}
	for running := true; running; running = Sleep(ctx, time.Second) {
		queues, _ := pull.Queues(ctx, Topic(history.Pull))
		for _, q := range queues {
			if !reading[q] {
				reading[q] = true
				readers.Go(func() { m.pullQueue(ctx, pull, q) })
			}
		}
	}
	return nil
}

func (m *member) pullQueue(ctx context.Context, pull *consumer.PullConsumer, q rocketmq.Queue) {
	offset, _, err := pull.FetchOffset(ctx, q, consumer.StoreOnly)
	for err != nil && Sleep(ctx, pullPause) {
		offset, _, err = pull.FetchOffset(ctx, q, consumer.StoreOnly)
	}
	for offset = max(offset, 0); ctx.Err() == nil; {
		got, err := pull.PullBlocking(ctx, q, rocketmq.All(), offset, pullSize)
		if err != nil {
			Sleep(ctx, pullPause)
		} else if m.handleAll(ctx, history.Pull, got.Messages) == nil {
			offset = got.NextOffset
			_ = pull.UpdateOffset(q, offset) // fails only once the consumer is closed
		}
	}
}
