package administering

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// failing is a group that has given up on so many messages, each with the cause "broken" and its body.
type failing struct {
	*fixture
	topic, group string
	member       *member
	mended       atomic.Bool
}

func (f *fixture) failing(messages int) *failing {
	g := &failing{fixture: f, topic: f.topic(2), group: f.group()}
	g.member = f.push(g.group, g.topic, rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		if g.mended.Load() {
			return nil
		}
		return errors.New("Broken <" + string(d.Body) + ">")
	}, consumer.WithMaxRetries(0))
	f.send(g.topic, numbers(messages)...)
	g.awaitOpen(messages)
	return g
}

func (g *failing) letters(filter admin.LetterFilter) (letters []*admin.Letter) {
	for letter, err := range g.Letters(g.ctx, g.group, filter) {
		require.NoError(g.t, err)
		letters = append(letters, letter)
	}
	return letters
}

func (g *failing) bodies(filter admin.LetterFilter) (all []string) {
	for _, letter := range g.letters(filter) {
		all = append(all, string(letter.Body))
	}
	return all
}

func (g *failing) awaitOpen(n int) {
	g.t.Helper()
	g.bed.Eventually(g.t, "the open letters", func() bool { return len(g.letters(admin.LetterFilter{})) == n })
}

// counts returns how many are open, redriven and discarded.
func (g *failing) counts() [3]int64 {
	all, err := g.CountLetters(g.ctx)
	require.NoError(g.t, err)
	i := slices.IndexFunc(all, func(c admin.LetterCount) bool { return c.Group == g.group })
	require.GreaterOrEqual(g.t, i, 0)
	return [3]int64{all[i].Open, all[i].Redriven, all[i].Discarded}
}

func (g *failing) redrive(want int, filter admin.LetterFilter) {
	g.t.Helper()
	done, err := g.RedriveLetters(g.ctx, g.group, filter)
	require.NoError(g.t, err)
	require.Equal(g.t, want, done)
}

// expectHandled waits until the group has nothing left, and allows no other messages.
func (g *failing) expectHandled(want ...string) {
	g.t.Helper()
	g.await(g.member, len(want))
	g.awaitLag(g.group, 0)
	require.ElementsMatch(g.t, want, bodies(g.member.seen()))
}

func inState(states ...admin.LetterState) admin.LetterFilter {
	return admin.LetterFilter{States: states}
}

func TestDeadLettersAreAWorkList(t *testing.T) {
	g := setUp(t, rocketmq.WithNamespace("ns")).failing(100)
	all := g.letters(admin.LetterFilter{})
	g.mended.Store(true)

	var some admin.LetterFilter
	var chosen []string
	for _, i := range []int{97, 3, 50, 51, 0, 99, 33, 32, 70, 8} {
		some.Places = append(some.Places, admin.LetterPlace{Queue: all[i].Queue, Offset: all[i].Offset})
		chosen = append(chosen, string(all[i].Body))
	}
	g.redrive(10, some)
	g.redrive(0, some)
	assert.ElementsMatch(t, chosen, g.bodies(inState(admin.LetterRedriven)))
	assert.WithinDuration(t, time.Now(), g.letters(inState(admin.LetterRedriven))[0].MarkedAt, time.Minute)

	discarded := all[4]
	n, err := g.DiscardLetters(g.ctx, g.group, admin.LetterFilter{IDs: []string{strings.ToLower(discarded.ID), all[3].ID}})
	require.NoError(t, err)
	assert.Equal(t, 1, n, "the other is not open")
	assert.Equal(t, [3]int64{89, 10, 1}, g.counts())

	g.redrive(89, admin.LetterFilter{})
	g.redrive(0, admin.LetterFilter{})
	assert.Equal(t, [3]int64{0, 99, 1}, g.counts())
	once := slices.DeleteFunc(numbers(100), func(body string) bool { return body == string(discarded.Body) })
	g.expectHandled(once...)

	some.States = []admin.LetterState{admin.LetterRedriven}
	g.redrive(10, some)
	g.expectHandled(append(once, chosen...)...)
}

func TestDeadLettersAreFiltered(t *testing.T) {
	g := setUp(t).failing(3)
	early := g.letters(admin.LetterFilter{})
	between := early[2].StoredAt.Add(time.Millisecond)
	g.bed.Eventually(t, "the next millisecond", func() bool { return time.Now().After(between) })
	sent := g.send(g.topic, "late")[0]
	g.awaitOpen(4)

	assert.Equal(t, []string{"late"}, g.bodies(admin.LetterFilter{From: between}))
	assert.ElementsMatch(t, numbers(3), g.bodies(admin.LetterFilter{To: between}))
	assert.Equal(t, []string{"1"}, g.bodies(admin.LetterFilter{Cause: "broken <1", Topic: g.topic}))
	assert.Empty(t, g.bodies(admin.LetterFilter{Topic: "other"}))
	original, err := g.FindByOffset(g.ctx, sent.Queue, sent.Offset)
	require.NoError(t, err)
	letter := g.letters(admin.LetterFilter{IDs: []string{sent.ID}})[0]
	assert.Equal(t, original.Message, letter.Message)
	assert.Equal(t, original.BornHost, letter.BornHost)
	assert.Equal(t, original.BornAt, letter.BornAt)
}

func TestAnInterruptedRedriveResumes(t *testing.T) {
	g := setUp(t).failing(40)
	g.mended.Store(true)
	ctx, interrupt := context.WithCancel(g.ctx)
	defer interrupt()
	done, err := g.RedriveLetters(ctx, g.group, admin.LetterFilter{}, admin.WithProgress(func(done int) {
		if done == 17 {
			interrupt()
		}
	}))
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 17, done)
	g.redrive(23, admin.LetterFilter{})
	g.expectHandled(numbers(40)...)
}

func TestALetterThatFailsAgainIsOpenAndIsSentOnce(t *testing.T) {
	g := setUp(t).failing(1)
	g.redrive(1, admin.LetterFilter{})
	g.awaitOpen(1)
	assert.Equal(t, "Broken <0>", g.letters(admin.LetterFilter{})[0].Cause)
	g.mended.Store(true)
	g.redrive(2, inState(admin.LetterOpen, admin.LetterRedriven))
	g.expectHandled("0")
	assert.EqualValues(t, 2, g.held(protocol.RetryTopic(g.group)), "one copy for each redrive")
}

func TestALetterOfAnotherClientDoesNotShowAnEarlierCause(t *testing.T) {
	g := setUp(t).failing(1)
	first := g.letters(admin.LetterFilter{})[0]
	g.call(protocol.ReqSendBack, &protocol.SendBackRequest{
		Group: g.group, LogOffset: origin.Of(first.Delivery).CommitLogOffset, DelayLevel: -1, OriginTopic: g.topic, MaxReconsumeTimes: 16,
	}, nil)
	g.awaitOpen(2)
	second := g.letters(admin.LetterFilter{})[1]
	assert.Empty(t, second.Cause)
	assert.Equal(t, 2, second.Attempts)
	assert.Equal(t, second.StoredAt, second.FailedAt)
}

// Apache's proxy makes such letters.
func TestALetterThatNamesAPopRetryTopicReachesItsHandler(t *testing.T) {
	g := setUp(t, rocketmq.WithNamespace("ns")).failing(0)
	g.mended.Store(true)
	header := new(protocol.Record).ResendHeader(protocol.RetryTopic("ns%"+g.group), protocol.PopRetryV1.Topic("ns%"+g.group, "ns%"+g.topic), "ID1")
	header.ReconsumeTimes, header.MaxReconsumeTimes = 2, 1
	require.NoError(t, convert.Instance(g.bed.Client(t)).SendRaw(g.ctx, g.bed.Masters(t)[0], &header, []byte("letter")))
	g.awaitOpen(1)
	g.redrive(1, admin.LetterFilter{Topic: g.topic})
	assert.Equal(t, g.topic, g.await(g.member, 1)[0].Topic)
}

func TestALetterThatCannotBeDecodedCanBeDiscarded(t *testing.T) {
	g := setUp(t).failing(0)
	header := protocol.SendRequest{
		ProducerGroup: []byte("p"), Topic: []byte(g.topic), SysFlag: protocol.SysFlagCompressed, Properties: protocol.AppendProperty(nil, protocol.PropUniqueKey, "ID1"),
	}
	require.NoError(t, convert.Instance(g.bed.Client(t)).SendRaw(g.ctx, g.bed.Masters(t)[0], &header, []byte("not zlib")))
	g.awaitOpen(1)
	letter := g.letters(admin.LetterFilter{})[0]
	require.Error(t, letter.Damage)
	assert.Equal(t, []string{"ID1", g.topic}, []string{letter.ID, letter.Topic})
	assert.Contains(t, letter.Cause, "cannot be decoded")
	_, err := g.RedriveLetters(g.ctx, g.group, admin.LetterFilter{})
	require.ErrorContains(t, err, "discard it")
	_, err = g.DiscardLetters(g.ctx, g.group, admin.LetterFilter{})
	require.NoError(t, err)
	assert.Equal(t, [3]int64{0, 0, 1}, g.counts())
}

func TestMarksDoNotOutliveTheirLetters(t *testing.T) {
	g := setUpAlone(t).failing(2)
	_, err := g.DiscardLetters(g.ctx, g.group, admin.LetterFilter{})
	require.NoError(t, err)
	g.call(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: protocol.DeadLetterTopic(g.group)}, nil)
	g.send(g.topic, "new")
	g.awaitOpen(1)
	assert.Equal(t, [3]int64{1, 0, 0}, g.counts())

	topics, err := g.Topics(g.ctx)
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(topics, func(t admin.Topic) bool { return t.Name == protocol.MarksTopic(g.group) && t.System }))
	g.member.stop()
	require.NoError(t, g.DeleteGroup(g.ctx, g.group))
	g.requireGone(protocol.MarksTopic(g.group))
}
