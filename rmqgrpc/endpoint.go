package rmqgrpc

import (
	"context"
	"slices"
	"strings"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// endpoint is a set of proxies of which any will do.
type endpoint struct {
	transport *grpcTransport
	// name is the list of addresses, or empty for those that the application gave.
	name      string
	addresses func(context.Context) ([]string, error)
	preferred atomic.String
}

func (t *grpcTransport) endpointAt(addresses []string) *endpoint {
	return &endpoint{transport: t, name: strings.Join(addresses, ";"), addresses: func(context.Context) ([]string, error) { return addresses, nil }}
}

// do makes a call on the preferred proxy, and on the others in turn as long as it surely has not been sent.
func (e *endpoint) do(ctx context.Context, call func(*conn) error) error {
	addresses, err := e.addresses(ctx)
	if err != nil {
		return &transport.Error{Err: err, Failure: transport.Unreachable}
	}
	first := max(slices.Index(addresses, e.preferred.Load()), 0)
	for i := range addresses {
		c, closed := e.transport.conn(addresses[(first+i)%len(addresses)])
		if closed != nil {
			return closed
		}
		err = call(c)
		failure := transport.ErrorOf(err)
		if failure.Failure != transport.Unreachable || ctx.Err() != nil {
			break
		}
		e.preferred.Store(addresses[(first+i+1)%len(addresses)])
		if failure.MayHaveApplied {
			break
		}
	}
	return err
}
