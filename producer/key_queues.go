package producer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// keyQueues lets one send per sharding key be in flight, first come first served.
// Brokers work on a connection's requests in parallel, so two in flight could swap.
type keyQueues struct {
	mu sync.Mutex
	// waiting has an entry for each key that is in flight, with those who are next.
	waiting map[string][]chan struct{}
}

// join returns nil if the key is now the caller's, or else a channel that is closed when it is.
func (l *keyQueues) join(key string) chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == nil {
		l.waiting = make(map[string][]chan struct{})
	}
	line, taken := l.waiting[key]
	if !taken {
		l.waiting[key] = nil
		return nil
	}
	turn := make(chan struct{})
	l.waiting[key] = append(line, turn)
	return turn
}

// acquire waits for the key. After a nil return the caller must release it.
func (l *keyQueues) acquire(ctx context.Context, key string, deadline time.Time) error {
	turn := l.join(key)
	if turn == nil {
		return nil
	}
	err := remoting.ErrTimeout
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Until(deadline)):
	}
	if !l.giveUp(key, turn) {
		l.release(key)
	}
	return fmt.Errorf("rocketmq: wait for earlier sends with the sharding key %.60q: %w", key, err)
}

// giveUp leaves the line, unless the turn has come meanwhile.
func (l *keyQueues) giveUp(key string, turn chan struct{}) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.Index(l.waiting[key], turn)
	if at >= 0 {
		l.waiting[key] = slices.Delete(l.waiting[key], at, at+1)
	}
	return at >= 0
}

func (l *keyQueues) release(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.waiting[key]
	if len(line) == 0 {
		delete(l.waiting, key)
		return
	}
	close(line[0])
	l.waiting[key] = line[1:]
}
