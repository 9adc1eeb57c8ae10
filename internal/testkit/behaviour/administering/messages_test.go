package administering

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// sendAcrossAMoment sends early, then late, and returns a time after the first and not after the second.
func (f *fixture) sendAcrossAMoment(topic string, early, late []string) time.Time {
	last := f.send(topic, early...)[len(early)-1]
	stored, err := f.FindByOffset(f.ctx, last.Queue, last.Offset)
	require.NoError(f.t, err)
	moment := stored.StoredAt.Add(time.Millisecond)
	f.bed.Eventually(f.t, "the clock to move", func() bool { return time.Now().After(moment.Add(20 * time.Millisecond)) })
	f.send(topic, late...)
	return moment
}

func TestResetOffline(t *testing.T) {
	f := setUp(t)
	topic, group := f.topic(2), f.group()
	moment := f.sendAcrossAMoment(topic, numbers(6), numbers(4))
	for _, step := range []struct {
		to  admin.Position
		lag int64
	}{{admin.AtEnd(), 0}, {admin.AtTime(moment), 4}, {admin.AtOffset(1), 8}, {admin.AtTime(moment.Add(time.Hour)), 0}, {admin.AtStart(), 10}, {admin.AtOffset(99), 0}, {admin.AtOffset(4), 2}} {
		changes, err := f.ResetOffsets(f.ctx, group, topic, step.to)
		require.NoError(t, err)
		require.Len(t, changes, 2)
		f.awaitLag(group, step.lag)
	}
	assert.ElementsMatch(t, []string{"2", "3"}, bodies(f.await(f.push(group, topic, rocketmq.All(), nil), 2)))
}

func TestResetOnlineToANumber(t *testing.T) {
	f := setUp(t)
	topic, group := f.topic(1), f.group()
	f.send(topic, numbers(5)...)
	m := f.push(group, topic, rocketmq.All(), nil, consumer.WithWorkers(1))
	f.await(m, 5)
	f.awaitLag(group, 0)
	changes, err := f.ResetOffsets(f.ctx, group, topic, admin.AtOffset(3))
	require.NoError(t, err)
	assert.Equal(t, []int64{5, 3}, []int64{changes[0].From, changes[0].To})
	if f.bed.Kind == testbed.Apache5 {
		f.send(topic, "ends-the-long-poll")
	}
	f.bed.Eventually(t, "the repeats", func() bool {
		repeats := bodies(m.seen()[5:])
		return slices.Contains(repeats, "3") && slices.Contains(repeats, "4")
	})
	assert.NotContains(t, bodies(m.seen()[5:]), "2")
}

// A member obeys an overtaken reset too, and commits its offset, which must not overtake every later attempt.
func TestResetThroughMembersOutlastsACommitThatOvertakesIt(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithSetting("useServerSideResetOffset", "false"))
	f := setUpOn(t, testbed.At(cluster.NameServer(), testbed.Bundled))
	topic, group := f.topic(1), f.group()
	f.send(topic, numbers(5)...)
	m := f.push(group, topic, rocketmq.All(), nil)
	f.await(m, 5)
	f.awaitLag(group, 0)

	beforeAnnouncing := cluster.On(rmqtest.Request(protocol.ReqConsumerConnections))
	first := beforeAnnouncing.Times(1).Hang()
	beforeAnnouncing.Delay(20 * time.Millisecond)
	ended := make(chan error, 1)
	go func() {
		_, err := f.ResetOffsets(f.ctx, group, topic, admin.AtOffset(3))
		ended <- err
	}()
	first.Wait(1)
	f.send(topic, "5")
	f.awaitLag(group, 0)
	first.Clear()

	require.NoError(t, <-ended)
	assert.ElementsMatch(t, []string{"3", "4", "5"}, bodies(f.await(m, 9)[6:9]))
}

func TestFindMessages(t *testing.T) {
	f := setUp(t)
	topic := f.topic(3)
	early, late := numbers(120), []string{"x", "y"}
	moment := f.sendAcrossAMoment(topic, early, late)
	sent := f.send(topic, "wanted")[0]

	var found []*rocketmq.Delivery
	f.bed.Eventually(t, "the index", func() bool {
		found, _ = f.FindByKey(f.ctx, topic, "wanted")
		return len(found) == 1
	})
	assert.Equal(t, sent.ID, found[0].ID)
	for _, id := range []string{sent.ID, sent.OffsetID} {
		found, err := f.FindByID(f.ctx, topic, id)
		require.NoError(t, err)
		require.Len(t, found, 1)
		assert.Equal(t, map[string]string{"body": "wanted"}, found[0].Properties)
	}
	for _, id := range []string{"nonsense", sent.OffsetID[:16] + "0000000000000001", sent.OffsetID[:16] + "00000000FFFFFFFF"} {
		_, err := f.FindByID(f.ctx, topic, id)
		require.ErrorIs(t, err, admin.ErrNotFound)
	}
	_, err := f.FindByOffset(f.ctx, sent.Queue, sent.Offset+1)
	require.ErrorIs(t, err, admin.ErrNotFound)

	before := f.collect(f.FindByTime(f.ctx, topic, time.Time{}, moment))
	assert.ElementsMatch(t, early, bodies(before))
	assert.True(t, slices.IsSortedFunc(before, func(a, b *rocketmq.Delivery) int { return a.StoredAt.Compare(b.StoredAt) }))
	assert.ElementsMatch(t, append(late, "wanted"), bodies(f.collect(f.FindByTime(f.ctx, topic, moment, time.Time{}))))
}

func TestRedriveReachesOnlyTheFailingGroup(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"concurrent", "ordered", "pop", "ordered pop", "offline concurrent", "offline pop"} {
		t.Run(kind, func(t *testing.T) {
			f := setUp(t, rocketmq.WithNamespace("ns"))
			topic, group, bystanders := f.topic(2), f.group(), f.group()
			var mended atomic.Bool
			handler := func(context.Context, *rocketmq.Delivery) error {
				if mended.Load() {
					return nil
				}
				return errors.New("broken")
			}
			start := func() *member { return f.startOfKind(kind, group, topic, handler) }
			m, bystander := start(), f.push(bystanders, topic, rocketmq.All(), nil)
			f.send(topic, numbers(50)...)
			var letters []*rocketmq.Delivery
			f.bed.Eventually(t, "50 dead letters", func() bool {
				letters = f.collect(f.DeadLetters(f.ctx, group, time.Time{}, time.Time{}))
				return len(letters) >= 50
			})
			require.ElementsMatch(t, numbers(50), bodies(letters))
			assert.Equal(t, topic, letters[0].Topic)
			_, err := f.Redrive(f.ctx, bystanders, letters[0])
			require.ErrorContains(t, err, "not a dead letter of group")

			mended.Store(true)
			offline := strings.HasPrefix(kind, "offline")
			if offline {
				m.stop()
			}
			sent, err := f.Redrive(f.ctx, group, letters[:10]...)
			require.NoError(t, err)
			require.Equal(t, 10, sent)
			if offline {
				m = start()
			}
			again := f.await(m, 10)
			require.ElementsMatch(t, bodies(letters[:10]), bodies(again))
			for _, d := range again {
				letter := letters[slices.Index(bodies(letters), string(d.Body))]
				assert.Equal(t, letter.ID, d.ID)
				assert.Equal(t, rocketmq.Message{
					Topic: topic, Tag: "t", Keys: []string{"all", string(d.Body)}, Properties: map[string]string{"body": string(d.Body)}, Body: d.Body,
				}, d.Message)
			}
			assert.ElementsMatch(t, numbers(50), bodies(f.await(bystander, 50)))
		})
	}
}

// startOfKind starts a member that gives up on a message at its first failure.
func (f *fixture) startOfKind(kind, group, topic string, handler consumer.Handler) *member {
	switch {
	case strings.HasSuffix(kind, "concurrent"):
		return f.push(group, topic, rocketmq.All(), handler, consumer.WithMaxRetries(0))
	case kind == "ordered":
		return f.push(group, topic, rocketmq.All(), handler, consumer.WithMaxRetries(0), consumer.WithOrdered())
	}
	f.bed.Require(f.t, testbed.Pop)
	client := f.bed.Client(f.t, f.options...)
	options := []consumer.PopOption{consumer.WithMaxRetries(0), consumer.WithStart(consumer.FromFirst())}
	if kind == "ordered pop" {
		options = append(options, consumer.WithOrdered())
	}
	pop, err := consumer.NewPop(client, group, options...)
	require.NoError(f.t, err)
	return f.run(client, pop, topic, rocketmq.All(), handler)
}
