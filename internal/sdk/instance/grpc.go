package instance

import (
	"context"
	"fmt"
)

// GRPC is the transport of a client that package rmqgrpc made. It also implements transport.Transport, which this
// package cannot name. The instance then keeps the client's settings, events and shutdown, and sends no frame.
type GRPC interface {
	Ping(context.Context) error
}

var errNoRemoting = fmt.Errorf("%w: gRPC has no administration; use a client from rocketmq.NewClient, with the NameServers' address", ErrUnsupported)

// UseGRPC must be called before the instance is shared.
func (in *MQClientInstance) UseGRPC(transport GRPC) { in.grpc = transport }

// GRPC returns nil for a client of the remoting protocol.
func (in *MQClientInstance) GRPC() GRPC { return in.grpc }

func (in *MQClientInstance) Config() Config { return in.config }

// Addresses returns what the client was given to dial, in an order that spreads clients over them.
func (in *MQClientInstance) Addresses(ctx context.Context) ([]string, error) {
	return in.nameServersByPreference(ctx)
}
