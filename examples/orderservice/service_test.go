package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const payWithin = 30 * time.Minute

func Example() {
	main()
	// Output:
	// o-1: [placed paid shipped]
	// o-2: [placed cancelled]
	// revenue: 1200 cents
}

// start runs a service until the test ends. Its carrier refuses the order "too-heavy".
func start(t *testing.T) (*rmqtest.Cluster, *service) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic(eventsTopic, 4), rmqtest.WithTopic(deadlinesTopic, 1), rmqtest.WithTopic(shipmentsTopic, 1))
	db, err := openDatabase(filepath.Join(t.TempDir(), "orders.db"))
	require.NoError(t, err)
	s, err := newService(t.Context(), cluster.Client(), db, payWithin, func(_ context.Context, ids []string) []error {
		outcomes := make([]error, len(ids))
		for i, id := range ids {
			outcomes[i] = map[string]error{"too-heavy": errors.New("the carrier refuses it")}[id]
		}
		return outcomes
	})
	require.NoError(t, err)
	stopped := make(chan error)
	go func() { stopped <- s.run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, errors.Join(<-stopped, db.Close())) })
	return cluster, s
}

func expectHistory(t *testing.T, cluster *rmqtest.Cluster, s *service, id string, want ...string) {
	t.Helper()
	var got []string
	cluster.WaitUntil("the events of "+id, func() bool {
		got, _ = history(t.Context(), s.db, id)
		return len(got) >= len(want)
	})
	require.Equal(t, want, got)
}

func TestOnlyTheUnpaidOrderIsCancelled(t *testing.T) {
	cluster, s := start(t)
	require.NoError(t, errors.Join(s.place(t.Context(), "o-1", 1200), s.place(t.Context(), "o-2", 500), s.pay(t.Context(), "o-1")))
	expectHistory(t, cluster, s, "o-1", placed, paid, shipped)

	cluster.AdvanceUntil(payWithin, func() bool { return len(cluster.Messages(deadlinesTopic)) >= 2 })
	cluster.WaitForGroup(flowGroup, deadlinesTopic)
	expectHistory(t, cluster, s, "o-1", placed, paid, shipped)
	expectHistory(t, cluster, s, "o-2", placed, cancelled)
	require.ErrorIs(t, s.pay(t.Context(), "o-2"), errWrongStatus)
}

func TestOrdersAreTakenWhileTheBrokerIsDown(t *testing.T) {
	cluster, s := start(t)
	expectReadiness := func(status int) {
		cluster.WaitUntil(http.StatusText(status), func() bool {
			response := httptest.NewRecorder()
			s.ready(response, nil)
			return response.Code == status
		})
	}
	expectReadiness(http.StatusOK)
	cluster.Broker(0).Crash()
	require.NoError(t, errors.Join(s.place(t.Context(), "o-1", 1200), s.pay(t.Context(), "o-1")))
	expectReadiness(http.StatusServiceUnavailable)

	cluster.Broker(0).Restart()
	expectHistory(t, cluster, s, "o-1", placed, paid, shipped)
	expectReadiness(http.StatusOK)
}

func TestAShipmentThatKeepsFailingIsSetAsideAlone(t *testing.T) {
	cluster, s := start(t)
	for _, id := range []string{"too-heavy", "o-1"} {
		require.NoError(t, errors.Join(s.place(t.Context(), id, 700), s.pay(t.Context(), id)))
	}
	expectHistory(t, cluster, s, "o-1", placed, paid, shipped)
	cluster.AdvanceUntil(time.Second, func() bool { return len(cluster.DeadLetters(shippingGroup)) > 0 })
	require.Equal(t, "too-heavy", cluster.DeadLetters(shippingGroup)[0].ShardingKey)
	expectHistory(t, cluster, s, "too-heavy", placed, paid)
}

func TestTheLedgerGoesOnFromItsOwnOffsets(t *testing.T) {
	cluster, s := start(t)
	pull, err := consumer.NewPull(cluster.Client(), "order-ledger")
	require.NoError(t, err)
	for i, id := range []string{"o-1", "o-2"} {
		require.NoError(t, errors.Join(s.place(t.Context(), id, 700), s.pay(t.Context(), id)))
		cluster.WaitForMessages(eventsTopic, 3*(i+1))
		cents, err := updateLedger(t.Context(), s.db, pull)
		require.NoError(t, err)
		var read int
		require.NoError(t, s.db.QueryRow(`SELECT SUM(next) FROM ledger_offsets`).Scan(&read))
		require.Equal(t, []int{700 * (i + 1), 3 * (i + 1)}, []int{cents, read})
	}
}
