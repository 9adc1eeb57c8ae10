// Package endpoint finds the transport that a client was made with.
package endpoint

import (
	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// Transport returns the client's way to its cluster. The root package cannot import a transport,
// so a client that holds none stands for the direct one.
func Transport(client *rocketmq.Client) transport.Transport {
	if held, ok := convert.Instance(client).GRPC().(transport.Transport); ok {
		return held
	}
	return direct.Of(client)
}
