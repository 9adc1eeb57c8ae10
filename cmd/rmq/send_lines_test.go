package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func bodiesOf(messages []*rocketmq.Delivery) (bodies []string) {
	for _, d := range messages {
		bodies = append(bodies, string(d.Body))
	}
	return bodies
}

// numberedLines returns JSON lines whose bodies are their numbers. Two in three have a sharding key.
func numberedLines(n int) (text string, bodies []string) {
	var out strings.Builder
	for i := 1; i <= n; i++ {
		bodies = append(bodies, strconv.Itoa(i))
		fmt.Fprintf(&out, "{\"body\":\"%d\",\"shardingKey\":%q}\n", i, []string{"", "a", "b"}[i%3])
	}
	return out.String(), bodies
}

func TestManyLinesGoInFewRequestsAndInOrder(t *testing.T) {
	s := newShell(t, rmqtest.WithTopic("wide", 4))
	text, want := numberedLines(10_000)
	requests := s.On(rmqtest.Send).Count()
	assert.Contains(t, s.piping(text+`{"body":""}`+"\n"+text).fails("send orders --jsonl"), "line 10001: rocketmq: invalid message: Body: it is empty (sent 10000 messages before it)")
	assert.Equal(t, want, bodiesOf(s.Messages("orders")))
	assert.Less(t, requests.Hits(), len(want)/2)

	results := strings.Split(strings.TrimSpace(s.piping(text).ok("send wide --jsonl --json")), "\n")
	require.Len(t, results, len(want))
	last, queues := map[string]int{}, map[int]bool{}
	for _, d := range s.Messages("wide") {
		n, _ := strconv.Atoi(string(d.Body))
		require.Contains(t, results[n-1], d.ID)
		line := fmt.Sprint(d.ShardingKey, d.Queue)
		require.Greater(t, n, last[line])
		last[line], queues[d.Queue.ID] = n, true
	}
	assert.Len(t, queues, 4)
}

func TestLinesThatFitNoBatchStopAtABadOneToo(t *testing.T) {
	s := newShell(t, rmqtest.WithTopic("wide", 4))
	text, want := numberedLines(60)
	var stderr lockedBuffer
	stdin := strings.NewReader(text + `{"body":"x","tag":"a|b"}` + "\n" + text)
	assert.Equal(t, 1, run(t.Context(), []string{"send", "wide", "--jsonl", "--grpc", "-n", s.GRPC()}, stdin, io.Discard, &stderr))
	assert.Contains(t, stderr.String(), "line 61: ")
	assert.ElementsMatch(t, want, bodiesOf(s.Messages("wide")))
}

func TestAfterABrokersFailureTheLinesThatAreNotStoredAreListed(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.Broker(1).On(rmqtest.Send).Refuse(rmqtest.CodeNoPermission)
	text, want := numberedLines(3000)
	stderr := s.piping(text).fails("send orders --jsonl")
	found := regexp.MustCompile(`Not stored: lines (.*)\nNothing after line (\d+) was sent`).FindStringSubmatch(stderr)
	require.NotNil(t, found, stderr)
	end, _ := strconv.Atoi(found[2])
	want = want[:end]
	for part := range strings.SplitSeq(found[1], ", ") {
		bounds := strings.Split(part, "-")
		from, _ := strconv.Atoi(bounds[0])
		to, _ := strconv.Atoi(bounds[len(bounds)-1])
		clear(want[from-1 : to])
	}
	assert.ElementsMatch(t, slices.DeleteFunc(want, func(body string) bool { return body == "" }), bodiesOf(s.Messages("orders")))

	unsure := shell{Cluster: rmqtest.Start(t, rmqtest.WithTopic("orders", 1)), t: t, stdin: "a"}
	unsure.On(rmqtest.Send).Disconnect()
	assert.Contains(t, unsure.fails("send orders"), "Perhaps stored: lines 1\n")
}

func TestPrettyPrintedJSONIsNamed(t *testing.T) {
	s := newShell(t)
	assert.Contains(t, s.piping("[\n  {\n    \"body\": \"a\"\n  }\n]\n").fails("send orders --jsonl"), "line 1: it begins a JSON array")
	assert.Contains(t, s.piping(`[{"body":"a"}]`).fails("send orders --jsonl"), "line 1: it begins a JSON array")
	assert.Contains(t, s.piping("{\n  \"body\": \"a\"\n}\n").fails("send orders --jsonl"), "pretty-printed")
}

// BenchmarkSendLines compares the command with SendAsync, on messages of 128 bytes.
func BenchmarkSendLines(b *testing.B) {
	body := strings.Repeat("x", 128)
	b.Run("jsonl", func(b *testing.B) {
		cluster := rmqtest.Start(b, rmqtest.WithTopic("orders", 8))
		in := strings.NewReader(strings.Repeat(`{"tag":"t","body":"`+body+"\"}\n", b.N))
		b.ResetTimer()
		require.Zero(b, run(b.Context(), []string{"send", "orders", "--jsonl", "-n", cluster.NameServer()}, in, io.Discard, io.Discard))
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
	})
	b.Run("SendAsync", func(b *testing.B) {
		p, err := producer.New(rmqtest.Start(b, rmqtest.WithTopic("orders", 8)).Client())
		require.NoError(b, err)
		message, done := &rocketmq.Message{Topic: "orders", Tag: "t", Body: []byte(body)}, func(_ producer.Result, err error) {
			if err != nil {
				b.Error(err)
			}
		}
		b.ResetTimer()
		for range b.N {
			if err := p.SendAsync(b.Context(), message, done); err != nil {
				b.Fatal(err)
			}
		}
		require.NoError(b, p.Flush(b.Context()))
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
	})
}
