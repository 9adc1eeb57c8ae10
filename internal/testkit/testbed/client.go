package testbed

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

// Client returns a new client of the cluster, which is closed when the test ends.
func (b *Bed) Client(t testing.TB, options ...rocketmq.Option) *rocketmq.Client {
	t.Helper()
	return b.client(t, rocketmq.NewClient, b.NameServer, options)
}

// GRPCClient is Client for the cluster's gRPC port.
func (b *Bed) GRPCClient(t testing.TB, options ...rocketmq.Option) *rocketmq.Client {
	t.Helper()
	b.Require(t, GRPC)
	return b.client(t, rmqgrpc.NewClient, b.GRPC, options)
}

func (b *Bed) client(t testing.TB, newClient func(string, ...rocketmq.Option) (*rocketmq.Client, error), addr string, options []rocketmq.Option) *rocketmq.Client {
	t.Helper()
	var access []rocketmq.Option
	if b.AccessKey != "" {
		access = append(access, rocketmq.WithCredentials(b.AccessKey, b.SecretKey))
	}
	if b.TLS != nil {
		access = append(access, rocketmq.WithTLS(b.TLS))
	}
	c, err := newClient(addr, append(access, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), b.Patience)
		defer cancel()
		assert.NoError(t, c.Close(ctx))
	})
	return c
}
