package machine_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
)

func TestAlarmWorksOnlyWhileStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, logged := test.NewNullLogger()
		env := &machine.Env{Clock: clock.Real(), Logger: logger}
		var rounds atomic.Int64
		var failure atomic.Error
		alarm := machine.NewAlarm(env, "work", func(context.Context, int64) (int64, error) {
			rounds.Inc()
			return machine.Never, failure.Load()
		})
		roundsIn := func(d time.Duration) int {
			time.Sleep(d)
			synctest.Wait()
			return int(rounds.Swap(0))
		}

		alarm.RunBy(env.Now())
		require.Zero(t, roundsIn(time.Hour))
		alarm.Start()
		require.Equal(t, 1, roundsIn(time.Hour))

		alarm.RunBy(env.Now() + 300)
		alarm.RunBy(env.Now() + 100)
		alarm.RunBy(env.Now() + 200)
		require.Zero(t, roundsIn(99*time.Millisecond))
		require.Equal(t, 1, roundsIn(time.Millisecond))

		alarm.RunBy(env.Now() + 100)
		alarm.Stop()
		require.Zero(t, roundsIn(time.Hour))

		failure.Store(errors.New("disk full"))
		alarm.Start()
		require.Equal(t, 4, roundsIn(3*time.Second), "a failure is retried every second")
		require.Len(t, logged.AllEntries(), 1, "and logged once")
		alarm.Stop()
	})
}
