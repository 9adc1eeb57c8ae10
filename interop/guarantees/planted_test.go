package guarantees_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/check"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/cluster"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// These plant faults in live brokers. Package check plants each anomaly in a history.

func TestABrokerThatStaysDownGivesNoVerdict(t *testing.T) {
	h, err := killOneBroker(t, func(p cluster.Process, _ string) cluster.Process { return staysDown{p} })
	require.ErrorIs(t, err, guarantees.ErrUnhealed)
	require.Nil(t, h)
}

func TestLongABrokerThatForgetsWhatItAcknowledgedIsCaught(t *testing.T) {
	testbed.Long(t) // the drain waits out its patience
	h, err := killOneBroker(t, func(p cluster.Process, data string) cluster.Process { return forgetful{p, t, data} })
	require.NoError(t, err)
	report := check.History(h)
	require.Subset(t, report.Anomalies(), []check.Anomaly{check.Lost, check.SharedOffset}, "%v", report)
}

// killOneBroker runs a round on bundled brokers that flaw has wrapped.
func killOneBroker(t *testing.T, flaw func(p cluster.Process, dataDir string) cluster.Process) (*history.History, error) {
	dir := t.TempDir()
	c, err := cluster.StartBundled(t.Context(), cluster.Bundled{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	flawed := withNodes{c, slices.Clone(c.Nodes())}
	for i, node := range flawed.nodes {
		if node.Broker != "" {
			_, port, err := net.SplitHostPort(node.Addr)
			require.NoError(t, err)
			flawed.nodes[i].Process = flaw(node.Process, filepath.Join(dir, "broker-"+port))
		}
	}
	return guarantees.Run(t.Context(), flawed, guarantees.Config{
		Seed: 1, Kinds: []history.FaultKind{history.KillBroker}, Faults: 1, Rate: 500, Dir: dir, Log: t.Output(),
	})
}

type withNodes struct {
	cluster.Cluster
	nodes []cluster.Node
}

func (c withNodes) Nodes() []cluster.Node { return c.nodes }

type staysDown struct{ cluster.Process }

func (staysDown) Restart(context.Context) error { return errors.New("planted") }

// forgetful is a broker whose disk drops the last seconds before a kill.
type forgetful struct {
	cluster.Process
	t    *testing.T
	data string
}

func (f forgetful) Kill() {
	const forgotten = 2 * time.Second
	earlier := filepath.Join(f.t.TempDir(), "data")
	assert.NoError(f.t, errors.Join(f.Freeze(), os.CopyFS(earlier, os.DirFS(f.data)), f.Thaw()))
	time.Sleep(forgotten)
	f.Process.Kill()
	assert.NoError(f.t, errors.Join(os.RemoveAll(f.data), os.Rename(earlier, f.data)))
}
