package metrics

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func get(t *testing.T, h http.Handler, path string, status int) string {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	require.Equal(t, status, w.Code, w.Body.String())
	return w.Body.String()
}

func TestMetricsFollowARunningBroker(t *testing.T) {
	t.Parallel()
	server, err := devserver.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close(context.Background())) })
	bed := testbed.At(server.NameServer(), testbed.Bundled)
	bed.CreateTopic(t, "orders", 1)
	client := bed.Client(t)
	p, err := producer.New(client)
	require.NoError(t, err)
	var sent producer.Result
	for range 5 {
		sent, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("x")})
		require.NoError(t, err)
	}
	pull, err := consumer.NewPull(client, "audit")
	require.NoError(t, err)
	_, err = pull.Pull(t.Context(), sent.Queue, rocketmq.All(), 0, 3)
	require.NoError(t, err)
	require.NoError(t, pull.UpdateOffset(sent.Queue, 1))
	require.NoError(t, pull.Close(t.Context()))

	text := get(t, Handler(server), "/metrics", http.StatusOK)
	const group = `{cluster="DefaultCluster",consumer_group="audit",is_retry="false",is_system="false",node_id="broker-a",node_type="broker",topic="orders"} `
	for _, line := range []string{
		`messages_in_total{cluster="DefaultCluster",is_system="false",node_id="broker-a",node_type="broker",topic="orders"} 5`,
		`put_latency_seconds_count{cluster="DefaultCluster",node_id="broker-a",node_type="broker"} 5`,
		"messages_out_total" + group + "3", "consumer_lag_messages" + group + "4", "consumer_inflight_messages" + group + "2",
	} {
		require.Contains(t, text, "\nrocketmq_"+line+"\n")
	}
	require.Equal(t, "ok\n", get(t, Handler(server), "/healthz", http.StatusOK))
}

type fixedBroker struct {
	snapshot broker.Snapshot
	health   error
}

func (f fixedBroker) Snapshot() broker.Snapshot { return f.snapshot }
func (f fixedBroker) Health() error             { return f.health }

func TestReplicasAreToldApartAndOneFailureIsUnhealthy(t *testing.T) {
	lag := map[stats.Subscription]broker.SubscriptionFigures{{Group: "g", Topic: "t"}: {Lag: 7}}
	h := handlerFor(fixedBroker{snapshot: broker.Snapshot{Leader: true, Subscriptions: lag}},
		fixedBroker{broker.Snapshot{Subscriptions: lag}, errors.New("the disk is full")})
	text := get(t, h, "/metrics", http.StatusOK)
	require.Equal(t, 1, strings.Count(text, "\nrocketmq_consumer_lag_messages{"))
	require.Regexp(t, `rocketmq_broker_leader\{.*replica="1"\} 0`, text)
	require.Equal(t, "the disk is full\n", get(t, h, "/healthz", http.StatusServiceUnavailable))
}

func TestSeriesPastTheLimitAreSummedAndTheirCounterNeverFalls(t *testing.T) {
	a, b, c, d, rest := subject{topic: "a"}, subject{topic: "b"}, subject{topic: "c"}, subject{topic: "d"}, subject{overflow, overflow}
	var limit bounded
	for _, step := range [][2]map[subject]int64{
		{{a: 1, b: 2, c: 3}, {a: 1, rest: 5}},
		{{b: 4, c: 3}, {rest: 7}},
		{{b: 4, d: 1}, {d: 1, rest: 7}},
		{{b: 1, d: 1, a: 2}, {d: 1, rest: 10}},
	} {
		limit.apply(step[0], 1, true)
		require.Equal(t, step[1], step[0])
	}
}
