package contract_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// methods are what a hook can call and the consumer might wait for.
func methods(s *scene) map[string]func(context.Context, *member) error {
	return map[string]func(context.Context, *member) error{
		"WaitReady":    func(ctx context.Context, m *member) error { return m.WaitReady(ctx) },
		"Unsubscribe":  func(ctx context.Context, m *member) error { return m.unsubscribe(ctx, s.Topic) },
		"Close":        func(ctx context.Context, m *member) error { return m.Close(ctx) },
		"Client.Close": func(ctx context.Context, m *member) error { return m.client.Close(ctx) },
	}
}

func TestAnAssignmentHookMayCallAnyMethod(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		callEachMethod(s, func(call func(context.Context, *member)) setup { return setup{onAssigned: call} })
	})
}

func TestAnEventHandlerMayCallAnyMethod(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		callEachMethod(s, func(call func(context.Context, *member)) setup {
			return setup{onEvent: func(m *member, e rocketmq.Event) {
				if e.Kind == consumer.EventAssigned {
					call(context.Background(), m)
				}
			}}
		})
	})
}

func callEachMethod(s *scene, withHook func(call func(context.Context, *member)) setup) {
	for name, method := range methods(s) {
		var once sync.Once
		returned := make(chan error, 1)
		m := s.start(withHook(func(ctx context.Context, m *member) { once.Do(func() { returned <- method(ctx, m) }) }))
		select {
		case err := <-returned:
			require.NoError(s.T, err, name)
		case <-s.Context(s.T).Done():
			require.FailNow(s.T, name+" did not return")
		}
		require.NoError(s.T, m.client.Close(s.Context(s.T)), name)
	}
}

func TestCloseKeepsToItsContextWhileAHookHangs(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		entered, release := make(chan struct{}), make(chan struct{})
		defer close(release)
		m := s.start(setup{onAssigned: func(context.Context, *member) {
			close(entered)
			<-release
		}})
		<-entered
		ctx, cancel := context.WithTimeout(s.Context(s.T), 10*time.Millisecond)
		defer cancel()
		if err := m.Close(ctx); err != nil {
			require.ErrorIs(s.T, err, context.DeadlineExceeded)
		}
		// The shutdown ends although the hook still hangs. Until it has, the client's Close would repeat its error.
		patience := s.Context(s.T)
		_ = m.Close(patience)
		require.NoError(s.T, patience.Err())
	})
}

func TestWaitReadySaysWhatHoldsItUp(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		missing := s.beside(s.Group, testbed.Name(s.T))
		m := missing.start(setup{})
		missing.AwaitEvent(consumer.EventTopicMissing)
		ctx, cancel := context.WithTimeout(s.Context(s.T), time.Millisecond)
		defer cancel()
		err := m.WaitReady(ctx)
		require.ErrorIs(s.T, err, context.DeadlineExceeded)
		require.ErrorIs(s.T, err, rocketmq.ErrTopicNotFound)
		require.ErrorContains(s.T, err, "topic "+missing.Topic)
	})
}

// fullStore takes a start, and nothing after it.
type fullStore struct{ consumer.OffsetStore }

var errFull = errors.New("the disk is full")

func (f fullStore) Save(ctx context.Context, group string, offsets map[rocketmq.Queue]int64) error {
	for _, offset := range offsets {
		if offset > 0 {
			return errFull
		}
	}
	return f.OffsetStore.Save(ctx, group, offsets)
}

func TestEveryCloseReturnsTheOutcomeOfTheFirst(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		u, want := setup{store: fullStore{s.file}}, errFull
		switch {
		case s.kind.pops() && s.kind.hasHandlers():
			u.store, want = nil, consumer.ErrDrainTimeout
			u.handlerOptions = []consumer.HandlerOption{consumer.WithDrainTimeout(time.Millisecond)}
			u.handle = func(ctx context.Context, d *rocketmq.Delivery) error {
				s.done.Add(d)
				<-ctx.Done()
				return ctx.Err()
			}
		case s.kind.pops():
			want = nil // It has neither commits nor handlers to fail.
		}
		m := s.start(u).ready()
		s.Send("a")
		s.expect("a")
		s.Until("the message to be finished", func() bool { return s.kind.pops() || s.queuesOf(m)[0].Offset == 1 })
		first := m.Close(s.Context(s.T))
		require.ErrorIs(s.T, first, want)
		m.halt()
		require.Equal(s.T, first, m.Close(s.Context(s.T)))
		require.ErrorIs(s.T, m.WaitReady(s.Context(s.T)), rocketmq.ErrClosed)
	})
}

func TestAGroupThatIsDeniedWaitsSaysWhyAndResumes(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		s.configureGroup(func(c *protocol.GroupConfig) { c.BroadcastEnabled, c.ConsumeEnabled = false, s.kind.broadcast })
		s.Send("a")
		m := s.start(setup{start: consumer.FromFirst()})
		m.awaitCause("permission denied")
		require.Empty(s.T, s.doneBodies())
		s.configureGroup(func(*protocol.GroupConfig) {})
		s.expectOnly("a")
	})
}
