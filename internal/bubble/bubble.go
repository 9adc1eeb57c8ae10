// Package bubble tells whether code runs under testing/synctest.
package bubble

import (
	"errors"
	"time"
)

// ErrSocket refuses a socket of the system inside a bubble.
var ErrSocket = errors.New("a real socket would hang under testing/synctest, whose clock stands still while anything reads from one: " +
	"call rmqtest.Start inside the bubble, and use its Client or pass rocketmq.WithDialer(cluster.Dial)")

// Inside reports whether the calling goroutine is in a bubble. Only there does time.Now lack a monotonic reading,
// in the years that can have one.
func Inside() bool {
	now := time.Now()
	return now == now.Round(0) && now.Year() >= 2000 && now.Year() < 2157 //nolint:staticcheck // Equal ignores that reading.
}
