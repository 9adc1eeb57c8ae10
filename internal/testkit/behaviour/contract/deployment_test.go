package contract_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
)

// sendKeyed stores the numbers below n, each under one of so many keys, and returns them as sorted text.
func (s *scene) sendKeyed(n, keys int) []string {
	bodies := stage.Names("", n)
	batch := make([]*rocketmq.Message, n)
	for i, body := range bodies {
		batch[i] = &rocketmq.Message{Topic: s.Topic, Body: []byte(body), ShardingKey: "key-" + strconv.Itoa(i%keys)}
	}
	_, err := s.Producer().SendBatch(s.Context(s.T), batch)
	require.NoError(s.T, err)
	return slices.Sorted(slices.Values(bodies))
}

func numberOf(d *rocketmq.Delivery) int {
	n, _ := strconv.Atoi(string(d.Body)) // A body that is no number fails the comparison of bodies.
	return n
}

// requireKeysInOrder applies to the kinds that keep an order.
func (s *scene) requireKeysInOrder() {
	s.T.Helper()
	byKey := map[string][]int{}
	for _, d := range s.done.All() {
		byKey[d.ShardingKey] = append(byKey[d.ShardingKey], numberOf(d))
	}
	for key, numbers := range byKey {
		require.True(s.T, !s.kind.ordered || slices.IsSorted(numbers), "%s: %v", key, numbers)
	}
}

func TestReplacingEveryMemberCancelsAndRepeatsNothing(t *testing.T) {
	eachKind(t, 4, func(s *scene) {
		var work atomic.Duration
		var cancelled stage.Log[error]
		work.Store(500 * time.Millisecond)
		deploy := func() running {
			var handled atomic.Bool
			r := s.start(setup{start: consumer.FromFirst(), handle: func(ctx context.Context, d *rocketmq.Delivery) error {
				if !s.kind.hasHandlers() {
					ctx = context.WithoutCancel(ctx) // It is the loop's own.
				}
				if handled.Store(true); syncx.Sleep(ctx, work.Load()) != nil {
					cancelled.Add(context.Cause(ctx))
				}
				return s.finish(ctx, d)
			}}).ready()
			// An ordered pop's queues may all be out with the others.
			s.Until("the new member's first call", func() bool { return handled.Load() || s.kind.pops() && s.kind.ordered })
			return r
		}
		backlog := 4000
		if s.kind.engine == popReceive { // It works on one message at a time, and makes two requests for each.
			backlog = 600
		}
		bodies := s.sendKeyed(backlog, 200)
		for _, old := range []running{deploy(), deploy(), deploy()} {
			deploy()
			old.halt()
			require.NoError(s.T, old.Close(s.Context(s.T)))
		}
		require.Less(s.T, s.done.Len(), len(bodies), "the backlog must outlast the deployment")
		work.Store(0)
		for done := 0; done < backlog; done = s.done.Len() {
			s.Until("more of the backlog", func() bool { return s.done.Len() > done })
		}
		require.Empty(s.T, cancelled.All())
		require.Equal(s.T, bodies, s.doneBodies())
		s.requireKeysInOrder()
	}, ownOffsets)
}
