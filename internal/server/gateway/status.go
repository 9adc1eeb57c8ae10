package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// refusal is an error that has its status code.
type refusal struct {
	code rmqpb.Code
	text string
}

func (r *refusal) Error() string { return r.text }

func refuse(code rmqpb.Code, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// statusOf is how every failure travels. The call itself succeeds.
func statusOf(err error) *rmqpb.Status {
	if err == nil {
		return &rmqpb.Status{Code: rmqpb.Code_OK, Message: "OK"}
	}
	return &rmqpb.Status{Code: codeOf(err), Message: text(err.Error())}
}

func codeOf(err error) rmqpb.Code {
	var own *refusal
	switch e := transport.ErrorOf(err); {
	case errors.As(err, &own):
		return own.code
	case errors.Is(err, transport.ErrLeaseEnded):
		return rmqpb.Code_INVALID_RECEIPT_HANDLE
	case errors.Is(err, rocketmq.ErrPermissionDenied):
		return rmqpb.Code_FORBIDDEN
	case errors.Is(err, rocketmq.ErrTopicNotFound):
		return rmqpb.Code_TOPIC_NOT_FOUND
	case errors.Is(err, rocketmq.ErrGroupNotFound):
		return rmqpb.Code_CONSUMER_GROUP_NOT_FOUND
	case errors.Is(err, rocketmq.ErrUnsupported):
		return rmqpb.Code_UNSUPPORTED
	case answered(err, protocol.SlaveNotAvailable):
		return rmqpb.Code_HA_NOT_AVAILABLE
	case answered(err, protocol.FlushDiskTimeout):
		return rmqpb.Code_MASTER_PERSISTENCE_TIMEOUT
	case answered(err, protocol.FlushSlaveTimeout):
		return rmqpb.Code_SLAVE_PERSISTENCE_TIMEOUT
	case answered(err, protocol.SystemBusy), answered(err, protocol.FlowControl), answered(err, protocol.PollingFull):
		return rmqpb.Code_TOO_MANY_REQUESTS
	case e.Failure == transport.Illegal, e.Failure == transport.Refused && !e.MayHaveApplied && errors.As(err, new(*rocketmq.ResponseError)):
		return rmqpb.Code_BAD_REQUEST
	case errors.Is(err, context.DeadlineExceeded):
		return rmqpb.Code_PROXY_TIMEOUT
	}
	return rmqpb.Code_INTERNAL_SERVER_ERROR
}

// answered reports whether err is a broker's answer with that code.
func answered(err error, code int32) bool { return errors.Is(err, &rocketmq.ResponseError{Code: code}) }

// text makes a string that protobuf can carry. Remoting clients can store any bytes.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
