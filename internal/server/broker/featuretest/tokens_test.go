package featuretest

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func withToken(token string, m message) message {
	m.token = token
	return m
}

func TestRepeatGetsTheFirstAnswer(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send(message{body: "before", queue: 1})
		sends := []message{
			withToken("single", message{body: "single", queue: 1}),
			withToken("batch", message{batch: []string{"a", "b", "c"}, queue: 1}),
			withToken("timer", timed("timer", time.Hour)),
			withToken("half", half("half")),
		}
		var first []protocol.SendResponse
		for _, m := range sends {
			first = append(first, r.send(m))
		}
		interrupt()
		for i, m := range sends {
			m.queue = 3
			again := r.send(m)
			require.Equal(t, logOffsets(t, first[i]), logOffsets(t, again), m.token)
			again.OffsetIDs = first[i].OffsetIDs // they hold the port, which a restart changes
			require.Equal(t, first[i], again, m.token)
		}
		r.clock.Advance(2 * time.Hour)
		r.holds(topic, 0, "timer")
		r.holds(topic, 3)
		require.EqualValues(t, 5, r.offset(protocol.ReqMaxOffset, &protocol.QueueRequest{Topic: topic, QueueID: 1}))
	})
}

func logOffsets(t *testing.T, sent protocol.SendResponse) (offsets []int64) {
	for id := range strings.SplitSeq(string(sent.OffsetIDs), ",") {
		_, offset, err := protocol.ParseOffsetID(id)
		require.NoError(t, err)
		offsets = append(offsets, offset)
	}
	return offsets
}

func TestConcurrentRepeatsAreStoredOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, syncFlush)
	conns := []*remoting.Conn{r.conn, r.dial(), r.dial()}
	var waits []func() *remoting.Command
	for i := range 30 {
		r.conn = conns[i%len(conns)]
		waits = append(waits, r.begin(message{token: "t", batch: []string{"a", "b"}}.request()))
	}
	first := r.sent(waits[0]())
	for _, wait := range waits[1:] {
		require.Equal(t, first, r.sent(wait()))
	}
	r.holds(topic, 0, "a", "b")
}

func TestRepeatCompletesABatchThatWasCutShort(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send(message{token: "t", batch: []string{"a"}})
	require.Len(t, logOffsets(t, r.send(message{token: "t", batch: []string{"a", "b", "c"}})), 3)
	r.holds(topic, 0, "a", "b", "c")
}

func TestOnlyTheTokenAndTopicCount(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.createTopic("other", 1, "")
	for _, m := range []message{{}, {}, {token: "1"}, {token: "2"}, {token: "1", topic: "other"}} {
		m.body = "same"
		r.send(m)
	}
	r.holds(topic, 0, "same", "same", "same", "same")
	r.holds("other", 0, "same")
	r.expect(protocol.MessageIllegal, message{body: "x", token: strings.Repeat("t", 65)}.request())
}

func TestTokenWindowIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *broker.Config) { c.IdempotentWindow, c.IdempotentMaxTokens = time.Hour, 3 })
	send := func(tokens ...string) {
		for _, token := range tokens {
			r.send(message{body: token, token: token})
		}
	}
	send("a", "b", "c", "a", "d", "b", "a")
	r.holds(topic, 0, "a", "b", "c", "d", "a")

	r.clock.Advance(58 * time.Minute)
	send("e", "a")
	r.clock.Advance(3 * time.Minute)
	send("f")
	r.crash()
	send("e", "a")
	r.holds(topic, 0, "a", "b", "c", "d", "a", "e", "f", "a")
}
