package promrmq

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestMembersThatSeeTheSameLagCountItOnce(t *testing.T) {
	o := &observer{metrics: newMetrics(), namespace: "eu"}
	for _, lag := range []int64{90, 100} {
		o.onJoin(&rocketmq.MemberInfo{Group: "billing", Backlog: func() []rocketmq.Backlog {
			return []rocketmq.Backlog{
				{Queue: rocketmq.Queue{Topic: "orders", Broker: "a", ID: -1}, Lag: lag},
				{Queue: rocketmq.Queue{Topic: "orders", Broker: "b", ID: -1}, Lag: 5},
				{Queue: rocketmq.Queue{Topic: "%RETRY%billing", Broker: "a"}, Lag: 1},
			}
		}})
	}
	require.NoError(t, testutil.CollectAndCompare(o.metrics, strings.NewReader(`
# HELP rocketmq_client_lag_messages Unfinished messages in the queues that this process reads, as last seen.
# TYPE rocketmq_client_lag_messages gauge
rocketmq_client_lag_messages{consumer_group="eu%billing",topic="%RETRY%eu%billing"} 1
rocketmq_client_lag_messages{consumer_group="eu%billing",topic="eu%orders"} 105
`), "rocketmq_client_lag_messages"))
}
