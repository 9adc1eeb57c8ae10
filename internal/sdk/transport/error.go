package transport

import "errors"

// Failure is the kind of an [Error]. It says whether another try, or another broker, can help.
type Failure int

const (
	// Refused means that asking again cannot help until someone changes something.
	Refused Failure = iota
	// Busy means that the server answered and could not serve the request just now.
	Busy
	// Unreachable means that no answer came.
	Unreachable

	// Only sends fail in the ways below.

	// RefusedHere is Refused for this broker alone.
	RefusedHere
	// Misrouted means that the broker lacks the topic or the queue, so a newer route can help.
	Misrouted
	// Illegal is Refused for what the request holds, such as its size.
	Illegal
)

// Error is a request that failed. It reads as its cause, which errors.Is and errors.As still find.
type Error struct {
	Err     error
	Failure Failure
	// MayHaveApplied is set unless the request is known to have had no effect.
	MayHaveApplied bool
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// ErrorOf describes err, which may be nil. An error that is not the cluster's, such as an offset store's, counts as Refused.
func ErrorOf(err error) Error {
	if err == nil {
		return Error{}
	}
	if e := (*Error)(nil); errors.As(err, &e) {
		return Error{Err: err, Failure: e.Failure, MayHaveApplied: e.MayHaveApplied}
	}
	return Error{Err: err}
}

// FailureOf returns the kind of a failure, as [ErrorOf] does.
func FailureOf(err error) Failure { return ErrorOf(err).Failure }
