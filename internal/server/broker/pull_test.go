package broker

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func filtered(h *protocol.PullRequest, expressionType, expression string) *protocol.PullRequest {
	h.ExpressionType, h.Expression = expressionType, expression
	return h
}

func TestPullOutcomes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "a", "TAGS", "paid", "n", "1")
	r.send("orders", 0, "b", "TAGS", "中", "n", "2")
	r.send("orders", 0, "c", "n", "3")
	at := func(offset int64) *protocol.PullRequest { return pullHeader("orders", 0, offset) }
	two, none, small := at(0), at(0), at(0)
	two.MaxMessages, none.MaxMessages, small.MaxBytes = 2, 0, 1
	for name, c := range map[string]struct {
		request *protocol.PullRequest
		want    pulled
	}{
		"all":              {at(0), pulled{protocol.Success, 3, "a b c"}},
		"by count":         {two, pulled{protocol.Success, 2, "a b"}},
		"at least one":     {none, pulled{protocol.Success, 1, "a"}},
		"by bytes":         {small, pulled{protocol.Success, 1, "a"}},
		"at the end":       {at(3), pulled{protocol.PullNotFound, 3, ""}},
		"held to the end":  {held(at(3), time.Millisecond), pulled{protocol.PullNotFound, 3, ""}},
		"past the end":     {held(at(4), time.Hour), pulled{protocol.PullOffsetMoved, 3, ""}},
		"before the start": {at(-1), pulled{protocol.PullOffsetMoved, 0, ""}},
		"empty queue":      {pullHeader("orders", 1, 0), pulled{protocol.PullNotFound, 0, ""}},
		"tags":             {filtered(at(0), "TAG", "中 || other"), pulled{protocol.Success, 3, "b"}},
		"no tag matches":   {held(filtered(at(0), "TAG", "other"), time.Hour), pulled{protocol.PullRetryImmediately, 3, ""}},
		"sql":              {filtered(at(0), "SQL92", "n > 2 OR TAGS = 'paid'"), pulled{protocol.Success, 3, "a c"}},
	} {
		require.Equal(t, c.want, r.pull(c.request), name)
	}
	r.expect(protocol.Success, protocol.NewRequest(protocol.ReqLitePull, at(0), nil))

	r.refused(protocol.TopicNotExist, "nowhere", pullRequest(pullHeader("nowhere", 0, 0)))
	r.refused(protocol.InvalidParameter, "no queue 4", pullRequest(pullHeader("orders", 4, 0)))
	r.expect(protocol.FilterParseFailed, pullRequest(filtered(at(0), "SQL92", "n >")))
	r.refused(protocol.FilterParseFailed, "REGEX", pullRequest(filtered(at(0), "REGEX", ".*")))

	check := func(expression string) *remoting.Command {
		return bodyRequest(protocol.ReqCheckFilter, protocol.CheckFilter{Subscription: protocol.NewSubscription("orders", "SQL92", expression, 1)})
	}
	r.expect(protocol.Success, check("n > 2"))
	r.expect(protocol.FilterParseFailed, check("n >"))
	r.expect(protocol.Success, configRequest("enablePropertyFilter=false"))
	r.refused(protocol.SystemError, "enablePropertyFilter", check("n > 2"))
}

func TestHeldPulls(t *testing.T) {
	t.Parallel()
	r := newRig(t, "maxParkedRequests=2")
	r.createTopic("orders", 1)
	wait := func(p *peer, offset int64, tags string) <-chan *remoting.Command {
		return p.begin(pullRequest(held(filtered(pullHeader("orders", 0, offset), "TAG", tags), time.Hour)))
	}
	all, paid := wait(r.peer, 0, "*"), wait(r.peer, 0, "paid")
	r.awaitParked(2)
	require.Equal(t, protocol.SystemBusy, receive(t, wait(r.peer, 0, "*")).Code)

	r.send("orders", 0, "a", "TAGS", "new")
	require.Equal(t, pulled{protocol.Success, 1, "a"}, pulledFrom(t, receive(t, all)))
	require.Equal(t, pulled{protocol.PullRetryImmediately, 1, ""}, pulledFrom(t, receive(t, paid)),
		"a pull that has skipped messages is answered long before its hold ends, so that its lag can reach 0")

	leaver := r.dial()
	wait(leaver, 1, "*")
	r.awaitParked(1)
	leaver.conn.Close()
	r.awaitParked(0)

	orphan := wait(r.peer, 1, "*")
	r.awaitParked(1)
	r.ok(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: "orders"})
	require.Equal(t, protocol.TopicNotExist, receive(t, orphan).Code)
}

func TestClientThatStopsReadingIsNotSentEverything(t *testing.T) {
	t.Parallel()
	const pulls = 200
	r := newRig(t, "")
	r.createTopic("orders", 1)
	deaf, err := net.Dial("tcp", r.broker.Addr())
	require.NoError(t, err)
	defer deaf.Close()
	require.NoError(t, deaf.SetDeadline(time.Now().Add(patience)))
	frame, err := pullRequest(held(pullHeader("orders", 0, 0), time.Hour)).AppendFrame(nil)
	require.NoError(t, err)
	_, err = deaf.Write(bytes.Repeat(frame, pulls))
	require.NoError(t, err)
	r.awaitParked(pulls)

	r.send("orders", 0, strings.Repeat("x", 1<<20))
	eventually(t, func() bool { return r.broker.readers.queued() > pulls/2 && r.broker.Snapshot().Out.Messages > 0 })
	require.Len(t, r.records("orders", 0), 1, "others are served meanwhile")
	require.Less(t, r.broker.Snapshot().Out.Messages, int64(pulls/2))

	for range pulls / 2 {
		var size uint32
		require.NoError(t, binary.Read(deaf, binary.BigEndian, &size), "it is served again once it reads")
		_, err = io.CopyN(io.Discard, deaf, int64(size))
		require.NoError(t, err)
	}
	deaf.Close()
	eventually(t, func() bool { return r.broker.readers.queued() == 0 })
	require.Less(t, r.broker.Snapshot().Out.Messages, int64(pulls), "nothing is read for a client that has gone")
}

func TestNoArrivalIsMissed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.createTopic("orders", 1)
	producer := r.dial()
	for offset := range int64(500) {
		sent := producer.begin(sendRequest("orders", 0, "x"))
		require.Equal(t, pulled{protocol.Success, offset + 1, "x"}, r.pull(held(pullHeader("orders", 0, offset), time.Hour)))
		receive(t, sent)
	}
}

func TestPullWithTheHeartbeatsFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "a", "TAGS", "A")
	r.send("orders", 0, "b", "TAGS", "B")
	bare := func(version int64, language remoting.Language) *remoting.Command {
		h := filtered(pullHeader("orders", 0, 0), "TAG", "")
		h.SysFlag, h.SubVersion = 0, version
		request := pullRequest(h)
		request.Language = language
		return request
	}
	r.expect(protocol.SubscriptionNotExist, bare(1, remoting.LanguageGo))

	other, third := r.dial(), r.dial()
	r.join("one", consumerData("g", tagged("orders", "A", 1)))
	other.join("two", consumerData("g", tagged("orders", "B", 2)))
	third.join("three", consumerData("g", tagged("elsewhere", "*", 3)))
	require.Equal(t, "a", bodiesOf(t, r.expect(protocol.Success, bare(1, remoting.LanguageGo))), "a member reads by its own filter")
	require.Equal(t, "b", bodiesOf(t, third.expect(protocol.Success, bare(1, remoting.LanguageGo))), "others by the newest")
	r.expect(protocol.SubscriptionNotLatest, bare(5, remoting.LanguageGo))
	require.Equal(t, "a b", bodiesOf(t, r.expect(protocol.Success, bare(5, remoting.LanguageJava))), "an outdated filter must skip nothing")
}

func TestCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t, "flushConsumerOffsetInterval=3600000")
	r.send("orders", 0, "a")
	young := &protocol.QueryOffsetRequest{Group: "g", Topic: "orders"}
	require.Zero(t, r.offset(protocol.ReqQueryOffset, young))
	require.EqualValues(t, -1, r.committed("g", "orders", 0))
	young.QueueID = 1
	r.expect(protocol.QueryNotFound, protocol.NewRequest(protocol.ReqQueryOffset, young, nil))

	r.refused(protocol.TopicNotExist, "nowhere", commitRequest("g", "nowhere", 0, 1))
	r.refused(protocol.InvalidParameter, "no queue 9", commitRequest("g", "orders", 9, 1))
	r.refused(protocol.InvalidParameter, "negative", commitRequest("g", "orders", 0, -2))
	r.commit("g", "orders", 0, -1)
	require.EqualValues(t, -1, r.committed("g", "orders", 0))

	r.commit("g", "orders", 0, 0)
	writes := r.broker.Snapshot().Store.Writes
	for offset := range int64(100) {
		h := pullHeader("orders", 0, 0)
		h.SysFlag, h.CommitOffset = h.SysFlag|protocol.PullFlagCommit, offset
		r.pull(h)
	}
	require.EqualValues(t, 99, r.committed("g", "orders", 0))
	require.Equal(t, writes, r.broker.Snapshot().Store.Writes, "commits that ride on pulls are not written one by one")
	require.NoError(t, r.broker.Close())

	r.cfg.OffsetFlushInterval = time.Millisecond
	r.start()
	require.EqualValues(t, 99, r.committed("g", "orders", 0), "a clean stop writes them")
	writes = r.broker.Snapshot().Store.Writes
	h := pullHeader("orders", 0, 0)
	h.SysFlag, h.CommitOffset = h.SysFlag|protocol.PullFlagCommit, 1
	r.pull(h)
	eventually(t, func() bool { return r.broker.Snapshot().Store.Writes > writes })
	r.broker.Crash()
	r.start()
	require.EqualValues(t, 1, r.committed("g", "orders", 0), "and so does the timer")
}

func TestOffsetsByTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "a")
	first := r.records("orders", 0)[0].StoreTime
	eventually(t, func() bool { return time.Now().UnixMilli() > first })
	r.send("orders", 0, "b")
	at := func(millis int64, boundary string) int64 {
		return r.offset(protocol.ReqOffsetAtTime, &protocol.OffsetAtTimeRequest{Topic: "orders", Time: millis, Boundary: boundary})
	}
	const never = 1<<63 - 1
	require.Equal(t, []int64{0, 0, 1, 2}, []int64{at(0, ""), at(first, ""), at(first+1, "LOWER"), at(never, "")})
	require.Equal(t, []int64{0, 0, 1}, []int64{at(0, "UPPER"), at(first, "UPPER"), at(never, "UPPER")})

	for queue, want := range []int64{first, -1} {
		var h protocol.TimeResponse
		require.NoError(t, protocol.DecodeHeader(r.ok(protocol.ReqEarliestStoreTime, &protocol.QueueRequest{Topic: "orders", QueueID: int32(queue)}), &h))
		require.Equal(t, want, h.Time)
	}
}
