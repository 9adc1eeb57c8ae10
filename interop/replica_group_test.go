package interop

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

func TestJavaClientsFollowAReplicaGroupsFailover(t *testing.T) {
	t.Parallel()
	nameServer := freeAddr(t)
	rmq(t, "", "namesrv", "--listen", nameServer)
	followFailovers(t, apache.V5, nameServer)
}

func TestLongAReplicaGroupFailsOverOnApacheNameServers(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		followFailovers(t, v, startApache(t, apache.Config{Version: v, NoBrokers: true}).NameServer())
	})
}

// followFailovers freezes one leader and kills the next, under one Java producer and one Java consumer.
func followFailovers(t *testing.T, v apache.Version, nameServer string) {
	peers, brokers := replica.FormatPeers([]string{freeAddr(t), freeAddr(t), freeAddr(t)}), make(map[string]*process.Process)
	for i := range replica.Size {
		addr, config := freeAddr(t), fmt.Sprintf("enableDLegerCommitLog=true\ndLegerGroup=broker-a\ndLegerSelfId=n%d\ndLegerPeers=%s\n", i, peers)
		brokers[addr] = rmq(t, config, "broker", "--listen", addr, "--namesrv", nameServer)
	}
	f := foreignOn(t, testbed.At(nameServer, testbed.Bundled), v)
	f.bed.Patience = 2 * time.Minute // Java 4.9 waits out the 30 s of a pull whose connection has closed.
	masterOtherThan := func(old string) (master string) {
		f.bed.Eventually(t, "a new master", func() bool {
			masters := f.bed.Masters(t)
			if len(masters) == 1 {
				master = masters[0]
			}
			return master != "" && master != old
		})
		return master
	}
	master := masterOtherThan("")
	topic := f.bed.Topic(t, 2)
	p, c := f.producer(peer.ProducerConfig{}), f.consumer(peer.ConsumerConfig{Topic: topic})
	exchange := func(step string) {
		f.awaitAcknowledged(p, topic)
		bodies := numbered(step, 10)
		f.sendWith(p, peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, bodies...)})
		f.bed.Eventually(t, "the messages "+step, func() bool {
			got := bodiesOf(c.Deliveries())
			return !slices.ContainsFunc(bodies, func(body string) bool { return !slices.Contains(got, body) })
		})
	}
	exchange("before")

	frozen := brokers[master]
	require.NoError(t, frozen.Freeze())
	master = masterOtherThan(master)
	f.awaitAcknowledged(p, topic)
	require.NoError(t, frozen.Thaw())
	exchange("after a freeze")

	brokers[master].Kill()
	masterOtherThan(master)
	exchange("after a kill")
}
