package rocketmq_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestHooksAreBuiltForTheirClient(t *testing.T) {
	var seen rocketmq.ClientInfo
	client, err := rocketmq.NewClient("127.0.0.1:1", rocketmq.WithHooksFor(func(info rocketmq.ClientInfo) (rocketmq.Hooks, error) {
		seen = info
		return rocketmq.Hooks{}, nil
	}), rocketmq.WithNamespace("eu"))
	require.NoError(t, err)
	require.Equal(t, rocketmq.ClientInfo{ID: client.ID(), Namespace: "eu"}, seen)
	require.NoError(t, client.Close(t.Context()))

	_, err = rocketmq.NewClient("127.0.0.1:1", rocketmq.WithHooksFor(func(rocketmq.ClientInfo) (rocketmq.Hooks, error) { return rocketmq.Hooks{}, io.EOF }))
	require.ErrorIs(t, err, io.EOF)
	_, err = rocketmq.NewClient("127.0.0.1:1", rocketmq.WithHooksFor(nil))
	require.ErrorContains(t, err, "WithHooksFor")
}
