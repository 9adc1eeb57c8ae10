package remoting

import (
	"context"
	"errors"
	"fmt"
)

var (
	// ErrNotSent marks a failure that came before the whole request was written, so the peer cannot have acted on it.
	// After any other failure of a call, it may have.
	ErrNotSent = errors.New("request not sent")
	// ErrTimeout means that no response came within a call's timeout. It also matches context.DeadlineExceeded.
	ErrTimeout error = timeoutError{}
	// ErrClosed means that the connection or pool is closed. The error that wraps it gives the cause.
	ErrClosed = errors.New("connection closed")
	// ErrSilentPeer is the cause when a connection was closed because nothing arrived on it for too long.
	ErrSilentPeer = errors.New("the peer stopped answering")
	// ErrMalformedFrame means that bytes do not form a frame.
	ErrMalformedFrame = errors.New("malformed frame")
	// ErrFrameTooLarge means that a frame exceeds MaxFrameSize.
	ErrFrameTooLarge = errors.New("frame over the 16 MiB limit")
)

type timeoutError struct{}

func (timeoutError) Error() string        { return "timed out" }
func (timeoutError) Timeout() bool        { return true }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }

// ResponseError is a server's refusal of a request.
type ResponseError struct {
	// Code is the response code, such as 17 for an unknown topic.
	Code int32
	// Remark is the server's own explanation.
	Remark string
	// Address is the host:port of the server that answered.
	Address string
}

// Error quotes the remark, which is the peer's text and may hold anything.
func (e *ResponseError) Error() string {
	server := e.Address
	if server == "" {
		server = "the server"
	}
	if e.Remark == "" {
		return fmt.Sprintf("%s answered code %d", server, e.Code)
	}
	return fmt.Sprintf("%s answered code %d: %q", server, e.Code, e.Remark)
}

// Is matches another ResponseError with the same code, whatever its remark and address.
func (e *ResponseError) Is(target error) bool {
	other, ok := target.(*ResponseError)
	return ok && other.Code == e.Code
}
