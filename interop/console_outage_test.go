package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/outage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestLongAdminWithOneOfTwoApacheMastersDown(t *testing.T) {
	testbed.Long(t)
	eachVersion(t, func(t *testing.T, v apache.Version) {
		cluster := startApache(t, apache.Config{Version: v, Masters: 2})
		outage.OneOfTwoMasters(t, bedOf(cluster), cluster.Masters[1].Kill)
	})
}

func TestLongConsoleWhileMastersStop(t *testing.T) {
	testbed.Long(t)
	t.Run("bundled", func(t *testing.T) {
		t.Parallel()
		cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
		watchMastersStop(t, testbed.At(cluster.NameServer(), testbed.Bundled), func(i int) { cluster.Broker(i).Stop() })
	})
	t.Run("apache", func(t *testing.T) {
		t.Parallel()
		cluster := startApache(t, apache.Config{Version: apache.V5, Masters: 2})
		watchMastersStop(t, bedOf(cluster), func(i int) { cluster.Masters[i].Kill() })
	})
}

func watchMastersStop(t *testing.T, bed *testbed.Bed, stop func(master int)) {
	o, topic, group := oursOn(t, bed), bed.Topic(t, 1), bed.Group(t)
	sender := o.producer(producer.WithoutFaultTolerance())
	for range 10 {
		o.send(sender, rocketmq.Message{Topic: topic, Body: []byte("x")})
	}
	_, err := admin.New(o.Client).ResetOffsets(t.Context(), group, topic, admin.AtStart())
	require.NoError(t, err)
	tab, _ := openConsole(t, bed.NameServer)
	tab.Go("/#/topics")
	tab.Sees(topic + " broker-a, broker-b")
	tab.Press("Groups")
	tab.Sees("1 in trouble", "Behind, with no member")
	tab.Press(group)
	tab.Sees("Lag 10 messages behind")
	tab.Press("Overview")
	tab.Sees("10 messages, all groups", "Checked: brokers")

	stop(1)
	tab.Sees("Partial results: broker-b cannot be reached", "missing from the NameServer since 2", "broker-b Missing", "Lag Partial 5 messages")
	assert.NotRegexp(t, "Healthy|No problem found", tab.Text())
	tab.Sees("Broker missing · broker-b")
	tab.Screenshot("one-down")
	tab.Go("/#/groups/" + group)
	tab.Sees("Lag Partial 5 messages behind")
	tab.Press("Reset offsets")
	tab.Press("Preview")
	tab.Sees("A reset needs every broker, so nothing was changed: broker broker-b")
	tab.Until(`document.querySelector('dialog .danger').disabled`)
	tab.Screenshot("reset-refused")

	stop(0)
	for page, lastKnown := range map[string]string{"topics": topic + " broker-a, broker-b", "groups": group, "groups/" + group: "Lag 10 messages behind", "": "Messages per second"} {
		tab.Go("/#/" + page)
		tab.Sees("Old data", "last known data, from 2", "broker-a cannot be reached", "broker-b cannot be reached", lastKnown)
		assert.NotRegexp(t, "Healthy|No topics yet|No consumer groups yet", tab.Text())
	}
	tab.Go("/#/groups/" + group)
	tab.Sees("Old data")
	tab.Screenshot("all-down")

	// A console that starts during the outage has only what the NameServer was told.
	tab, _ = openConsole(t, bed.NameServer)
	for _, page := range []string{"groups", "dead-letters", "", "topics"} {
		tab.Go("/#/" + page)
		tab.Sees("No broker answers", "broker-a cannot be reached. It has been missing from the NameServer since 2")
	}
	tab.Screenshot("nothing-known")
}
