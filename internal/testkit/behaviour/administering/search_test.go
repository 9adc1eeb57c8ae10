package administering

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// burst stores messages with one key in one batch, and so at nearly one moment.
func (f *fixture) burst(topic, key string, bodies []string) {
	var batch []*rocketmq.Message
	for _, body := range bodies {
		batch = append(batch, &rocketmq.Message{Topic: topic, Keys: []string{key}, Body: []byte(body)})
	}
	_, err := f.sender.SendBatch(f.ctx, batch)
	require.NoError(f.t, err)
}

func TestASearchByKeyPagesOnOrSaysThatMoreExist(t *testing.T) {
	f := setUp(t, rocketmq.WithNamespace("ns"))
	topic, all := f.topic(3), numbers(300)
	f.send(topic, all[:100]...)
	f.burst(topic, "all", all[100:])
	f.burst(topic, "many", numbers(1100))

	var found []*rocketmq.Delivery
	var err error
	f.bed.Eventually(t, "the index", func() bool {
		found, err = f.FindByKey(f.ctx, topic, "many")
		return err != nil
	})
	require.ErrorIs(t, err, admin.ErrMoreMatches)
	require.ErrorAs(t, err, new(*admin.PartialError))
	assert.Len(t, found, 1024)

	found, err = f.FindByKey(f.ctx, topic, "all")
	require.NoError(t, err)
	assert.ElementsMatch(t, all, bodies(found))
}

func (f *fixture) sendOne(m rocketmq.Message) producer.Result {
	result, err := f.sender.Send(f.ctx, &m)
	require.NoError(f.t, err)
	return result
}

func (f *fixture) awaitByID(topic, id string, wanted func(*rocketmq.Delivery) bool) *rocketmq.Delivery {
	f.t.Helper()
	var found []*rocketmq.Delivery
	f.bed.Eventually(f.t, "the message to be found", func() bool {
		found, _ = f.FindByID(f.ctx, topic, id)
		return len(found) == 1 && wanted(found[0])
	})
	return found[0]
}

func isWaiting(d *rocketmq.Delivery) bool { return d.Offset == -1 }
func isStored(d *rocketmq.Delivery) bool  { return d.Offset >= 0 && d.DeliverAt.IsZero() }

func TestAnIDIsFoundInLowerCase(t *testing.T) {
	f := setUp(t)
	topic := f.topic(1)
	sent := f.send(topic, "x")[0]
	for _, id := range []string{sent.ID, sent.OffsetID} {
		assert.Equal(t, sent.ID, f.awaitByID(topic, strings.ToLower(id), isStored).ID)
	}
}

func TestATimerIsFoundUntilItIsRecalled(t *testing.T) {
	f := setUp(t, rocketmq.WithNamespace("ns"))
	f.bed.Require(t, testbed.Timers, testbed.Recall)
	topic, other, due := f.topic(2), f.topic(1), time.Now().Add(time.Hour)
	sent := f.sendOne(rocketmq.Message{Topic: topic, Keys: []string{topic}, Body: []byte("later"), DeliverAt: due})
	for _, id := range []string{sent.ID, sent.OffsetID} {
		d := f.awaitByID(topic, id, isWaiting)
		assert.WithinDuration(t, due, d.DeliverAt, time.Second)
		assert.Equal(t, []string{topic, topic, "later"}, []string{d.Topic, d.Queue.Topic, string(d.Body)})
	}
	found, err := f.FindByKey(f.ctx, topic, topic)
	require.NoError(t, err)
	assert.Equal(t, []string{"later"}, bodies(found))
	_, err = f.FindByID(f.ctx, other, sent.ID)
	require.ErrorIs(t, err, admin.ErrNotFound)

	require.NoError(t, f.sender.Recall(f.ctx, sent.RecallHandle))
	f.bed.Eventually(t, "the recall to show", func() bool {
		byID, _ := f.FindByID(f.ctx, topic, sent.ID)
		byKey, err := f.FindByKey(f.ctx, topic, topic)
		return len(byID)+len(byKey) == 0 && err == nil
	})
}

func TestAMessageWithADelayLevelIsFoundBeforeAndAfterItsTime(t *testing.T) {
	f := setUp(t)
	topic := f.topic(1)
	// Each level lasts a second here, which a slow look can miss. Then the next message is tried.
	var waiting *rocketmq.Delivery
	var sent producer.Result
	for attempt := 0; waiting == nil || !isWaiting(waiting); attempt++ {
		require.Less(t, attempt, 10, "it is never found while it waits")
		sent = f.sendOne(rocketmq.Message{Topic: topic, Body: []byte("later"), DelayLevel: 3})
		waiting = f.awaitByID(topic, sent.ID, func(*rocketmq.Delivery) bool { return true })
	}
	assert.WithinDuration(t, waiting.StoredAt.Add(time.Second), waiting.DeliverAt, 500*time.Millisecond)
	assert.Equal(t, topic, waiting.Queue.Topic)
	for _, id := range []string{sent.ID, sent.OffsetID} {
		assert.Equal(t, topic, f.awaitByID(topic, id, isStored).Queue.Topic)
	}
}
