// Package direct is the transport over the remoting protocol: it finds brokers through the NameServers and talks to them.
package direct

import (
	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// Transport implements [transport.Transport]. It keeps no state of its own.
type Transport struct{ in *instance.MQClientInstance }

var _ transport.Transport = Transport{}

// Lacks implements [transport.Features]. The remoting protocol has them all.
func (Transport) Lacks(transport.Feature) error { return nil }

// Of returns the transport over a client's connections.
func Of(client *rocketmq.Client) Transport { return Transport{convert.Instance(client)} }
