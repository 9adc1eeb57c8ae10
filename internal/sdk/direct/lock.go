package direct

import (
	"context"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// queueLock implements [transport.Lock].
type queueLock struct {
	group *consumerGroup
	queue protocol.Queue
	// grantor is the master that may have granted the lock, even without an answer.
	// It is kept because a broker can leave the routes and live on.
	grantor string
}

func (r *queueReader) NewLock(q rocketmq.Queue) transport.Lock {
	return &queueLock{group: r.consumerGroup, queue: r.wireQueue(q)}
}

func (l *queueLock) Acquire(ctx context.Context) (bool, error) {
	addr, err := l.group.in.Master(ctx, l.queue)
	if err != nil {
		return false, classify(err)
	}
	l.grantor = addr
	var granted protocol.LockedQueues
	if err := query(ctx, l.group.in, addr, l.request(protocol.ReqLockQueues), &granted); err != nil {
		return false, classify(err)
	}
	if !slices.Contains(granted.Queues, l.queue) {
		l.grantor = ""
	}
	return l.grantor != "", nil
}

func (l *queueLock) Release(ctx context.Context) error {
	if l.grantor == "" {
		return nil
	}
	_, err := l.group.in.Do(ctx, l.grantor, l.request(protocol.ReqUnlockQueues))
	return classify(err)
}

func (l *queueLock) request(code int32) *remoting.Command {
	body := protocol.LockQueues{Group: l.group.name, ClientID: l.group.in.ClientID(), Queues: []protocol.Queue{l.queue}}
	return protocol.NewRequest(code, nil, protocol.EncodeBody(body))
}
