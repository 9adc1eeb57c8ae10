package retry

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestVerdictOnAFailure(t *testing.T) {
	t.Parallel()
	cause := errors.New("cause")
	policy := Policy{Delay: func(attempt int) time.Duration { return time.Duration(attempt) }, Limit: func(context.Context, *rocketmq.Delivery) int { return 16 }}
	judge := func(err error, attempt int) Verdict {
		return policy.Judge(t.Context(), &rocketmq.Delivery{Attempt: attempt}, err)
	}
	require.Equal(t, Verdict{Again, 16, cause}, judge(cause, 16))
	require.Equal(t, DeadLetter, judge(cause, 17).Action, "16 retries make 17 deliveries")
	require.Equal(t, DeadLetter, judge(&Verdict{Delay: time.Second}, 17).Action)
	require.Equal(t, DeadLetter, judge(fmt.Errorf("wrapped: %w", &Verdict{Action: DeadLetter}), 1).Action)
	require.Equal(t, Wait, judge(&Verdict{Action: Wait}, 17).Action)
	require.Equal(t, time.Hour, judge(&Verdict{Delay: time.Hour}, 1).Delay)
	require.ErrorIs(t, &Verdict{Cause: cause}, cause)
}

func TestADelayRoundsUpToALevel(t *testing.T) {
	t.Parallel()
	for delay, level := range map[time.Duration]int{0: 1, time.Second: 1, time.Second + 1: 2, time.Minute: 5, 2 * time.Hour: 18, 99 * time.Hour: 18} {
		require.Equal(t, level, Level(delay), delay)
	}
}

func TestReasonIsTheHandlersOwnText(t *testing.T) {
	asked := &Verdict{Action: DeadLetter, Cause: errors.New("no stock")}
	require.Equal(t, "no stock", (&Verdict{Cause: asked}).Reason())
	require.Empty(t, (&Verdict{Cause: &Verdict{}}).Reason())
	require.Equal(t, "<nil>", (&Verdict{Cause: (*os.PathError)(nil)}).Reason(), "its Error method panics")
}
