// Package admin manages and inspects a RocketMQ cluster: topics, groups, offsets, messages, dead letters and access.
// It needs only a NameServer's address, and works with Apache RocketMQ 4.9 and 5.x and with the bundled broker.
//
// A call that spans servers asks them all at once, each within the client's request timeout. If some fail, or a broker
// has stopped and left the routes, it returns what the others gave together with a [*PartialError].
// So look at the result even when the error is not nil.
//
// With a namespace on the client, names are given and returned without it, and listings hold only that namespace.
package admin

import (
	"context"
	"errors"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Errors to test for with [errors.Is], besides those of the root package.
var (
	// ErrExists means that the topic, group or user to create is there already.
	ErrExists = errors.New("rocketmq: already exists")
	// ErrNotFound means that there is no such broker, group, client, message or key.
	// A missing topic is [rocketmq.ErrTopicNotFound].
	ErrNotFound = errors.New("rocketmq: not found")
)

// Admin makes administrative calls, and is safe for concurrent use. Keep one: it remembers the brokers that it has seen,
// and so can tell when one is missing (see [ErrBrokerMissing]).
type Admin struct {
	in    *instance.MQClientInstance
	ns    protocol.Namespace
	known *knownBrokers
}

// New returns an Admin for the client's cluster. Closing the client ends it.
func New(c *rocketmq.Client) *Admin {
	in := convert.Instance(c)
	return &Admin{in: in, ns: in.Namespace(), known: new(knownBrokers)}
}

// WithClient returns an Admin that uses another client of the same cluster, and shares the brokers that a has seen.
func (a *Admin) WithClient(c *rocketmq.Client) *Admin {
	other := New(c)
	other.known = a.known
	return other
}

func (a *Admin) do(ctx context.Context, addr string, code int32, header protocol.Header, body []byte) (*remoting.Command, error) {
	return a.in.Do(ctx, addr, protocol.NewRequest(code, header, body))
}

// slowTimeout outlasts the 10 s for which a broker waits for a client.
const slowTimeout = 12 * time.Second

// doSlow is do for a request on which the broker itself waits for others.
func (a *Admin) doSlow(ctx context.Context, addr string, code int32, header protocol.Header, body []byte) (*remoting.Command, error) {
	response, err := a.in.CallWithin(ctx, addr, protocol.NewRequest(code, header, body), max(slowTimeout, a.in.RequestTimeout()))
	if err != nil {
		return nil, err
	}
	return response, a.in.Refusal(addr, response)
}

// command is do for a change, whose answer holds nothing. Whoever changes a cluster also notes its brokers.
func (a *Admin) command(ctx context.Context, addr string, code int32, header protocol.Header, body []byte) error {
	if _, err := a.do(ctx, addr, code, header, body); err != nil {
		return err
	}
	if err := a.noteBrokers(ctx); err != nil { // The next change tries again.
		a.in.Log().WithError(err).Debug("not every NameServer took the notes of the brokers")
	}
	return nil
}

// query makes a request that has no body, and decodes the answer's.
func query[T any](ctx context.Context, a *Admin, addr string, code int32, header protocol.Header) (T, error) {
	return decodeBody[T](a.do(ctx, addr, code, header, nil))
}

func queryNameServer[T any](ctx context.Context, a *Admin, code int32, header protocol.Header) (T, error) {
	return decodeBody[T](a.in.CallNameServer(ctx, protocol.NewRequest(code, header, nil)))
}

// decodeBody reads an absent body as the zero value, which is how Apache's brokers send an empty list.
func decodeBody[T any](response *remoting.Command, err error) (body T, _ error) {
	if err == nil && len(response.Body) > 0 {
		err = protocol.DecodeBody(response.Body, &body)
	}
	return body, err
}

func hasCode(err error, code int32) bool { return errors.Is(err, &remoting.ResponseError{Code: code}) }

// timeOf turns the values that brokers use for "never" into the zero time.
func timeOf(millis int64) time.Time {
	if millis <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}
