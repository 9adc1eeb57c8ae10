package direct_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestAnOverduePullIsRepeatedOnlyIfThereIsAMessageForIt(t *testing.T) {
	t.Parallel()
	var end int64
	pulls, looks := 0, 0
	broker := scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		switch request.Code {
		case protocol.ReqMaxOffset:
			if looks++; looks == 2 {
				end = 1
			}
			return protocol.NewResponse(protocol.Success, &protocol.OffsetResponse{Offset: end}, nil)
		case protocol.ReqPull:
			if pulls++; pulls == 1 || end == 0 {
				return nil
			}
			record := protocol.Record{Topic: []byte("T"), Body: []byte("x")}
			return protocol.NewResponse(protocol.Success, &protocol.PullResponse{NextOffset: 1, MaxOffset: 1}, record.Append(nil))
		}
		return scripted.Accept(request)
	})
	// With this timeout, the first pull would not end by itself.
	client, err := rocketmq.NewClient(scripted.NameServer(t, scripted.Route(1, broker.Addr)).Addr, rocketmq.WithRequestTimeout(time.Hour))
	require.NoError(t, err)
	defer client.Close(t.Context())
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()

	request := transport.PullRequest{Queue: rocketmq.Queue{Topic: "T", Broker: "broker-a"}, PullRange: transport.PullRange{Max: 1}, Hold: time.Millisecond}
	result, err := queuesOf(t, client).Pull(ctx, request)
	require.NoError(t, err)
	require.Len(t, result.Deliveries, 1)
	require.Equal(t, 2, broker.Count(protocol.ReqPull))
}

func queuesOf(t *testing.T, client *rocketmq.Client) transport.Queues {
	group, err := direct.Of(client).Group("g")
	require.NoError(t, err)
	return group.Queues()
}
