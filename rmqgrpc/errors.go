package rmqgrpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rocketmq.ErrUnsupported, fmt.Sprintf(format, args...))
}

func hasCode(err error, code rmqpb.Code) bool {
	return err != nil && errors.Is(err, &rocketmq.ResponseError{Code: int32(code)})
}

// failure describes a call that gRPC itself failed. ctx is the caller's, and sent is set if the call got a connection.
func (c *conn) failure(ctx context.Context, cause error, sent bool) error {
	e := &transport.Error{Failure: transport.Unreachable, MayHaveApplied: sent}
	s := status.Convert(cause)
	says := func(kind error) error { return fmt.Errorf("%w: proxy %s: %q", kind, c.addr, s.Message()) }
	switch code := s.Code(); {
	case c.transport.ctx.Err() != nil:
		e.Err, e.Failure = rocketmq.ErrClosed, transport.Refused
	case ctx.Err() != nil:
		e.Err = fmt.Errorf("wait for proxy %s: %w", c.addr, ctx.Err())
	case code == codes.DeadlineExceeded:
		e.Err = fmt.Errorf("wait for proxy %s: %w", c.addr, instance.ErrTimeout)
		if !sent {
			c.unreachable(e.Err)
		}
	case code == codes.Unavailable:
		e.Err = fmt.Errorf("proxy %s: %s%s", c.addr, s.Message(), c.hint(s.Message()))
		if dialErr := c.dialErr.Load(); dialErr != nil && !sent {
			e.Err = fmt.Errorf("connect to proxy %s: %w", c.addr, dialErr)
		}
		c.unreachable(e.Err)
	case code == codes.Unimplemented:
		*e = transport.Error{Err: says(rocketmq.ErrUnsupported)}
	case code == codes.Unauthenticated, code == codes.PermissionDenied:
		*e = transport.Error{Err: says(rocketmq.ErrPermissionDenied)}
	case code == codes.InvalidArgument:
		*e = transport.Error{Err: fmt.Errorf("proxy %s refused the call: %q", c.addr, s.Message())}
	default:
		e.Err, e.Failure = fmt.Errorf("proxy %s: gRPC status %s: %q", c.addr, code, s.Message()), transport.Busy
	}
	return e
}

// hint explains a server that took the connection and did not speak gRPC.
func (c *conn) hint(message string) string {
	switch {
	case !strings.Contains(message, "server preface"):
		return ""
	case c.transport.config.Transport.TLS == nil:
		return " (if it needs TLS, use WithTLS; if it is a NameServer, use rocketmq.NewClient)"
	}
	return " (it may want a client certificate)"
}

// refusal returns nil for the status OK, and otherwise an error that wraps a [*rocketmq.ResponseError].
func (c *conn) refusal(s *rmqpb.Status) error {
	if s.GetCode() == rmqpb.Code_OK {
		return nil
	}
	e := &transport.Error{Err: &rocketmq.ResponseError{Code: int32(s.GetCode()), Remark: s.GetMessage(), Address: c.addr}}
	var kind error
	// Apache's proxy passes most of a broker's refusals on as an internal error, with the broker's words.
	says := func(texts ...string) bool {
		return s.GetCode() == rmqpb.Code_INTERNAL_SERVER_ERROR && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(s.GetMessage(), text) })
	}
	switch code := s.GetCode(); {
	case code == rmqpb.Code_TOPIC_NOT_FOUND, says("not exist, apply first"):
		kind, e.Failure = rocketmq.ErrTopicNotFound, transport.Busy
	case code == rmqpb.Code_CONSUMER_GROUP_NOT_FOUND:
		kind = rocketmq.ErrGroupNotFound
	case code == rmqpb.Code_FORBIDDEN && strings.HasSuffix(s.GetMessage(), "able queue"):
		kind, e.Failure = rocketmq.ErrQueueUnavailable, transport.Busy
	case code == rmqpb.Code_UNAUTHORIZED, code == rmqpb.Code_FORBIDDEN, code == rmqpb.Code_PAYMENT_REQUIRED, says("no permission", "is forbidden"):
		kind = rocketmq.ErrPermissionDenied
	case code == rmqpb.Code_NOT_IMPLEMENTED, code == rmqpb.Code_UNSUPPORTED, code == rmqpb.Code_VERSION_UNSUPPORTED, says("timerWheelEnable"):
		kind = rocketmq.ErrUnsupported
	case code == rmqpb.Code_INVALID_RECEIPT_HANDLE:
		kind = transport.ErrLeaseEnded
	case code == rmqpb.Code_HA_NOT_AVAILABLE, code == rmqpb.Code_MASTER_PERSISTENCE_TIMEOUT, code == rmqpb.Code_SLAVE_PERSISTENCE_TIMEOUT:
		e.MayHaveApplied = true
		kind = rocketmq.ErrNotDurable
	case code == rmqpb.Code_TOO_MANY_REQUESTS, code == rmqpb.Code_UNRECOGNIZED_CLIENT_TYPE, code == rmqpb.Code_ILLEGAL_POLLING_TIME:
		e.Failure = transport.Busy
	case code == rmqpb.Code_PROXY_TIMEOUT, code == rmqpb.Code_REQUEST_TIMEOUT:
		kind, e.Failure, e.MayHaveApplied = instance.ErrTimeout, transport.Busy, true
	case code >= rmqpb.Code_BAD_REQUEST && code < rmqpb.Code_INTERNAL_ERROR, says("subscription failed"):
	default: // an internal error, results that differ, or no status at all
		e.Failure, e.MayHaveApplied = transport.Busy, true
	}
	if kind != nil {
		e.Err = fmt.Errorf("%w: %w", kind, e.Err)
	}
	return e
}
