package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxRenewalInterval is far below any lock's lifetime, because a broker that
// restarts forgets its locks and a renewal is what takes them back.
const maxRenewalInterval = 3 * time.Second

var (
	errLockedByOther = errors.New("another member holds the queue's lock; that of a member that died lapses within the lock lifetime")
	errLockLost      = fmt.Errorf("%w: its lock was not renewed", ErrQueueLost)
)

// queueLock is the master's lock on an ordered queue. It is trusted for half
// its lifetime, counted from before the request that last got it.
type queueLock struct {
	*core
	queue    rocketmq.Queue
	renewed  atomic.Time
	refused  atomic.Bool // the last answer was that another member has it
	renewNow syncx.Signal
	// grantor is the master that may have granted the lock, even without an answer.
	// It is kept because a broker can leave the routes and live on.
	grantor string
}

func (l *queueLock) remaining() time.Duration {
	if l.refused.Load() || l.renewed.Load().IsZero() {
		return 0
	}
	return l.lockLifetime/2 - time.Since(l.renewed.Load())
}

func (l *queueLock) valid() bool { return l.remaining() > 0 }

// acquire takes or renews the lock.
func (l *queueLock) acquire(ctx context.Context) error {
	addr, err := l.in.Master(ctx, l.wireQueue(l.queue).Topic, l.queue.Broker)
	if err != nil {
		return fmt.Errorf("lock %v: %w", l.queue, err)
	}
	asked := time.Now()
	l.grantor = addr
	body, err := l.call(ctx, protocol.ReqLockQueues)
	var granted protocol.LockedQueues
	if err == nil {
		err = protocol.DecodeBody(body, &granted)
	}
	if err != nil {
		return fmt.Errorf("lock %v: %w", l.queue, err)
	}
	if !slices.Contains(granted.Queues, l.wireQueue(l.queue)) {
		l.refused.Store(true)
		l.grantor = ""
		return errLockedByOther
	}
	l.renewed.Store(asked)
	l.refused.Store(false)
	return nil
}

// hold renews the lock until ctx ends, or calls lost as soon as it cannot be trusted.
func (l *queueLock) hold(ctx context.Context, lost func(error)) {
	interval := min(l.lockLifetime/8, maxRenewalInterval)
	timer := time.NewTimer(interval)
	defer timer.Stop()
	var failure error
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-l.renewNow:
		}
		// A lock that lapsed may have had another owner since, even if it can be had again.
		if remaining := l.remaining(); remaining > 0 {
			attempt, cancel := context.WithTimeout(ctx, remaining)
			failure = l.acquire(attempt)
			cancel()
		}
		switch {
		case ctx.Err() != nil:
			return
		case !l.valid():
			lost(failure)
			return
		case failure != nil:
			timer.Reset(min(interval, lastBackoff/2, l.remaining()))
		default:
			timer.Reset(interval)
		}
	}
}

// release reports whether the broker is known not to hold the lock for this member.
func (l *queueLock) release() bool {
	l.refused.Store(true)
	if l.grantor == "" {
		return true
	}
	_, err := l.call(context.Background(), protocol.ReqUnlockQueues)
	if err != nil {
		l.in.Log().WithField("group", l.group).WithError(err).Debugf("cannot unlock %v", l.queue)
	}
	return err == nil
}

func (l *queueLock) call(ctx context.Context, code int32) ([]byte, error) {
	body := protocol.LockQueues{Group: l.wireGroup, ClientID: l.in.ClientID(), Queues: []protocol.Queue{l.wireQueue(l.queue)}}
	response, err := l.in.Do(ctx, l.grantor, protocol.NewRequest(code, nil, protocol.EncodeBody(body)))
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
