package group

import (
	"context"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	// askPause comes before each question to a member. The queues that are gained together then share it.
	askPause = 100 * time.Millisecond
	// unseenDrain is how long a member that cannot be asked gets for its drain, once it must have noticed the change.
	unseenDrain = time.Second
)

// AwaitTakeover returns when no other member is reading q, or after the drain timeout at the latest.
//
// It asks the members, and takes no lock: a dead member's lock would hold the queue for a minute,
// and on 5.x any lock of the group makes a dead letter of what is sent to its retry topic.
func (m *Member) AwaitTakeover(ctx context.Context, sub *Subscription, q rocketmq.Queue) {
	ctx, cancel := context.WithTimeout(ctx, m.Config.DrainTimeout)
	defer cancel()
	others := slices.DeleteFunc(slices.Clone(sub.Members()), func(id string) bool { return id == m.Owner.Client })
	_ = syncx.Each(len(others), others, func(other string) error {
		patience := m.Config.RebalanceInterval + unseenDrain
		silent := time.NewTimer(patience)
		defer silent.Stop()
		for pause := askPause; slices.Contains(sub.Members(), other); pause = min(pause+askPause/2, 5*askPause) {
			// Only a question of the same second is shared, since the answer to an older one may be lost.
			select {
			case answer := <-sub.questions.DoChan(fmt.Sprint(other, " ", time.Now().Unix()), m.question(sub, other, pause)):
				if answer.Err != nil {
					continue
				}
				if !slices.Contains(answer.Val.(transport.Peer).Reads, q) {
					return nil
				}
				silent.Reset(patience)
			case <-silent.C:
				return nil
			case <-ctx.Done():
				return nil
			}
		}
		return nil
	})
}

func (m *Member) question(sub *Subscription, other string, pause time.Duration) func() (any, error) {
	return func() (any, error) {
		ctx := m.Life.Context()
		if err := syncx.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		return m.Transport.Ask(ctx, sub.Topic.Name, other)
	}
}
