package machine

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
)

const (
	// Never is the time of work that does not exist.
	Never int64 = math.MaxInt64
	// RetryMillis is the pause after background work has failed.
	RetryMillis = 1000
	// maxSleepMillis bounds how late work can be after the wall clock has jumped.
	maxSleepMillis = 5000
)

// Round does some of the work that is due at now, and returns when more will be. Times are Unix milliseconds.
type Round func(ctx context.Context, now int64) (next int64, err error)

// Alarm runs a machine's background work when it is due, one round at a time. It works inside the clock's callback,
// so it has no goroutine while idle, and a test that advances the clock finds the work done.
type Alarm struct {
	env   *Env
	work  string
	round Round

	running sync.Mutex // held during rounds, and taken before mu
	failure string     // the last one logged

	mu     sync.Mutex
	ctx    context.Context // nil while stopped
	cancel context.CancelFunc
	timer  clock.Timer
	setFor int64
}

// NewAlarm returns a stopped alarm. Work names it in the log.
func NewAlarm(env *Env, work string, round Round) *Alarm {
	return &Alarm{env: env, work: work, round: round, setFor: Never}
}

// Start begins with a round at once. A broker calls it on becoming leader, and may do so again after Stop.
func (a *Alarm) Start() {
	a.mu.Lock()
	if a.ctx == nil {
		a.ctx, a.cancel = context.WithCancel(context.Background())
	}
	a.mu.Unlock()
	a.RunBy(0)
}

// Stop waits for the round in progress.
func (a *Alarm) Stop() {
	a.mu.Lock()
	if a.ctx != nil {
		a.cancel()
		a.ctx = nil
	}
	a.unset()
	a.mu.Unlock()
	a.running.Lock()
	defer a.running.Unlock()
	a.failure = ""
}

// RunBy makes sure of a round no later than due. It never blocks, so Apply may call it.
func (a *Alarm) RunBy(due int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx == nil || due >= a.setFor {
		return
	}
	a.unset()
	a.setFor = min(due, a.env.Now()+maxSleepMillis)
	a.timer = a.env.Clock.At(time.UnixMilli(a.setFor), a.run)
}

func (a *Alarm) unset() {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.timer, a.setFor = nil, Never
}

func (a *Alarm) run() {
	a.running.Lock()
	defer a.running.Unlock()
	a.mu.Lock()
	ctx := a.ctx
	a.unset()
	a.mu.Unlock()

	for ctx != nil && ctx.Err() == nil {
		var next int64
		err := a.env.OnPanic.Try(func() (err error) {
			next, err = a.round(ctx, a.env.Now())
			return err
		})
		if err != nil {
			if ctx.Err() == nil && err.Error() != a.failure {
				a.failure = err.Error()
				a.env.Logger.WithError(err).Errorf("%s failed; trying again every second", a.work)
			}
			a.RunBy(a.env.Now() + RetryMillis)
			return
		}
		if a.failure = ""; next > a.env.Now() {
			a.RunBy(next)
			return
		}
	}
}
