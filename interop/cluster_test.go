package interop

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

// These tests check package apache itself, with Apache's own client.

func TestLongApacheClusterWithSlaves(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster := startApache(t, apache.Config{Version: v, NameServers: 2, Replication: apache.SyncSlave})
		f := foreignOn(t, bedOf(cluster), v)
		topic, p := f.bed.Topic(t, 1), f.producer(peer.ProducerConfig{})
		f.awaitAcknowledged(p, topic)

		require.NoError(t, cluster.Replicas[0].Freeze())
		_, err := p.Send(f.bed.Context(t), peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, "unreplicated")})
		assert.ErrorContains(t, err, "FLUSH_SLAVE_TIMEOUT")
		require.NoError(t, cluster.Replicas[0].Thaw())
		f.awaitAcknowledged(p, topic)
	})
}

func TestLongApacheClusterWithAController(t *testing.T) {
	testbed.Long(t)
	cluster := startApache(t, apache.Config{Version: apache.V5, Replication: apache.Controller})
	f := foreignOn(t, bedOf(cluster), apache.V5)
	master, replica := cluster.Masters[0], cluster.Replicas[0]
	require.Equal(t, []string{master.Addr}, f.bed.Masters(t))
	topic, p := f.bed.Topic(t, 1), f.producer(peer.ProducerConfig{})
	f.bed.Eventually(t, "the replica to be in sync and to know the topic", func() bool {
		_, err := f.bed.Call(t, replica.Addr, protocol.NewRequest(protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: topic}, nil))
		return err == nil && strings.Contains(mqadmin(t, apache.V5, f.bed, "getSyncStateSet", "-a", cluster.Controller, "-b", master.Name), "#SyncStateSetNums\t2")
	})

	master.Kill()
	f.bed.Eventually(t, "the replica to be elected", func() bool { return f.bed.Masters(t)[0] == replica.Addr })
	f.awaitAcknowledged(p, topic)
}

func TestLongApacheBrokersRestartWithTheirData(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster := startApache(t, apache.Config{Version: v, Masters: 2})
		f := foreignOn(t, bedOf(cluster), v)
		require.Len(t, f.bed.Masters(t), 2)
		topic, bodies := f.bed.Topic(t, 1), numbered("m", 10)
		f.send(messagesOf(topic, bodies...)...)

		require.NoError(t, cluster.Masters[0].Restart(f.bed.Context(t)))
		assert.ElementsMatch(t, bodies, bodiesOf(f.receive(topic, len(bodies))))
	})
}

func TestLongApacheClusterAtFullSize(t *testing.T) {
	testbed.Long(t)
	roundTrip(t, foreignOn(t, bedOf(startApache(t, apache.Config{Version: apache.V5, FullSize: true})), apache.V5))
}

func bedOf(cluster *apache.Cluster) *testbed.Bed {
	return testbed.At(cluster.NameServer(), kindOf(cluster.Version))
}

func (f foreign) awaitAcknowledged(p peer.Producer, topic string) {
	f.t.Helper()
	f.bed.Eventually(f.t, "a send to be acknowledged", func() bool {
		_, err := p.Send(f.bed.Context(f.t), peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, "probe")})
		return err == nil
	})
}

// requireLoopbackOnly checks the cluster's listeners, on systems that have ss.
func requireLoopbackOnly(t *testing.T, cluster *apache.Cluster) {
	t.Helper()
	if _, err := exec.LookPath("ss"); err != nil {
		return
	}
	out, err := exec.Command("ss", "--listening", "--tcp", "--udp", "--numeric", "--processes").Output()
	require.NoError(t, err)
	for _, s := range cluster.Servers() {
		var addrs []string
		for line := range strings.Lines(string(out)) {
			if strings.Contains(line, fmt.Sprintf("pid=%d,", s.PID())) {
				addrs = append(addrs, strings.Fields(line)[4])
			}
		}
		require.Contains(t, addrs, s.Addr)
		for _, addr := range addrs {
			require.True(t, strings.HasPrefix(addr, "127.0.0.1:"), "%s listens on %s", s.Name, addr)
		}
	}
}
