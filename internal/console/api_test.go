package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func (p place) query() string {
	return fmt.Sprintf("?queue=%s&offset=%d", url.QueryEscape(p.Queue.String()), p.Offset)
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := consoleFor(t, Config{NameServer: rmqtest.Start(t, rmqtest.WithTopic("orders", 1)).NameServer()})
	for _, test := range [][3]string{
		{"topic", "", "400.*topic is missing"},
		{"topic?topic=absent", "", "404.*absent"},
		{"group?group=absent", "", "404.*absent"},
		{"messages?topic=absent", "", "404.*absent"},
		{"messages?topic=orders&by=colour", "", "400.*colour"},
		{"messages?topic=orders&by=time&from=noon", "", "400.*not a time"},
		{"messages?topic=orders&by=time&after=x", "", "400.*names no page"},
		{"message?queue=orders/broker-a/0&offset=-1", "", "400.*not an offset"},
		{"message?queue=orders/broker-a/0&offset=7", "", "404"},
		{"group/plan?group=g&topic=orders&to=1700000000", "", "400.*epoch"},
		{"topic/create", `{"topic":"orders","queues":1}`, "409.*exists"},
		{"topic/create", `{"topic":"a b","queues":1}`, "400.*a b"},
		{"topic/resize", `{"topic":"orders","queues":5000}`, "400.*1 to 1024"},
		{"topic/send", `{"topic":"absent","body":"x"}`, "404.*absent"},
		{"topic/send", `{"topic":"orders","bodi":"x"}`, "400.*bodi"},
		{"topic/send", `{"body":"` + strings.Repeat("x", maxRequestBody), "400.*1024 KiB"},
		{"dead-letters/redrive", `{"group":"g"}`, "400.*1 to 1000"},
		{"dead-letters/discard", `{"group":"g","search":{}}`, "400.*needs an end"},
		{"dead-letters?group=g&state=closed", "", "400.*closed"},
		{"messages?topic=orders&after=broker-a%3Dx", "", "400.*names no page"},
		{"messages?topic=orders&by=key&term=k&after=-1", "", "400.*names no page"},
		{"messages?topic=orders&by=time&after=1.2", "", "400.*names no page"},
	} {
		w := serve(c, request("/api/"+test[0], test[1]))
		assert.Regexp(t, "^"+test[2], fmt.Sprint(w.Code, w.Body), test[0])
	}
}

func TestBrowsingMissesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 3), rmqtest.WithTopic("single", 1))
	c := consoleFor(t, Config{NameServer: cluster.NameServer()})
	p, err := producer.New(cluster.Client())
	require.NoError(t, err)
	var bodies []string
	var batch []*rocketmq.Message // stored within one millisecond, so that pages end inside it
	for i := range 2*pageSize + 20 {
		bodies = append(bodies, fmt.Sprint(i))
		batch = append(batch, &rocketmq.Message{Topic: "single", Keys: []string{"k"}, Body: []byte(bodies[i])})
	}
	_, err = p.SendBatch(t.Context(), batch)
	require.NoError(t, err)

	assert.Equal(t, bodies, previewsOf(allPages(t, c, "messages?topic=single&by=time")))
	assert.Equal(t, bodies, previewsOf(allPages(t, c, "messages?topic=single&by=key&term=k")))

	cluster.Seed("orders", bodies...)
	first := ask[listing](t, c, "messages?topic=orders", "").Data
	cluster.Seed("orders", "while the first page is being read")
	newest := slices.Concat(first.Messages, pagesAfter(t, c, "messages?topic=orders", first.Next))
	assert.ElementsMatch(t, bodies, previewsOf(newest))
	assert.True(t, slices.IsSortedFunc(newest, func(a, b summary) int { return b.StoredAt.Compare(a.StoredAt) }))
}

func allPages(t *testing.T, c *Console, path string) []summary { return pagesAfter(t, c, path, "") }

func pagesAfter(t *testing.T, c *Console, path, after string) (all []summary) {
	for all == nil || after != "" {
		page := ask[listing](t, c, path+"&after="+url.QueryEscape(after), "").Data
		require.NotEmpty(t, page.Messages)
		require.LessOrEqual(t, len(page.Messages), pageSize)
		all, after = append(all, page.Messages...), page.Next
	}
	return all
}

func previewsOf(messages []summary) (previews []string) {
	for _, m := range messages {
		previews = append(previews, m.Preview)
	}
	return previews
}

func TestALargeBodyIsCutButDownloadsWhole(t *testing.T) {
	t.Parallel()
	c := consoleFor(t, Config{NameServer: rmqtest.Start(t, rmqtest.WithTopic("orders", 1)).NameServer()})
	body := strings.Repeat("€", maxShownBody)
	at := ask[sent](t, c, "topic/send", jsonOf(t, testMessage{Topic: "orders", Body: body})).Data.query()

	shown := ask[messageView](t, c, "message"+at, "").Data
	assert.Equal(t, len(body), shown.Size)
	assert.Len(t, shown.Body, maxShownBody-1, "it is cut between characters")
	w := serve(c, request("/api/message/body"+at, ""))
	assert.Equal(t, "application/octet-stream", w.Header().Get("Content-Type"))
	assert.True(t, bytes.Equal([]byte(body), w.Body.Bytes()))
}

func TestDiskUseIsMeasuredOrElseEstimated(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 2))
	for range 20 {
		cluster.Seed("orders", strings.Repeat("x", 1000))
	}
	usage := func() diskUse {
		return ask[diskUse](t, consoleFor(t, Config{NameServer: cluster.NameServer()}), "topic/usage?topic=orders", "").Data
	}
	measured := usage()
	assert.False(t, measured.Estimated)
	assert.InDelta(t, 23_000, measured.Bytes, 3000)

	cluster.On(rmqtest.Request(protocol.ReqTopicUsage)).Refuse(protocol.NotSupported)
	estimated := usage()
	assert.True(t, estimated.Estimated)
	assert.InEpsilon(t, measured.Bytes, estimated.Bytes, 0.1)
}

func TestADeadLettersPathWithoutATraceInANamespace(t *testing.T) {
	t.Parallel()
	bed, namespace := testbed.StartBundled(t), rocketmq.WithNamespace("shop")
	c := consoleFor(t, Config{NameServer: bed.NameServer, Namespace: "shop"}, namespace)
	ask[struct{}](t, c, "topic/create", `{"topic":"orders","queues":1}`)
	ask[sent](t, c, "topic/send", `{"topic":"orders","body":"x"}`)

	push, err := consumer.NewPush(bed.Client(t, namespace), "billing", consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	deliveries := make(chan *rocketmq.Delivery, 8)
	require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		deliveries <- d
		return consumer.DeadLetter(errors.New("no stock"))
	}))
	ended := make(chan error)
	go func() { ended <- push.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })

	var letters []letterRow
	bed.Eventually(t, "the dead letter", func() bool {
		letters = ask[letterListing](t, c, "dead-letters?group=billing", "").Data.Letters
		return len(letters) == 1
	})
	assert.Equal(t, "no stock", letters[0].Cause)
	counts := ask[[]admin.LetterCount](t, c, "dead-letters/groups", "").Data
	require.Len(t, counts, 1)
	assert.Equal(t, "billing", counts[0].Group)

	var path pathView
	bed.Eventually(t, "the index", func() bool {
		path = ask[pathView](t, c, "message/path"+letters[0].query(), "").Data
		return len(path.Steps) == 3
	})
	assert.Equal(t, []admin.TraceKind{"send", "stored", "dead-letter"}, kindsOf(path))
	assert.Equal(t, []groupStanding{{Group: "billing", Standing: standingDead}}, path.Groups)

	twice := letterChange{Group: "billing", Letters: []admin.LetterPlace{admin.LetterPlace(letters[0].place), admin.LetterPlace(letters[0].place)}}
	assert.Equal(t, 1, ask[letterOutcome](t, c, "dead-letters/redrive", jsonOf(t, twice)).Data.Done)
	bed.Eventually(t, "the second delivery", func() bool { return len(deliveries) == 2 })
}

func TestAHungBrokerIsNamedAndWaitedForOnce(t *testing.T) {
	t.Parallel()
	testManyGroups(t, 20, 40)
}

func TestLongThousandsOfTopicsAndGroups(t *testing.T) {
	testbed.Long(t)
	testManyGroups(t, 1000, 2300)
}

func testManyGroups(t *testing.T, topics, groups int) {
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
	adm := admin.New(cluster.Client())
	for i := range topics {
		require.NoError(t, adm.CreateTopic(t.Context(), fmt.Sprint("t", i), admin.TopicConfig{}))
	}
	bed := testbed.At(cluster.NameServer(), testbed.Bundled)
	for i := range groups {
		bed.CreateGroup(t, fmt.Sprint("g", i))
	}
	config := Config{NameServer: cluster.NameServer()}
	for _, path := range []string{"topics", "topics/usage", "groups", "groups/progress", "findings"} {
		began := time.Now()
		assert.Empty(t, ask[json.RawMessage](t, consoleFor(t, config), path, "").Problems)
		t.Log(path, time.Since(began))
	}

	hung := cluster.Broker(1).On(rmqtest.Any).Hang()
	allProgress := ask[[]progress](t, consoleFor(t, config, rocketmq.WithRequestTimeout(2*time.Second)), "groups/progress", "")
	assert.Len(t, allProgress.Data, groups)
	require.Len(t, allProgress.Problems, 1)
	assert.Equal(t, cluster.Broker(1).Name(), allProgress.Problems[0].Broker)
	assert.Less(t, hung.Hits(), groups/2, "heartbeats count too, but it is not asked about each group")
}

func TestAnIdleConsoleLetsGoOfTheCluster(t *testing.T) {
	t.Parallel()
	bed := testbed.StartBundled(t)
	c := consoleFor(t, Config{NameServer: bed.NameServer})
	c.sessions.idleAfter = time.Millisecond
	serve(c, request("/", ""))
	require.Nil(t, c.sessions.current, "a page alone makes no client")

	s, err := c.sessions.acquire()
	require.NoError(t, err)
	require.NoError(t, s.client.Ping(t.Context()))
	c.sessions.release()
	bed.Eventually(t, "the client to close", func() bool { return errors.Is(s.client.Ping(t.Context()), rocketmq.ErrClosed) })
	assert.Len(t, ask[brokersView](t, c, "brokers", "").Data.Brokers, 1)
}

func TestSlowFetchesAreSharedAndRepeatedLessOften(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var c cached[int]
		fetches := 0
		c.init(time.Second, func(context.Context) (int, error) {
			time.Sleep(2 * time.Second)
			fetches++
			return fetches, nil
		})
		get := func() int {
			n, err := c.get(t.Context())
			assert.NoError(t, err)
			return n
		}
		go get()
		assert.Equal(t, 1, get())
		time.Sleep(5 * time.Second)
		assert.Equal(t, 1, get())
		time.Sleep(time.Second)
		assert.Equal(t, 2, get())
		c.forget()
		assert.Equal(t, 3, get())
	})
}
