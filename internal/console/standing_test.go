package console

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func kindsOf(path pathView) (kinds []admin.TraceKind) {
	for _, s := range path.Steps {
		kinds = append(kinds, s.Kind)
	}
	return kinds
}

// shop has the group "billing" on the topic "orders". Its delays end only when the cluster's clock is advanced.
type shop struct {
	*rmqtest.Cluster
	t       *testing.T
	console *Console
	client  *rocketmq.Client
}

func openShop(t *testing.T) shop {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithSetting("messageDelayLevel", "1h"))
	client := cluster.Client(rocketmq.WithNamespace("ns"))
	require.NoError(t, admin.New(client).CreateTopic(t.Context(), "orders", admin.TopicConfig{WriteQueues: 1}))
	return shop{cluster, t, consoleFor(t, Config{NameServer: cluster.NameServer(), Namespace: "ns"}, rocketmq.WithNamespace("ns")), client}
}

func (s shop) run(c interface {
	consumer.Subscriber
	Run(context.Context) error
}, handler consumer.Handler) {
	require.NoError(s.t, c.Subscribe("orders", rocketmq.All(), handler))
	ended := make(chan error)
	go func() { ended <- c.Run(s.t.Context()) }()
	s.t.Cleanup(func() { assert.NoError(s.t, <-ended) })
}

func (s shop) push(retries int, handler consumer.Handler) {
	push, err := consumer.NewPush(s.client, "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(retries),
		consumer.WithCommitInterval(100*time.Millisecond))
	require.NoError(s.t, err)
	s.run(push, handler)
}

func (s shop) send(body string) place {
	return ask[sent](s.t, s.console, "topic/send", jsonOf(s.t, testMessage{Topic: "orders", Body: body})).Data.place
}

func (s shop) awaitStanding(query string, want standing) (path pathView) {
	s.t.Helper()
	s.WaitUntil("the standing "+string(want), func() bool {
		path = ask[pathView](s.t, s.console, "message/path"+query, "").Data
		return len(path.Groups) == 1 && path.Groups[0].Standing == want
	})
	return path
}

func (s shop) letters(query string) letterListing {
	return ask[letterListing](s.t, s.console, "dead-letters?group=billing&"+query, "").Data
}

func (s shop) change(verb string, c letterChange) letterOutcome {
	c.Group = "billing"
	return ask[letterOutcome](s.t, s.console, "dead-letters/"+verb, jsonOf(s.t, c)).Data
}

func failingUntil(mended *atomic.Bool) consumer.Handler {
	return func(_ context.Context, d *rocketmq.Delivery) error {
		if mended.Load() {
			return nil
		}
		return errors.New("no " + string(d.Body))
	}
}

func TestAPathFollowsAMessageThroughRetryDeathAndRedrive(t *testing.T) {
	s := openShop(t)
	var mended atomic.Bool
	s.push(1, failingUntil(&mended))
	at := s.send("stock").query()
	s.WaitUntil("the offset to pass the message", func() bool {
		lag, _ := admin.New(s.client).Lag(t.Context(), "billing")
		return len(lag.Queues) > 0 && lag.Queues[len(lag.Queues)-1].Offset == 1
	})
	waiting := s.awaitStanding(at, standingRetrying)
	assert.WithinDuration(t, s.Now().Add(time.Hour), waiting.Groups[0].DueAt, time.Minute)

	s.Advance(time.Hour)
	s.awaitStanding(at, standingDead)
	letter := letterChange{Letters: []admin.LetterPlace{admin.LetterPlace(s.letters("").Letters[0].place)}}
	s.change("discard", letter)
	s.awaitStanding(at, standingDiscarded)

	mended.Store(true)
	assert.Zero(t, s.change("redrive", letter).Done, "it is no longer open")
	letter.Again = true
	s.change("redrive", letter)
	s.awaitStanding(at, standingRedriven)
	s.Advance(time.Hour)
	assert.ElementsMatch(t, []admin.TraceKind{"send", "stored", "retry", "dead-letter", "redriven", "retry"}, kindsOf(s.awaitStanding(at, standingRecovered)))
}

func TestAPoppedMessageIsNotDoneUntilItIsAcknowledged(t *testing.T) {
	s := openShop(t)
	var mended atomic.Bool
	failed := make(chan struct{}, 8)
	pop, err := consumer.NewPop(s.client, "billing", consumer.WithStart(consumer.FromFirst()))
	require.NoError(t, err)
	s.run(pop, func(ctx context.Context, d *rocketmq.Delivery) error {
		defer func() { failed <- struct{}{} }()
		return failingUntil(&mended)(ctx, d)
	})
	at := s.send("stock").query()
	<-failed
	s.awaitStanding(at, standingPopped)
	mended.Store(true)
	s.AdvanceUntil(time.Minute, func() bool { return len(failed) > 0 })
	s.awaitStanding(at, standingRecovered)
}

func TestADelayedMessageHasAPageBeforeAndAfterItsTime(t *testing.T) {
	s := openShop(t)
	s.push(0, func(context.Context, *rocketmq.Delivery) error { return nil })
	sender, err := producer.New(s.client)
	require.NoError(t, err)
	result, err := sender.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("later"), Delay: time.Hour})
	require.NoError(t, err)

	found := ask[listing](t, s.console, "messages?topic=orders&by=id&term="+result.ID, "").Data.Messages
	require.Len(t, found, 1)
	at := found[0].query() + "&id=" + result.ID
	assert.WithinDuration(t, s.Now().Add(time.Hour), ask[messageView](t, s.console, "message"+at, "").Data.DueAt, time.Minute)
	s.awaitStanding(at, standingNotDue)
	s.Advance(time.Hour)
	s.awaitStanding(at, standingPassed)
	assert.Zero(t, ask[messageView](t, s.console, "message"+at, "").Data.DueAt)
}

func TestDeadLettersAreWorkedThroughByPageAndBySearch(t *testing.T) {
	s := openShop(t)
	s.push(0, failingUntil(new(atomic.Bool)))
	for range pageSize + 10 {
		s.send("stock")
	}
	for range 5 {
		s.send("price")
	}
	s.WaitForDeadLetters("ns%billing", pageSize+15)

	first := s.letters("cause=STOCK")
	require.Len(t, first.Letters, pageSize)
	var chosen letterChange
	for _, l := range first.Letters {
		chosen.Letters = append(chosen.Letters, admin.LetterPlace(l.place))
	}
	assert.Equal(t, pageSize, s.change("discard", chosen).Done)
	assert.Len(t, s.letters("cause=stock&after="+url.QueryEscape(first.Next)).Letters, 10, "the next page has not moved")
	assert.Len(t, s.letters("state=discarded").Letters, pageSize)
	assert.Empty(t, s.letters("topic=other").Letters)

	search := &letterSearch{Cause: "price", To: s.Now().Add(time.Minute).Format(time.RFC3339)}
	step := s.change("redrive", letterChange{Search: search, Rate: 2})
	assert.Equal(t, 4, step.Done)
	assert.Equal(t, letterOutcome{Done: 1}, s.change("redrive", letterChange{Search: step.Rest}))
	assert.Zero(t, s.change("redrive", letterChange{Search: search}).Done)
	counts := ask[[]admin.LetterCount](t, s.console, "dead-letters/groups", "").Data[0]
	assert.Equal(t, []int64{10, 5, pageSize}, []int64{counts.Open, counts.Redriven, counts.Discarded})
}
