package guarantees_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// None of these tests is parallel, since a run takes every goroutine of the SDK for its own.

func TestMain(m *testing.M) {
	workload.BecomeMemberIfAsked()
	m.Run()
}

func TestShortRound(t *testing.T) {
	rounds(t, 1, "bundled", "bundled-failover")
}

func TestShortRoundOfAnOperatorsActions(t *testing.T) {
	rounds(t, 1, "bundled-operator")
}

func TestLongAnOperatorsActions(t *testing.T) {
	testbed.Long(t)
	rounds(t, 4, "bundled-operator")
}

func TestLongAnOperatorsActionsOnApache(t *testing.T) {
	testbed.Long(t)
	rounds(t, 2, "apache-5.5.0-operator", "apache-4.9.7-operator")
}

func TestLongRoundsOnBundledBrokers(t *testing.T) {
	testbed.Long(t)
	rounds(t, 6, "bundled", "bundled-sync", "bundled-replicated")
}

func TestLongRoundsOnApache(t *testing.T) {
	testbed.Long(t)
	rounds(t, 3, "apache-5.5.0", "apache-4.9.7")
}

func TestLongARoundOverGRPCThroughApachesProxies(t *testing.T) {
	testbed.Long(t)
	rounds(t, 1, "apache-5.5.0-grpc")
}

func TestLongARoundOverGRPCThroughTheGateway(t *testing.T) {
	testbed.Long(t)
	rounds(t, 1, "bundled-grpc")
}

func TestLongConsumersDrainAnApacheSlave(t *testing.T) {
	testbed.Long(t)
	rounds(t, 1, "apache-5.5.0-slave", "apache-4.9.7-slave")
}

func TestLongFailoverWithApachesController(t *testing.T) {
	testbed.Long(t)
	rounds(t, 2, "apache-5.5.0-controller")
}

func TestLongFailoverInAReplicaGroup(t *testing.T) {
	testbed.Long(t)
	rounds(t, 34, "bundled-failover")
}

// rounds runs each scenario with n times its faults.
func rounds(t *testing.T, n int, names ...string) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			s, ok := guarantees.Scenarios()[name]
			require.True(t, ok)
			s.Faults *= n
			s.Dir, s.Log = t.TempDir(), t.Output()
			report, err := s.Check(t.Context())
			t.Logf("go -C interop run ./cmd/guarantees -scenario %s -faults %d repeats this and keeps the logs\n%v", name, s.Faults, report)
			require.NoError(t, err)
			require.Empty(t, report.Anomalies())

			// A run that did nothing would have no anomalies either.
			require.Len(t, report.Faults, len(s.Kinds))
			require.Positive(t, report.DeadLetters)
			if report.Faults[history.Reset] > 0 {
				require.Positive(t, report.Replays)
				require.Positive(t, report.Discarded)
			}
			require.Positive(t, report.Outcomes[history.RolledBack])
			for _, kind := range []history.Kind{history.Plain, history.Timer, history.Transaction, history.OpenTransaction} {
				require.Positive(t, report.Kinds[kind], "messages of kind %d", kind)
			}
		})
	}
}
