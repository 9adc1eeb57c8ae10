package broker

import (
	"errors"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func refuse(code int32, format string, args ...any) error {
	return machine.Refuse(code, format, args...)
}

// invalid blames err on the request.
func invalid(err error) error { return refuse(protocol.InvalidParameter, "%v", err) }

// denied refuses a request for want of a right. It passes nil on.
func denied(err error) error {
	if err == nil {
		return nil
	}
	return refuse(protocol.NoPermission, "%v", err)
}

// fail answers with err. Clients take "busy" and "not available" to mean that nothing was stored, so an outcome
// that is not known must stay a general error.
func fail(to listener.Responder, err error) {
	const maxRemark = 2048
	code := protocol.SystemError
	var refused *machine.Refusal
	switch {
	case errors.As(err, &refused):
		code = refused.Code
	case errors.Is(err, store.ErrConflict):
		code, err = protocol.SystemBusy, fmt.Errorf("%w: try again", err)
	case errors.Is(err, store.ErrOutcomeUnknown):
	case errors.Is(err, store.ErrBusy):
		code = protocol.SystemBusy
	case errors.Is(err, store.ErrDiskFull), errors.Is(err, store.ErrWriteFailed), errors.Is(err, store.ErrClosed), errors.Is(err, store.ErrNotLeader):
		code = protocol.ServiceNotAvailable
	case errors.Is(err, store.ErrInvalidEntry):
		code = protocol.MessageIllegal
	}
	to.Fail(code, fmt.Sprintf("%.*s", maxRemark, err))
}

// acknowledge answers with err, or with a bare success.
func acknowledge(to listener.Responder, err error) {
	if err != nil {
		fail(to, err)
	} else {
		to.Reply(&remoting.Command{})
	}
}

func success() *remoting.Command { return protocol.NewResponse(protocol.Success, nil, nil) }

func headerResponse(header protocol.Header) *remoting.Command {
	return protocol.NewResponse(protocol.Success, header, nil)
}

func bodyResponse[T any](body T) *remoting.Command {
	return protocol.NewResponse(protocol.Success, nil, protocol.EncodeBody(body))
}
