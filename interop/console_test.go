package interop

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/browser"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// openConsole runs rmq console, and a browser for it.
func openConsole(t *testing.T, nameServer string, flags ...string) (*browser.Tab, *process.Process) {
	addr := freeAddr(t)
	args := append([]string{"console", "-n", nameServer, "--listen", addr}, flags...)
	p, err := process.Start(exec.Command(rmqProgram(t), args...), filepath.Join(t.TempDir(), "output.log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	require.NoError(t, p.AwaitOutput(t.Context(), "Ready"))
	return browser.Open(t, "http://"+addr), p
}

func TestConsole(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *testbed.Bed{
		"bundled": func(t *testing.T) *testbed.Bed { return testbed.StartBundled(t) },
		"apache":  func(t *testing.T) *testbed.Bed { return apacheBed(t, apache.V5) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := start(t)
			tab, _ := openConsole(t, bed.NameServer)
			v := visit{Tab: tab, t: t, bed: bed, topic: testbed.Name(t)}
			v.followAndRedriveAFailure()
			v.findStuckWorkers()
			v.findConflict()
			v.resetOffsets()
			v.manageTopic()
			v.readHostileMessage()
		})
	}
}

// visit is an operator's tour of the console, all by keyboard.
type visit struct {
	*browser.Tab
	t     *testing.T
	bed   *testbed.Bed
	topic string
}

func (v visit) manageTopic() {
	v.Go("/")
	v.Sees("Messages per second", "broker-a", "Master", "5.5.0")
	v.Press("Topics")
	v.Press("Create topic")
	v.Type("Name", "no spaces\r")
	v.Until(`document.querySelector('dialog [role=alert]')?.innerText.includes('no spaces')`)
	v.Screenshot("create")
	v.Type("Name", v.topic+"\r")
	v.Sees("Queues 8 on 1 broker")
	v.Press("Resize")
	v.Type("Queues per broker", "12") // Whether a shared broker can drop queues depends on other tests.
	v.Press("Resize")
	v.Sees("Queues 12 on 1 broker")
}

func (v visit) readHostileMessage() {
	const markup = `<img src=x onerror=alert(1)>`
	v.Press("Send a test message")
	v.Type("Body", `{"id":12345678901234567890,"note":"`+markup+`"}`)
	v.Type("Tag", "<b>paid</b>")
	v.Type("Keys", "order-1")
	v.Type("Properties", "origin=<script>alert(2)</script>")
	v.Screenshot("send")
	v.Press("Send")
	v.Sees(`"id": 12345678901234567890,`, markup, "<b>paid</b>", "<script>alert(2)</script>", "No client has traced this message")
	v.Until(`!document.querySelector('main img, main script')`)
	v.Press("Hex")
	v.Sees("000000 7b 22 69 64 22")
	v.Screenshot("hex")
	v.Press("Text")
	v.Sees(`{"id":12345678901234567890,`)

	v.Press("Messages")
	v.Type("Topic", v.topic+"\r")
	v.Sees("1 message, newest first", markup)
	v.Press("Key")
	adm := admin.New(v.bed.Client(v.t))
	v.bed.Eventually(v.t, "the index", func() bool {
		found, _ := adm.FindByKey(v.t.Context(), v.topic, "order-1")
		return len(found) == 1
	})
	v.Type("Key", "order-1\r")
	v.Sees("1 message, oldest first")
	v.Press("Time")
	v.Press("Search")
	v.Until(`location.hash.includes('by=time') && document.querySelector('tbody')?.innerText.includes(%s)`, markup)
	v.Screenshot("search")

	v.Go("/#/topics/" + v.topic)
	v.Sees("Messages 1 held now", map[bool]string{true: "estimated", false: "in the commit log"}[v.bed.IsApache()])
	v.Screenshot("topic")
	v.Press("Topics")
	v.Sees("Create topic")
	v.Keys("/")
	v.Until(`document.activeElement.type === 'search'`)
	v.Type("Filter topics", v.topic)
	v.Until(`document.querySelectorAll('tbody tr').length === 1`)
	v.Screenshot("topics")
}

func (v visit) followAndRedriveAFailure() {
	o := oursOn(v.t, v.bed, rocketmq.WithMessageTrace())
	topic, group := v.bed.Topic(v.t, 1), v.bed.Group(v.t)
	m := o.join(group, topic, func(context.Context, *rocketmq.Delivery) error { return errors.New("no stock") }, consumer.WithMaxRetries(1))
	defer m.stop()
	sent := o.send(o.producer(), rocketmq.Message{Topic: topic, Tag: "paid", Keys: []string{"order-2"}, Body: []byte(`{"order":2,"items":["tea"]}`)})
	o.await(m, 2)

	v.Go("/#/messages?by=id&topic=" + topic + "&term=" + sent.ID)
	v.Press("20") // the time at which it was stored
	v.Sees("Delivered to "+group+" Failed attempt 1", "Queued for a retry", "attempt 2", "Became a dead letter of "+group)
	v.Screenshot("path")

	v.Press("Dead letters")
	v.Sees("Open", "Newest")
	v.Screenshot("dead-letter-groups")
	v.Go("/#/dead-letters/" + group)
	v.Press("Select all")
	v.Screenshot("dead-letters")
	v.Press("Redrive 1")
	v.Press("Redrive 1")
	v.Sees("Redrove 1 dead letter")
	assert.Equal(v.t, sent.ID, o.await(m, 3)[2].ID)
}

func waitForTheWarehouse(release <-chan struct{}) { <-release }
func waitForTheNeighbour(release <-chan struct{}) { <-release }

func (v visit) findStuckWorkers() {
	o, topic, group := oursOn(v.t, v.bed), v.bed.Topic(v.t, 2), v.bed.Group(v.t)
	release := make(chan struct{})
	defer close(release)
	stuckIn := func(wait func(<-chan struct{})) consumer.Handler {
		return func(context.Context, *rocketmq.Delivery) error {
			wait(release)
			return nil
		}
	}
	stuck, neighbour := o.join(group, topic, stuckIn(waitForTheWarehouse)), o.join(group+"_2", topic, stuckIn(waitForTheNeighbour))
	p := o.producer()
	for range 3 {
		o.send(p, rocketmq.Message{Topic: topic, Body: []byte("stuck")})
	}
	held := o.await(stuck, 3)
	o.await(neighbour, 3)

	v.Go("/#/groups?filter=" + group)
	v.Sees(group+" Online · push "+topic+" 1", group+"_2")
	v.Screenshot("groups")
	v.Go("/#/groups/" + group)
	v.Sees("Lag 3 messages behind", "broker-a / 0 "+o.ID(), "broker-a / 1 "+o.ID())
	v.Screenshot("group")
	v.Press(o.ID())
	v.Sees("3 workers busy for", "waitForTheWarehouse", held[0].ID, held[1].ID, held[2].ID, "Handler time")
	v.Until(`!document.body.textContent.includes('waitForTheNeighbour')`)
	v.Screenshot("client")
}

func (v visit) findConflict() {
	group := v.bed.Group(v.t)
	for range 2 {
		defer oursOn(v.t, v.bed).join(group, v.bed.Topic(v.t, 2), nil).stop()
	}
	v.Go("/#/groups/" + group)
	v.Sees("Conflicting subscriptions", "* Conflict")
	v.Screenshot("conflict")
	v.Press("Overview")
	v.Until(`document.querySelector('.charts') && document.body.textContent.includes(%s)`, "Conflicting subscriptions · "+group)
	v.Screenshot("overview")
}

func (v visit) resetOffsets() {
	o, topic, group := oursOn(v.t, v.bed), v.bed.Topic(v.t, 2), v.bed.Group(v.t)
	o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte("again")})
	m := o.join(group, topic, nil)
	o.await(m, 1)
	m.stop()
	v.Go("/#/groups/" + group)
	v.Sees("Offline", "Lag 0 messages behind")
	v.Press("Reset offsets")
	v.Press("Preview")
	v.Sees("This repeats 1 message and skips 0.")
	v.Screenshot("reset")
	assert.EqualValues(v.t, 1, v.bed.Committed(v.t, group, topic), "a preview changes nothing")
	v.Press("Move 2 queues")
	v.Sees("Moved " + group)
	o.await(o.join(group, topic, nil), 1)
}

func TestConsoleShowsAJavaConsumersWorkers(t *testing.T) {
	t.Parallel()
	f := foreignOn(t, apacheBed(t, apache.V5), apache.V5)
	topic, group := f.bed.Topic(t, 1), f.bed.Group(t)
	o := oursOn(t, f.bed)
	for _, body := range []string{"a", "b"} {
		o.send(o.producer(), rocketmq.Message{Topic: topic, Body: []byte(body)})
	}
	f.await(f.consumer(peer.ConsumerConfig{Topic: topic, Group: group}), 2)

	tab, _ := openConsole(t, f.bed.NameServer)
	tab.Go("/#/groups/" + group)
	tab.Sees("Java 5.5.0")
	tab.Until(`(document.querySelector('tbody a')?.click(), location.hash.split('/').length === 4)`)
	tab.Sees("2 workers", "ConsumeMessageThread_"+group+"_1", "ThreadPoolExecutor")
	assert.NotContains(t, tab.Text(), "RebalanceService")
	tab.Screenshot("client")
}

func TestConsoleWhenThingsAreEmptyLargeOrDown(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
	tab, console := openConsole(t, cluster.NameServer(), "--read-only", "--timeout", "2s")
	tab.Go("/")
	tab.Sees("Healthy", "No consumer groups yet", "Read-only")
	tab.Screenshot("empty")
	tab.Until(`document.querySelector('.plot .line')?.getAttribute('d').includes('L') && (document.querySelector('.plot').focus(), true)`)
	tab.Keys(kb.ArrowLeft)
	tab.Until(`document.querySelector('.plot .cursor')`)
	for _, page := range [][2]string{{"Dead letters", "No dead letters"}, {"Groups", "No consumer groups yet"}, {"Messages", "Choose a topic"}, {"Topics", "No topics yet"}} {
		tab.Press(page[0])
		tab.Sees(page[1])
	}
	assert.NotContains(t, tab.Text(), "Create topic")
	tab.Screenshot("no-topics")

	for i := range 120 {
		cluster.CreateTopic(fmt.Sprint("topic-", i), 1)
	}
	tab.Sees("1–50 of 120")
	tab.Press("Next")
	tab.Sees("51–100 of 120", "topic-50 ")
	tab.Go("/#/topics/absent")
	tab.Sees("Not found", "Try again")
	tab.Screenshot("absent")

	hung := cluster.Broker(1).On(rmqtest.Any).Hang()
	tab.Go("/")
	tab.Sees("Partial results: broker-b failed", "broker-b No answer", "Broker unreachable")
	tab.Screenshot("partial")
	hung.Clear()
	tab.Press("Topics")
	tab.Sees("topic-1 ")
	console.Kill()
	tab.Sees("This page is out of date", "topic-1 ")
}
