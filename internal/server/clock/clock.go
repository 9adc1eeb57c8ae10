// Package clock is the time that delays, retries, pop leases and transaction
// checks run on. Heartbeats, locks and registrations use package time instead,
// so that a test which skips two hours does not expire its own clients.
package clock

import "time"

// Clock tells the time and runs functions when it comes.
type Clock interface {
	Now() time.Time
	// At calls f once, never before t and never on the goroutine that calls At.
	// It takes a time and not a duration, so that a jump between reading the
	// clock and setting the timer cannot make the timer late.
	At(t time.Time, f func()) Timer
}

// Timer is a call that At has scheduled.
type Timer interface {
	// Stop cancels the call. It returns false if the call has started or was
	// already cancelled, and does not wait for it.
	Stop() bool
}

// Real returns the system's clock.
func Real() Clock { return system{} }

type system struct{}

func (system) Now() time.Time { return time.Now() }

func (system) At(t time.Time, f func()) Timer { return time.AfterFunc(time.Until(t), f) }
