package consumer

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func dedupStore(t *testing.T, capacity int) *MemoryDedupStore {
	store, err := NewMemoryDedupStore(capacity)
	require.NoError(t, err)
	return store
}

func copyOf(topic, id, body string) *rocketmq.Delivery {
	return &rocketmq.Delivery{ID: id, Message: rocketmq.Message{Topic: topic, Body: []byte(body)}}
}

func TestOnlyASuccessCountsAsSeen(t *testing.T) {
	t.Parallel()
	calls, failure := 0, errors.New("failed")
	handler := Deduplicate(dedupStore(t, 10))(func(context.Context, *rocketmq.Delivery) error {
		switch calls++; calls {
		case 1:
			return failure
		case 2:
			panic("boom")
		}
		return nil
	})
	d := copyOf("T", "1", "x")
	assert.ErrorIs(t, handler(t.Context(), d), failure)
	assert.Panics(t, func() { _ = handler(t.Context(), d) })
	assert.NoError(t, handler(t.Context(), d))
	assert.NoError(t, handler(t.Context(), d))
	assert.Equal(t, 3, calls)

	for _, different := range []*rocketmq.Delivery{copyOf("U", "1", "x"), copyOf("T", "2", "x"), copyOf("T", "1", "y"), copyOf("T", "", "x"), copyOf("T", "", "x")} {
		require.NoError(t, handler(t.Context(), different))
	}
	assert.Equal(t, 8, calls)
}

func TestConcurrentCopyWaitsForTheOutcomeOfTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcomes, results := make(chan error), make(chan error, 3)
		calls := 0
		handler := Deduplicate(dedupStore(t, 10))(func(context.Context, *rocketmq.Delivery) error {
			calls++
			return <-outcomes
		})
		for range 3 {
			go func() { results <- handler(t.Context(), copyOf("T", "1", "x")) }()
		}
		synctest.Wait()
		assert.Equal(t, 1, calls)
		outcomes <- errors.New("failed")
		assert.Error(t, <-results)
		outcomes <- nil
		assert.NoError(t, errors.Join(<-results, <-results))
		assert.Equal(t, 2, calls)
	})
}

type brokenDedupStore struct{ seen, remember error }

func (s brokenDedupStore) Seen(context.Context, string) (bool, error) { return false, s.seen }
func (s brokenDedupStore) Remember(context.Context, string) error     { return s.remember }

func TestBrokenDedupStoreRetriesBeforeTheHandlerAndReportsAfterIt(t *testing.T) {
	t.Parallel()
	client, err := rocketmq.NewClient("127.0.0.1:1")
	require.NoError(t, err)
	defer client.Close(t.Context())
	var events []rocketmq.Event
	c, err := newCore(client, "g", []PushOption{WithEventHandler(func(e rocketmq.Event) { events = append(events, e) })}, PushOption.applyPush)
	require.NoError(t, err)
	calls, down := 0, errors.New("down")
	handle := func(store DedupStore) error {
		return Deduplicate(store)(func(context.Context, *rocketmq.Delivery) error {
			calls++
			return nil
		})(c.handlerContext(t.Context()), copyOf("T", "1", "x"))
	}

	assert.ErrorIs(t, handle(brokenDedupStore{seen: down}), down)
	assert.Zero(t, calls)
	assert.NoError(t, handle(brokenDedupStore{remember: down}))
	require.Len(t, events, 1)
	assert.Equal(t, EventNotRemembered, events[0].Kind)
}

func TestMemoryDedupStoreForgetsTheOldest(t *testing.T) {
	t.Parallel()
	store := dedupStore(t, 2)
	for _, key := range []string{"a", "b", "b", "c", "d"} {
		require.NoError(t, store.Remember(t.Context(), key))
	}
	for key, want := range map[string]bool{"a": false, "b": false, "c": true, "d": true} {
		seen, err := store.Seen(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, want, seen, key)
	}
	_, err := NewMemoryDedupStore(0)
	assert.ErrorContains(t, err, "capacity")
}

func TestACopyWithAnotherTraceContextIsADuplicate(t *testing.T) {
	t.Parallel()
	keyWith := func(properties map[string]string) string {
		d := copyOf("T", "1", "x")
		d.Properties = properties
		return idAndChecksum(d)
	}
	assert.Equal(t, keyWith(nil), keyWith(map[string]string{"traceparent": "a", "tracestate": "b"}))
	assert.NotEqual(t, keyWith(nil), keyWith(map[string]string{"order": "1"}))
}
