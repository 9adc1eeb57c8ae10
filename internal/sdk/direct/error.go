package direct

import (
	"context"
	"errors"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// classify makes a [transport.Error] of a request's error, which may be nil.
func classify(err error) error {
	if err == nil || errors.As(err, new(*transport.Error)) {
		return err
	}
	e := &transport.Error{Err: err}
	var refusal *remoting.ResponseError
	answered := errors.As(err, &refusal)
	switch {
	case errors.Is(err, rocketmq.ErrPermissionDenied), errors.Is(err, rocketmq.ErrUnsupported):
	case answered && refusal.Code == protocol.RelayTimeout: // A member has not answered the broker.
		e.Failure, e.MayHaveApplied = transport.Unreachable, true
	case answered && isTemporary(refusal.Code):
		e.Failure = transport.Busy
	case answered:
	default:
		e.MayHaveApplied = !errors.Is(err, remoting.ErrNotSent) && !errors.Is(err, rocketmq.ErrQueueUnavailable)
		switch {
		case errors.Is(err, rocketmq.ErrClosed):
		case !e.MayHaveApplied, errors.Is(err, remoting.ErrClosed), errors.Is(err, context.DeadlineExceeded):
			e.Failure = transport.Unreachable
		default: // such as an answer that cannot be read
			e.Failure = transport.Busy
		}
	}
	return e
}

func isTemporary(code int32) bool {
	switch code {
	case protocol.SystemError, protocol.SystemBusy, protocol.ServiceNotAvailable, protocol.SlaveNotAvailable,
		protocol.GoAway, protocol.FlowControl, protocol.PollingFull, protocol.TopicNotExist, protocol.NotLeaderForQueue:
		return true
	}
	return false
}
