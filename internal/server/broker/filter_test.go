package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestFiltersAreBoundedByBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "x", "n", "0")
	tags := strings.Repeat(",'t'", 8000)
	pull := func(n int) *remoting.Command {
		return pullRequest(filtered(pullHeader("orders", 0, 0), "SQL92", fmt.Sprintf("n <= %d OR TAGS IN ('t'%s)", n, tags)))
	}
	n := 0
	for ; receive(t, r.begin(pull(n))).Code == protocol.Success; n++ {
		require.Less(t, n, 200, "nothing limits the filters")
	}
	r.expect(protocol.Success, pull(0))
	r.broker.services.filters.expire(time.Now())
	r.refused(protocol.SystemBusy, "the filters in use", pull(n))

	r.broker.services.filters.expire(time.Now().Add(maxHold + time.Second))
	r.expect(protocol.Success, pull(n))
}

// wideFilter has 2,500 terms, and matches no message of wideProperties.
func wideFilter() string {
	terms := make([]string, 2500)
	for i := range terms {
		terms[i] = fmt.Sprintf("q%d=1", i)
	}
	return strings.Join(terms, " OR ")
}

func wideProperties() (pairs []string) {
	for i := range 3000 {
		pairs = append(pairs, fmt.Sprint("p", i), "1")
	}
	return pairs
}

func TestAReadEndsWhenItsFilterHasWorkedEnough(t *testing.T) {
	t.Parallel()
	const messages = 256
	r := newRig(t, "")
	r.createTopic("orders", 8)
	for i := range int32(messages) {
		r.send("orders", 0, "x")
		r.send("orders", 1+i%7, "x")
	}
	require.EqualValues(t, messages, r.pull(filtered(pullHeader("orders", 0, 0), "SQL92", "q = 1")).next)
	costly := r.pull(filtered(pullHeader("orders", 0, 0), "SQL92", wideFilter()))
	require.Equal(t, protocol.PullRetryImmediately, costly.code)
	require.Less(t, costly.next, int64(messages))

	r.send("searched", 0, "x", "text", strings.Repeat("a", 30_000))
	r.send("searched", 0, "x", "text", strings.Repeat("a", 30_000))
	searches := strings.Repeat("text CONTAINS 'b' OR ", 1000) + "FALSE"
	require.EqualValues(t, 1, r.pull(filtered(pullHeader("searched", 0, 0), "SQL92", searches)).next)

	reply := make(chan pop.Reply, 1)
	f, err := r.broker.services.filters.lookup("SQL92", wideFilter())
	require.NoError(t, err)
	r.broker.pops.Pop(&pop.Request{
		PopRequest: protocol.PopRequest{Group: "g", Topic: "orders", QueueID: protocol.AllQueues, MaxMessages: 1, InitMode: protocol.PopFromMin},
		Queues:     8, MaxBytes: 1 << 20, Match: f.match, MatchCost: f.cost,
	}, func(got pop.Reply) { reply <- got })
	got := receive(t, reply)
	require.True(t, got.Again)
	require.Greater(t, got.Header.Remaining, int64(messages), "a pop's queues share one limit")
}

func TestAFilterFindsPropertiesAsAConsumerDoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "x", append(wideProperties(), "twice", "first", "twice", "last")...)
	require.Equal(t, "x", r.pull(filtered(pullHeader("orders", 0, 0), "SQL92", wideFilter()+" OR twice = 'last' AND p7 = 1")).bodies)
}

// manyTags names 4,000 tags, in no order.
func manyTags() string {
	tags := make([]string, 4000)
	for i := range tags {
		tags[i] = fmt.Sprint(len(tags) - i)
	}
	return strings.Join(tags, "||")
}

func TestAFilterFindsEachOfManyTags(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	for _, tag := range []string{"1", "0", "2500", "4001", "4000"} {
		r.send("orders", 0, tag, protocol.PropTag, tag)
	}
	require.Equal(t, "1 2500 4000", r.pull(filtered(pullHeader("orders", 0, 0), "TAG", manyTags())).bodies)
}

// BenchmarkFilter pulls 20 messages. The cost of "both" should be near the sum of the other two.
func BenchmarkFilter(b *testing.B) {
	for _, c := range []struct {
		name, filter string
		properties   []string
	}{
		{"2500 terms", wideFilter(), nil},
		{"3000 properties", "q = 1", wideProperties()},
		{"both", wideFilter(), wideProperties()},
		{"one long number", strings.Repeat("n=0.5 OR ", 2500) + "FALSE", []string{"n", strings.Repeat("0", 30_000)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, "")
			for range 20 {
				r.send("orders", 0, "x", c.properties...)
			}
			for b.Loop() {
				require.EqualValues(b, 20, r.pull(filtered(pullHeader("orders", 0, 0), "SQL92", c.filter)).next)
			}
		})
	}
}
