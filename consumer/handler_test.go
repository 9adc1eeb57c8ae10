package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
)

var errBadRow = errors.New("bad row")

func actionOf(t *testing.T, err error) retry.Action {
	t.Helper()
	require.Error(t, err)
	if v := (*retry.Verdict)(nil); errors.As(err, &v) {
		return v.Action
	}
	return retry.Again
}

func TestJSONMakesADeadLetterOfWhatItCannotDecode(t *testing.T) {
	t.Parallel()
	type order struct{ ID int }
	var got []order
	handler := JSON(func(_ context.Context, _ *rocketmq.Delivery, o order) error {
		got = append(got, o)
		return errBadRow
	})
	require.Equal(t, errBadRow, handler(t.Context(), copyOf("T", "1", `{"id": 7, "new": true}`)))
	for _, body := range []string{``, `{"id": 7} x`, `{"id": "7"}`} {
		require.Equal(t, retry.DeadLetter, actionOf(t, handler(t.Context(), copyOf("T", "1", body))), body)
	}
	require.ErrorAs(t, handler(t.Context(), copyOf("T", "1", `[]`)), new(*json.UnmarshalTypeError))
	require.Equal(t, []order{{7}}, got)
}

func TestByTagFailsAnUnknownTag(t *testing.T) {
	t.Parallel()
	handler := ByTag(map[string]Handler{"paid": func(context.Context, *rocketmq.Delivery) error { return errBadRow }})
	tagged := func(tag string) error {
		return handler(t.Context(), &rocketmq.Delivery{Message: rocketmq.Message{Tag: tag}})
	}
	require.Equal(t, errBadRow, tagged("paid"))
	require.ErrorContains(t, tagged("Paid"), `no handler for the tag "Paid", only for ["paid"]`)
	require.Equal(t, retry.Again, actionOf(t, tagged("")))
}

// batchOf makes a message of each word. Its id and body are the word, and its key the first letter.
func batchOf(words string) (batch []*rocketmq.Delivery) {
	for word := range strings.FieldsSeq(words) {
		d := copyOf("T", word, word)
		d.ShardingKey = word[:1]
		batch = append(batch, d)
	}
	return batch
}

// callBatch returns the calls that the handler got, and the result that the dispatcher would.
func callBatch(t *testing.T, words string, handler BatchHandler, options ...PushOption) (calls []string, _ error) {
	c, err := newCore(unconnectedClient(t), "g", options, PushOption.applyPush)
	require.NoError(t, err)
	h, err := c.batch(func(ctx context.Context, batch []*rocketmq.Delivery) error {
		var bodies []string
		for _, d := range batch {
			bodies = append(bodies, string(d.Body))
		}
		calls = append(calls, strings.Join(bodies, " "))
		return handler(ctx, batch)
	})
	require.NoError(t, err)
	err = h.Batch(c.handlerContext(t.Context()), batchOf(words))
	return calls, err
}

func returning(err error) BatchHandler {
	return func(context.Context, []*rocketmq.Delivery) error { return err }
}

func TestOnlyABatchErrorThatFitsGivesOutcomes(t *testing.T) {
	t.Parallel()
	each := &BatchError{Errors: []error{nil, DeadLetter(errBadRow)}}
	_, err := callBatch(t, "a b", returning(fmt.Errorf("insert: %w", each)))
	require.Equal(t, each, err)
	require.ErrorIs(t, err, errBadRow)

	_, err = callBatch(t, "a b", returning(&BatchError{Errors: make([]error, 2)}))
	require.NoError(t, err)

	_, err = callBatch(t, "a b c", returning(each))
	require.ErrorContains(t, err, "2 entries for 3 messages")
	require.Nil(t, outcomesIn(err))
	require.Equal(t, retry.Again, actionOf(t, err))

	_, err = callBatch(t, "a b", returning(errors.Join(each, errors.New("commit failed"))))
	require.Nil(t, outcomesIn(err))
	require.Equal(t, retry.Again, actionOf(t, err))
}

func TestMiddlewareSeesEachMessageOfABatchAndItsOutcome(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	middleware := func(next Handler) Handler {
		return func(ctx context.Context, d *rocketmq.Delivery) error {
			switch d.ID {
			case "skip":
				return nil
			case "panic":
				panic("in middleware")
			}
			changed := *d
			changed.Body = []byte(strings.ToUpper(d.ID))
			err := next(ctx, &changed)
			seen.Store(d.ID, err)
			return err
		}
	}
	calls, err := callBatch(t, "a skip b panic", returning(&BatchError{Errors: []error{nil, errBadRow}}), WithMiddleware(middleware))
	require.Equal(t, []string{"A B"}, calls)
	errs := outcomesIn(err).Errors
	require.Equal(t, []error{nil, nil, errBadRow}, errs[:3])
	require.ErrorAs(t, errs[3], new(*PanicError))
	outcome, _ := seen.Load("b")
	require.Equal(t, errBadRow, outcome)
}

func TestMiddlewareThatHoldsALockOrTriesAgainStillGetsEveryMessageThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := make(chan struct{}, 2)
		limited := func(next Handler) Handler {
			return func(ctx context.Context, d *rocketmq.Delivery) error {
				slots <- struct{}{}
				defer func() { <-slots }()
				return next(ctx, d)
			}
		}
		calls, err := callBatch(t, "a b c", returning(nil), WithMiddleware(limited))
		require.NoError(t, err)
		require.Equal(t, []string{"a b", "c"}, calls)

		twice := func(next Handler) Handler {
			return func(ctx context.Context, d *rocketmq.Delivery) error {
				if next(ctx, d) == nil {
					return nil
				}
				return next(ctx, d)
			}
		}
		calls, err = callBatch(t, "a b", returning(errBadRow), WithMiddleware(twice))
		require.Equal(t, &BatchError{Errors: []error{errBadRow, errBadRow}}, err)
		require.Equal(t, []string{"a b", "a b"}, calls)
	})
}

func TestAPanicInABatchHandlerLeavesNoMiddlewareWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The bubble fails if a goroutine is left.
		require.PanicsWithValue(t, "in the handler", func() {
			_, _ = callBatch(t, "a b", func(context.Context, []*rocketmq.Delivery) error { panic("in the handler") }, WithMiddleware(Deduplicate(dedupStore(t, 9))))
		})
	})
}

func TestDeduplicationOfBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dedup, began := WithMiddleware(Deduplicate(dedupStore(t, 9))), time.Now()
		calls, err := callBatch(t, "a1 b1 a1 c1", returning(nil), dedup)
		require.NoError(t, err)
		require.Equal(t, []string{"a1 b1", "c1"}, calls)
		require.Zero(t, time.Since(began))

		// What follows a failure of its key is not remembered, whatever the handler says of it.
		_, err = callBatch(t, "a2 b2 a3", returning(&BatchError{Errors: []error{errBadRow, nil, nil}}), dedup, WithOrderedByKey())
		require.Equal(t, &BatchError{Errors: []error{errBadRow, nil, errEarlierFailed}}, err)
		calls, _ = callBatch(t, "a1 a2 b2 a3", returning(nil), dedup, WithOrderedByKey())
		require.Equal(t, []string{"a2 a3"}, calls)
	})
}

type downStore struct {
	DedupStore
	asked int
}

func (s *downStore) Seen(context.Context, string) (bool, error) {
	s.asked++
	return false, errors.New("down")
}

func TestABatchAsksAStoreThatIsDownOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(downStore)
		calls, err := callBatch(t, "a b c", returning(nil), WithMiddleware(Deduplicate(store)))
		require.Empty(t, calls)
		require.Equal(t, 1, store.asked)
		for i := range 3 {
			require.Equal(t, retry.Wait, actionOf(t, outcomeAt(err, i)))
		}
	})
}

func TestUnderAnOrderTheHandlerGetsNothingBehindWhatMiddlewareFailed(t *testing.T) {
	t.Parallel()
	picky := WithMiddleware(func(next Handler) Handler {
		return func(ctx context.Context, d *rocketmq.Delivery) error {
			if d.ID == "a2" {
				return errBadRow
			}
			return next(ctx, d)
		}
	})
	for want, order := range map[string]PushOption{"a1": WithOrdered(), "a1 b1": WithOrderedByKey(), "a1 b1 a3": WithWorkers(1)} {
		calls, _ := callBatch(t, "a1 a2 b1 a3", returning(nil), picky, order)
		require.Equal(t, []string{want}, calls)
	}
}

func TestMiddlewareCannotJudgeWhatOnlyFollowsAFailure(t *testing.T) {
	t.Parallel()
	dead := DeadLetter(nil)
	givesUp := WithMiddleware(func(next Handler) Handler {
		return func(ctx context.Context, d *rocketmq.Delivery) error {
			if next(ctx, d) != nil {
				return dead
			}
			return nil
		}
	})
	for _, first := range []error{errBadRow, dead} {
		_, err := callBatch(t, "a1 a2 a3", returning(&BatchError{Errors: []error{first, errBadRow, nil}}), givesUp, WithOrdered())
		require.Equal(t, &BatchError{Errors: []error{dead, errEarlierFailed, errEarlierFailed}}, err)
	}
}
