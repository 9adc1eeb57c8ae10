package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// follow starts a command that runs until the test ends. await reads its output up to a line that matches.
func (s shell) follow(line string) (await func(pattern string) string) {
	ctx, interrupt := context.WithCancel(s.t.Context())
	out, in := io.Pipe()
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, append(strings.Fields(line), "-n", s.NameServer()), nil, in, io.Discard)
		in.Close()
	}()
	s.t.Cleanup(func() {
		interrupt()
		_, _ = io.Copy(io.Discard, out) // It ends with the command.
		assert.Zero(s.t, <-status)
	})
	lines := bufio.NewScanner(out)
	return func(pattern string) string {
		s.t.Helper()
		for n := 0; n < 1000 && lines.Scan(); n++ {
			if found := regexp.MustCompile(pattern).FindString(lines.Text()); found != "" {
				return found
			}
		}
		require.FailNow(s.t, "no line matches", pattern)
		return ""
	}
}

// behind leaves the group "audit" two messages behind, and makes a group "idle" that never runs.
func (s shell) behind() {
	s.Seed("orders", "a", "b")
	s.ok("consume orders --from first -c 2 -g audit")
	s.Seed("orders", "c", "d")
	s.ok("group create idle")
}

func TestWatchingTheLagOfAllGroupsThroughAnOutage(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.behind()
	assert.Regexp(t, `audit +stopped +0 +2 +\d+s .*\nidle +never-ran +0 +- +- +-\n`, s.ok("group lag --all"))
	assert.Regexp(t, `total +- +- +2\noldest waiting +- +- +\d+s`, s.ok("group lag audit"))
	assert.Contains(t, s.ok("group lag idle"), "has never run")
	assert.Contains(t, s.fails("group lag"), "either a GROUP or --all")

	await := s.follow("group lag --all --watch --interval 100ms")
	await(`audit +stopped +0 +2 `)
	s.Broker(1).Stop()
	await(`PARTIAL: without broker-b`)
	await(`audit +stopped +0 +at least 1 `)
	await(`idle +unknown`)
	s.Broker(1).Restart()
	await(`audit +stopped +0 +2 `)
}

func TestTheExporterServesOnlyWhatItKnows(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.behind()
	s.giveUpOn("e", "f", "g", "h")
	s.WaitForDeadLetters("billing", 4)
	url := s.follow("exporter --listen 127.0.0.1:0")(`http://\S+`)
	scrape := func() string {
		response, err := http.Get(url)
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(text)
	}
	s.ok("dlq discard billing -y")
	whole := scrape()
	for _, line := range []string{
		`rocketmq_exporter_complete 1`,
		`rocketmq_exporter_broker_up{node_id="broker-b"} 1`,
		`rocketmq_topic_stored_messages_total{node_id="broker-b",topic="orders"} 4`,
		`rocketmq_group_consumed_messages_total{consumer_group="audit",node_id="broker-b",topic="orders"} 1`,
		`rocketmq_group_lag_messages{consumer_group="audit",node_id="broker-b",topic="orders"} 3`,
		`rocketmq_group_dead_letters{consumer_group="billing",state="open"} 0`,
		`rocketmq_group_dead_letters{consumer_group="audit",state="open"} 0`,
		`rocketmq_group_state{consumer_group="idle",state="never-ran"} 1`,
	} {
		assert.Contains(t, whole, line+"\n")
	}
	assert.Regexp(t, `dead_letters{consumer_group="billing",state="discarded"} [4-8]\n`, whole)
	assert.NotRegexp(t, `(lag_messages|waiting_seconds){consumer_group="idle"`, whole)

	s.Broker(1).Stop()
	partial := scrape()
	assert.Contains(t, partial, "rocketmq_exporter_complete 0\n")
	assert.Contains(t, partial, `rocketmq_exporter_broker_up{node_id="broker-b"} 0`)
	assert.Contains(t, partial, `rocketmq_group_lag_messages{consumer_group="audit",node_id="broker-a",topic="orders"} 3`)
	assert.NotContains(t, partial, `node_id="broker-b",topic`)
	assert.Contains(t, whole, `waiting_seconds{consumer_group="billing"} 0`)
	assert.NotRegexp(t, `(dead_letters|waiting_seconds){.*} 0\n`, partial, "broker-b may hold some")
}

func TestCloningAsksBeforeItMovesAGroup(t *testing.T) {
	s := newShell(t)
	s.behind()
	assert.Contains(t, s.ok("group clone audit copy"), "copy is where audit was in 1 of 1 queue")
	s.ok("group clone audit copy")
	assert.Equal(t, "c\n", s.ok("consume orders -c 1 -g copy"))
	assert.Regexp(t, `repeats 1 message(?s:.*)--yes`, s.fails("group clone audit copy"))
	assert.Contains(t, s.fails("group clone audit copy --topic other"), "no offsets in other")
	assert.Contains(t, s.fails("group clone idle copy"), "no offsets")
}

func TestCopyingAsksBeforeItRepeatsAndSaysHowToGoOn(t *testing.T) {
	s := newShell(t)
	s.Seed("orders", "a", "b", "c")
	other := rmqtest.Start(t)
	assert.Equal(t, "Copied 3 messages to orders.\n", s.ok("copy orders --target-namesrv", other.NameServer()))
	assert.Contains(t, s.fails("copy orders --target-namesrv", other.NameServer()), "holds 3 messages already")
	assert.Len(t, other.Messages("orders"), 3)
	assert.Contains(t, s.fails("copy orders"), "name another topic")
	assert.Contains(t, s.fails("copy orders --target-namesrv rocketmq://k:secret@127.0.0.1:1"), "takes no secret")

	refusal := s.On(rmqtest.Send).After(1).Refuse(rmqtest.CodeNoPermission)
	since := regexp.MustCompile(`Copied 1 message. .*--since (\S+),`).FindStringSubmatch(s.fails("copy orders replay --rate 10"))
	require.NotNil(t, since)
	refusal.Clear()
	s.ok("copy orders replay --yes --since", since[1])
	assert.Regexp(t, `^a\n(a\n)?b\nc\n$`, strings.Join(bodiesOf(s.Messages("replay")), "\n")+"\n")
}

func TestTheDoctorFindsAGroupThatOneMasterLacks(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.ok("group create billing --broker broker-a")
	assert.Regexp(t, `warning +group-missing +billing +group billing exists on broker broker-a but not on broker-b`, s.ok("doctor"))

	s.ok("topic create local --broker broker-a")
	s.ok("group reset billing local --to first -y")
	assert.Equal(t, "No problem found.\n", s.ok("doctor"), "it reads nothing on broker-b")

	s.ok("group reset billing orders --to first --broker broker-a -y")
	s.ok("broker set autoCreateSubscriptionGroup=false -y")
	for _, line := range []string{"doctor --json", "doctor billing --json"} {
		status, stdout, _ := s.run(line)
		assert.Equal(t, 1, status)
		found := decoded[[]admin.Finding](t, stdout)
		require.Len(t, found, 1)
		assert.Equal(t, []any{admin.GroupMissing, true, "broker-b"}, []any{found[0].Kind, found[0].Serious, found[0].Broker})
	}
}

func TestPastedCredentialsAreExplained(t *testing.T) {
	file := filepath.Join(t.TempDir(), "tools.yml")
	for text, cause := range map[string]string{
		"accessKey: a\nsecretKey:\u00a0hunter2":      "line 2 holds a non-breaking space",
		"accessKey: a\nsecretKey: hunter2\u00a0":     "line 2 holds a non-breaking space",
		"accessKey: a\nsecretKey: \"hunter2\u200b\"": "holds an invisible character (U+200B)",
		"accessKey: a\nsecretKey: hunter2\n```\n":    "line 3 is a Markdown fence",
	} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		_, err := (&connection{credentialsFile: file}).credentials()
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	t.Setenv(accessKeyVariable, "a")
	t.Setenv(secretKeyVariable, "hunter2\u00a0")
	_, err := new(connection).credentials()
	require.EqualError(t, err, "$ROCKETMQ_SECRET_KEY holds a non-breaking space (U+00A0): type it again")
	ofTarget, err := (&connection{ignoreVariables: true}).credentials()
	require.NoError(t, err)
	assert.Zero(t, ofTarget)
}
