package main

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const payWithin = 30 * time.Minute

func startCluster(t *testing.T) *rmqtest.Cluster {
	t.Helper()
	return rmqtest.Start(t, rmqtest.WithTopic(eventsTopic, 4), rmqtest.WithTopic(deadlinesTopic, 1), rmqtest.WithTopic(shipmentsTopic, 1))
}

// startService runs a service until the test ends. Its carrier always answers with carrierErr.
func startService(t *testing.T, cluster *rmqtest.Cluster, carrierErr error) *service {
	t.Helper()
	s, err := newService(cluster.Client(), newDatabase(), payWithin, func(context.Context, order) error { return carrierErr })
	succeed(t, err)
	stopped := make(chan error)
	go func() { stopped <- s.run(t.Context()) }()
	t.Cleanup(func() { succeed(t, <-stopped) })
	return s
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectHistory(t *testing.T, cluster *rmqtest.Cluster, s *service, id string, want ...status) {
	t.Helper()
	cluster.WaitUntil("the events of "+id, func() bool { return len(s.db.history(id)) >= len(want) })
	if got := s.db.history(id); !slices.Equal(got, want) {
		t.Fatalf("the history of %s is %v, want %v", id, got, want)
	}
}

func TestOnlyTheUnpaidOrderIsCancelled(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	s := startService(t, cluster, nil)
	succeed(t, s.place(t.Context(), "o-1", 1200))
	succeed(t, s.place(t.Context(), "o-2", 500))
	succeed(t, s.pay(t.Context(), "o-1"))
	cluster.WaitForGroup(flowGroup, eventsTopic)

	cluster.Advance(payWithin)
	cluster.WaitForMessages(deadlinesTopic, 2)
	cluster.WaitForGroup(deadlineGroup, deadlinesTopic)
	expectHistory(t, cluster, s, "o-1", placed, paid, shipped)
	expectHistory(t, cluster, s, "o-2", placed, cancelled)
	if err := s.pay(t.Context(), "o-2"); !errors.Is(err, errWrongStatus) {
		t.Fatalf("paying a cancelled order gave %v", err)
	}
}

func TestTheCheckDeliversAnOrderWhoseCommitWasLost(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	s := startService(t, cluster, nil)
	lost := cluster.On(rmqtest.EndTransaction).Refuse(rmqtest.CodeSystemError)
	succeed(t, s.place(t.Context(), "o-1", 1200))
	if events := cluster.Messages(eventsTopic); len(events) != 0 {
		t.Fatalf("%d events are visible without a commit", len(events))
	}
	lost.Clear()
	cluster.AdvanceUntil(time.Second, func() bool { return len(cluster.Messages(eventsTopic)) > 0 })
	expectHistory(t, cluster, s, "o-1", placed)
}

func TestADeadlineSurvivesABrokerCrash(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	s := startService(t, cluster, nil)
	succeed(t, s.place(t.Context(), "o-1", 1200))
	cluster.WaitForGroup(flowGroup, eventsTopic)

	cluster.Broker(0).Crash()
	cluster.Broker(0).Restart()
	cluster.Advance(payWithin)
	expectHistory(t, cluster, s, "o-1", placed, cancelled)
}

func TestAShipmentThatKeepsFailingIsSetAside(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	s := startService(t, cluster, errors.New("the carrier is closed"))
	succeed(t, s.place(t.Context(), "o-1", 1200))
	succeed(t, s.pay(t.Context(), "o-1"))

	cluster.AdvanceUntil(5*time.Second, func() bool { return len(cluster.DeadLetters(shippingGroup)) > 0 })
	if keys := cluster.DeadLetters(shippingGroup)[0].Keys; !slices.Equal(keys, []string{"o-1"}) {
		t.Fatalf("the dead letter has the keys %v", keys)
	}
	expectHistory(t, cluster, s, "o-1", placed, paid)
}

func TestTheLedgerGoesOnFromItsOwnOffsets(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	s := startService(t, cluster, errors.New("the carrier is closed"))
	pull, err := consumer.NewPull(cluster.Client(), "order-ledger")
	succeed(t, err)
	path := filepath.Join(t.TempDir(), "ledger.json")

	for i, id := range []string{"o-1", "o-2"} {
		succeed(t, s.place(t.Context(), id, 700))
		succeed(t, s.pay(t.Context(), id))
		cluster.WaitForMessages(eventsTopic, 2*(i+1))
		_, err := updateLedger(t.Context(), pull, path)
		succeed(t, err)

		saved, err := loadLedger(path)
		succeed(t, err)
		var read int64
		for _, offset := range saved.Offsets {
			read += offset
		}
		if saved.revenue() != 700*(i+1) || read != int64(2*(i+1)) {
			t.Fatalf("after %s the ledger is %+v", id, saved)
		}
	}
}
