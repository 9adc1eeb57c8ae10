package interop

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestLongConsoleOnCall(t *testing.T) {
	testbed.Long(t)
	const slowRetries = "1s 1s 1h" // a redrive waits for the first level, and a retry for the third
	for name, start := range map[string]func(*testing.T) *testbed.Bed{
		"bundled": func(t *testing.T) *testbed.Bed {
			return testbed.StartBundled(t, rmqtest.WithSetting("messageDelayLevel", slowRetries))
		},
		"apache": func(t *testing.T) *testbed.Bed {
			return bedOf(startApache(t, apache.Config{Version: apache.V5, BrokerSettings: apache.Settings{"messageDelayLevel": slowRetries}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := start(t)
			tab, _ := openConsole(t, bed.NameServer)
			tab.InZone("Asia/Kathmandu") // not the console's
			v := visit{Tab: tab, t: t, bed: bed}
			v.drainATopic() // first, since any delayed message keeps Apache's queues
			v.pageThroughMessages()
			v.workThroughDeadLetters()
			v.findWhatWaits()
			v.resetWithCare()
		})
	}
}

func (v visit) drainATopic() {
	o, topic, group := oursOn(v.t, v.bed), v.bed.Topic(v.t, 2), v.bed.Group(v.t)
	sender := o.producer()
	for i := range 16 {
		o.send(sender, rocketmq.Message{Topic: topic, ShardingKey: fmt.Sprint(i), Body: []byte("x")})
	}
	v.Go("/#/topics/" + topic)
	v.Press("Resize")
	v.Type("Queues per broker", "1")
	v.Press("Resize")
	v.Sees("1 of 1 queue that take no more writes still hold unread messages", "broker-a / 1 Draining")
	m := o.join(group, topic, nil)
	o.await(m, 16)
	m.stop()
	v.Sees("Draining is done", "broker-a / 1 Drained")
	v.Screenshot("drained")
	v.Press("Drop them")
	v.Press("Resize")
	v.Sees("Queues 1 on 1 broker")
}

func (v visit) pageThroughMessages() {
	o, topic := oursOn(v.t, v.bed), v.bed.Topic(v.t, 1)
	sender := o.producer()
	for i := range 110 {
		o.send(sender, rocketmq.Message{Topic: topic, Keys: []string{"all"}, Body: fmt.Appendf(nil, "<%d>", i)})
	}
	odd := rocketmq.Message{Topic: topic, Keys: []string{"order\u200b-1", "tail\u00a0"}, Body: []byte("<odd>")}
	protocol.KeepTag(&odd, " paid ")
	odd.Tag = " paid "
	sent := o.send(sender, odd)
	v.bed.Eventually(v.t, "the index", func() bool {
		found, _ := admin.New(o.Client).FindByID(v.t.Context(), topic, sent.ID)
		return len(found) == 1
	})

	v.Go("/#/messages?topic=" + topic)
	v.Sees("50 messages, newest first; more follow", "␣paid␣", "orderU+200B-1 tailU+00A0", "<61>")
	v.Screenshot("newest")
	v.Press("Next page")
	v.Sees("<60>", "<11>")
	v.Press("Next page")
	v.Sees("11 messages, newest first", "<0>")

	v.Go("/#/messages?by=key&term=all&topic=" + topic)
	v.Sees("50 of 110 messages, oldest first; more follow", "<0>")
	v.Press("Next page")
	v.Sees("<50>")
	v.Press("Next page")
	v.Sees("10 of 110 messages", "<109>")

	v.Go("/#/messages?by=id&topic=" + topic + "&term=" + strings.ToLower(sent.ID))
	v.Press("20") // the time at which it was stored
	v.Press("tail")
	v.Sees("1 message, oldest first", "<odd>")
}

func (v visit) workThroughDeadLetters() {
	o, topic, group := oursOn(v.t, v.bed), v.bed.Topic(v.t, 1), v.bed.Group(v.t)
	var mended atomic.Bool
	m := o.join(group, topic, func(_ context.Context, d *rocketmq.Delivery) error {
		if mended.Load() {
			return nil
		}
		return fmt.Errorf("charge order %s: <i>no %s</i>", d.Keys[0], d.Body)
	}, consumer.WithMaxRetries(0), consumer.WithWorkers(1))
	defer m.stop()
	sender := o.producer()
	var last string
	for i := range 60 {
		last = o.send(sender, rocketmq.Message{Topic: topic, Keys: []string{fmt.Sprint(i)}, Body: []byte([]string{"stock", "price"}[i/55])}).ID
	}
	v.Go("/#/groups?filter=" + group)
	v.Sees("60 open dead letters", "1 in trouble")
	v.Screenshot("trouble")
	mended.Store(true)
	v.Press("60 open dead letters")
	v.Sees("Open 60", "charge order 0: <i>no stock</i>", "50 dead letters, oldest first; more follow")
	v.Press("Select all")
	v.Press("Next page")
	v.Sees("10 dead letters, oldest first", "50 selected")
	v.Press("Select " + last)
	v.Screenshot("selection")
	v.Press("Discard 51")
	v.Press("Discard 51")
	v.Sees("Discarded 51 dead letters", "Open 9", "Discarded 51")

	v.Type("Cause contains", "NO PRICE\r")
	v.Sees("4 dead letters, oldest first")
	v.Press("Redrive all that match")
	v.Type("Letters per second", "1\r")
	v.Screenshot("redrive-all")
	assert.Len(v.t, m.got(), 60, "Enter does not start it")
	v.Press("Redrive all")
	v.Sees("Redrove 4 dead letters", "Open 5", "Redriven 4", "No dead letter matches")
	o.await(m, 64)

	v.Press("Discarded")
	v.Sees("1 dead letter, oldest first")
	v.Press("20")
	v.Sees("Cause charge order 59: <i>no price</i> Attempts 1", "Dead letter, discarded")
	v.Press("Redrive")
	v.Until(`document.querySelector('dialog .danger').disabled`)
	v.Press("Again")
	v.Press("Redrive 1")
	v.Sees("Redriven to "+group, "Consumed on a later attempt")
	v.Until(`!document.querySelector('.timeline .bad, .standings .bad')`)
	v.Screenshot("redriven")
	assert.Equal(v.t, last, o.await(m, 65)[64].ID)
}

func (v visit) findWhatWaits() {
	o, topic, group := oursOn(v.t, v.bed), v.bed.Topic(v.t, 1), v.bed.Group(v.t)
	m := o.join(group, topic, func(context.Context, *rocketmq.Delivery) error { return consumer.RetryAfter(time.Hour, assert.AnError) })
	sender := o.producer()
	due := time.Now().Add(2 * time.Hour).Truncate(time.Minute).Add(30 * time.Second)
	later := o.send(sender, rocketmq.Message{Topic: topic, Body: []byte("later"), DeliverAt: due})
	failing := o.send(sender, rocketmq.Message{Topic: topic, Body: []byte("failing")})
	o.await(m, 1)
	m.stop()
	v.bed.Eventually(v.t, "the offset to pass it", func() bool { return v.bed.Committed(v.t, group, topic) == 1 })

	v.Go("/#/messages?by=id&topic=" + topic + "&term=" + later.ID)
	v.Sees("Due " + due.In(kathmandu).Format("2006-01-02 15:04"))
	v.Press("20")
	v.Sees("once it is due", group+" Not yet due")
	v.Screenshot("delayed")
	v.Go("/#/messages?by=id&topic=" + topic + "&term=" + failing.ID)
	v.Press("20")
	v.Sees(group + " Awaits a retry Due 2")
	v.Until(`!document.querySelector('.standings .good')`)
	v.Screenshot("retrying")
}

var kathmandu = time.FixedZone("", (5*60+45)*60)

func (v visit) resetWithCare() {
	o, topic, group := oursOn(v.t, v.bed), v.bed.Topic(v.t, 1), v.bed.Group(v.t)
	adm, sender := admin.New(o.Client), o.producer()
	v.Go("/#/groups/" + group)
	v.Sees("Never ran", "Lag Unknown")
	v.Press("Reset offsets")
	v.Type("Topic", topic+"\r")
	v.Sees("The effect is unknown, because the group has no offset")
	v.Press("Cancel")

	m := o.join(group, topic, nil)
	first := o.send(sender, rocketmq.Message{Topic: topic, Body: []byte("before")})
	o.await(m, 1)
	stored, err := adm.FindByOffset(v.t.Context(), first.Queue, first.Offset)
	require.NoError(v.t, err)
	printed := stored.StoredAt.Add(time.Millisecond).In(kathmandu).Format("2006-01-02 15:04:05.000")
	v.Go("/#/groups/" + group)
	v.Sees("Lag 0 messages behind", "Online")
	v.Press("Reset offsets")
	v.Type("Time", printed+"\r")
	v.Sees("This repeats 0 messages and skips 0.", "goes on from "+printed)

	for range 25 {
		o.send(sender, rocketmq.Message{Topic: topic, Body: []byte("after")})
	}
	o.await(m, 26)
	m.stop()
	v.Sees("This repeats 25 messages and skips 0.")
	v.Keys("\r\r")
	v.Sees("This repeats 25 messages and skips 0.")
	v.Screenshot("preview")
	assert.EqualValues(v.t, 26, v.bed.Committed(v.t, group, topic), "Enter only previews")
	v.Press("Move 1 queue")
	v.Sees("Moved " + group + " in 1 queue. This repeats 25 messages")
	assert.EqualValues(v.t, 1, v.bed.Committed(v.t, group, topic))
	v.Sees("Lag 25 messages behind; the oldest has waited")

	clone := v.bed.Group(v.t)
	v.Go("/#/groups")
	v.Sees(clone+" Never ran", "Oldest waiting")
	v.Screenshot("backlogs")
	v.Press(clone)
	v.Press("Reset offsets")
	v.Type("Topic", topic)
	v.Keys("\tW") // the choice "Where another group is"
	v.Type("Group", group+"\r")
	v.Press("Move 1 queue")
	v.Sees("Lag 25 messages behind")
}

func TestLongConsoleKeepsAChangeInViewUntilItEnds(t *testing.T) {
	testbed.Long(t)
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 1))
	testbed.At(cluster.NameServer(), testbed.Bundled).CreateGroup(t, "billing")
	hung := cluster.Broker(1).On(rmqtest.Request(protocol.ReqResetOffsets)).Hang()
	tab, _ := openConsole(t, cluster.NameServer(), "--timeout", "4s")
	tab.Go("/#/groups/billing")
	tab.Press("Reset offsets")
	tab.Type("Topic", "orders\r")
	tab.Press("Move 2 queues")
	cluster.WaitUntil("the reset to hang", func() bool { return hung.Hits() > 0 })

	assert.Contains(t, tab.Text(), "Working")
	tab.Until(`[...document.querySelectorAll('dialog button')].find(b => b.innerText === 'Cancel').disabled`)
	tab.Keys(strings.Repeat(kb.Escape, 3))
	tab.Until(`(location.hash = '#/topics')`)
	tab.Until(`document.querySelector('dialog[open] [role=alert]')?.innerText.includes(%s)`, "Moved 1 of 2 queues, and left broker-b/0")
	tab.Screenshot("half-made")
	tab.Press("Close")
	tab.Until(`!document.querySelector('dialog')`)
}
