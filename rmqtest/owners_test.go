package rmqtest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestLocksAndResetsOutliveAFailover(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithReplicas(3), rmqtest.WithTopic("orders", 1))
	pool := remoting.NewPool(remoting.Config{})
	defer pool.Close()
	ask := func(code int32, header protocol.Header, body []byte) (response *remoting.Command) {
		cluster.WaitUntil("an answer from the master", func() bool { // A loaded machine may elect again.
			conn, err := pool.Get(t.Context(), cluster.Leader().Addr())
			if err != nil {
				return false
			}
			response, err = conn.Call(t.Context(), protocol.NewRequest(code, header, body), time.Minute)
			return err == nil && response.Code == protocol.Success
		})
		return response
	}
	locks := func(client string) bool {
		request := protocol.LockQueues{Group: "g", ClientID: client, Queues: []protocol.Queue{{Topic: "orders"}}}
		var granted protocol.LockedQueues
		require.NoError(t, protocol.DecodeBody(ask(protocol.ReqLockQueues, nil, protocol.EncodeBody(request)).Body, &granted))
		return len(granted.Queues) == 1
	}
	commit := &protocol.CommitOffsetRequest{Group: "g", Topic: "orders", Offset: 7}
	require.True(t, locks("a"))
	ask(protocol.ReqCommitOffset, commit, nil)
	ask(protocol.ReqResetOffsets, &protocol.ResetOffsetsRequest{Group: "g", Topic: "orders"}, nil)

	cluster.Leader().Crash()
	require.False(t, locks("b"))
	require.True(t, locks("a"))
	ask(protocol.ReqCommitOffset, commit, nil)
	var stored protocol.OffsetResponse
	require.NoError(t, protocol.DecodeHeader(ask(protocol.ReqQueryOffset, &protocol.QueryOffsetRequest{Group: "g", Topic: "orders"}, nil), &stored))
	require.Zero(t, stored.Offset, "a consumer that has not heard of the reset undid it")
}
