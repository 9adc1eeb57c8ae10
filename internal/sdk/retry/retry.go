// Package retry decides what becomes of a message that has failed, and how long to wait before another try.
package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

var (
	// ErrInPlace is the answer of a source that cannot have the broker retry a message. Whoever holds the message retries it.
	ErrInPlace = errors.New("the broker cannot retry this message")
	// ErrNotSubscribed is exported by the consumer package.
	ErrNotSubscribed = errors.New("consumer: not subscribed")
)

// Orphan is the failure of a retried message whose topic is no longer subscribed.
func Orphan(d *rocketmq.Delivery) error {
	return fmt.Errorf("%w to topic %s, for which a retry has come", ErrNotSubscribed, d.Topic)
}

// Action is what is done with a failed message.
type Action int

const (
	// Again counts the attempt and has the message delivered again.
	Again Action = iota
	// DeadLetter gives up on the message.
	DeadLetter
	// Wait is for a message that the handler never got. It stays where it is and keeps its attempt.
	Wait
)

// DefaultDelay leaves the delay to whoever retries the message.
const DefaultDelay time.Duration = -1

// Verdict is what becomes of a failed message. A handler asks for one by returning it as its error.
type Verdict struct {
	Action Action
	Delay  time.Duration
	Cause  error
}

func (v *Verdict) Error() string {
	text := [...]string{Again: "retry after " + v.Delay.String(), DeadLetter: "dead letter", Wait: "not attempted"}[v.Action]
	if v.Cause == nil {
		return text
	}
	return text + ": " + v.Cause.Error()
}

func (v *Verdict) Unwrap() error { return v.Cause }

// Reason is the text of the error behind the verdict, or empty. An Error method that panics does not get through.
func (v *Verdict) Reason() string {
	if asked, is := v.Cause.(*Verdict); is { //nolint:errorlint // The words of a wrapper belong to the reason.
		return asked.Reason()
	}
	if v.Cause == nil {
		return ""
	}
	return fmt.Sprintf("%s", v.Cause)
}

// IsDeadLetter reports whether a handler's result asks for one.
func IsDeadLetter(err error) bool {
	var v *Verdict
	return errors.As(err, &v) && v.Action == DeadLetter
}

// Policy is a consumer's rule for failures.
type Policy struct {
	// Delay returns the wait after an attempt, or DefaultDelay.
	Delay func(attempt int) time.Duration
	// Limit returns how many retries may follow a message's first attempt. It may ask the broker.
	Limit func(context.Context, *rocketmq.Delivery) int
}

// Judge decides what follows when an attempt at d has failed with err.
func (p Policy) Judge(ctx context.Context, d *rocketmq.Delivery, err error) Verdict {
	v := Verdict{Cause: err}
	if asked := (*Verdict)(nil); errors.As(err, &asked) {
		v.Action, v.Delay = asked.Action, asked.Delay
	} else {
		v.Delay = p.Delay(d.Attempt)
	}
	if v.Action == Again && d.Attempt > p.Limit(ctx, d) {
		v.Action = DeadLetter
	}
	return v
}

// levels lists the delays of a broker's levels 1 to 18, unless it is configured otherwise.
func levels() [18]time.Duration {
	const s, m, h = time.Second, time.Minute, time.Hour
	return [...]time.Duration{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h}
}

// Level is the lowest delay level that waits at least d, or else the highest.
func Level(d time.Duration) int {
	delays := levels()
	i, _ := slices.BinarySearch(delays[:], d)
	return min(i+1, len(delays))
}

// StandardDelay is the brokers' wait after an attempt: 10 s, 30 s, 1 m and so on.
func StandardDelay(attempt int) time.Duration {
	delays := levels()
	return delays[min(max(attempt, 1)+1, len(delays)-1)]
}

// The pauses between requests that fail. They are short enough to follow a failover within a second.
const (
	FirstPause = 50 * time.Millisecond
	Pause      = 200 * time.Millisecond
	LastPause  = 500 * time.Millisecond
)

// Backoff doubles its pause from FirstPause to LastPause. The zero value starts over.
type Backoff struct{ last time.Duration }

func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, FirstPause), LastPause)
	return b.last
}
