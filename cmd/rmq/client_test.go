package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// shell runs command lines against a cluster that has the topic "orders", with one queue.
type shell struct {
	*rmqtest.Cluster
	t     *testing.T
	stdin string
}

func newShell(t *testing.T, options ...rmqtest.Option) shell {
	t.Parallel()
	return shell{Cluster: rmqtest.Start(t, append(options, rmqtest.WithTopic("orders", 1))...), t: t}
}

func (s shell) piping(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) run(line string, more ...string) (status int, stdout, stderr string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	var out, errs lockedBuffer
	args := append(append(strings.Fields(line), more...), "-n", s.NameServer())
	return run(ctx, args, strings.NewReader(s.stdin), &out, &errs), out.String(), errs.String()
}

// lockedBuffer is written by the command and by its client's logger.
type lockedBuffer struct {
	mu sync.Mutex
	strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Builder.Write(p)
}

func (s shell) ok(line string, more ...string) string {
	s.t.Helper()
	status, stdout, stderr := s.run(line, more...)
	require.Zero(s.t, status, "rmq %s: %s", line, stderr)
	return stdout
}

func (s shell) fails(line string, more ...string) string {
	s.t.Helper()
	status, stdout, stderr := s.run(line, more...)
	require.Equal(s.t, 1, status, "rmq %s: %s", line, stdout)
	return stderr
}

func decoded[T any](t *testing.T, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func TestEveryCommandHasAnExampleThatItAccepts(t *testing.T) {
	var check func(*cobra.Command)
	check = func(command *cobra.Command) {
		assert.Contains(t, command.Example, command.CommandPath())
		for _, flag := range regexp.MustCompile(` --([a-z-]+)`).FindAllStringSubmatch(command.Example, -1) {
			assert.True(t, command.HasSubCommands() || command.Flags().Lookup(flag[1]) != nil, "%s has no --%s", command.CommandPath(), flag[1])
		}
		for _, child := range command.Commands() {
			check(child)
		}
	}
	root := &cobra.Command{Use: "rmq", Example: "rmq"}
	addCommands(root)
	check(root)
}

func TestSentLinesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	s := newShell(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a\r\n中 b\r\n")
	require.NoError(t, err)
	inputs := []string{"a\n中 b\n", "\ufeffa\r\n\r\n  \r\n中 b", utf16}
	for _, input := range inputs {
		assert.Equal(t, "Sent 2 messages.\n", s.piping(input).ok("send orders"))
	}
	assert.Equal(t, strings.Repeat(inputs[0], len(inputs)), s.ok("consume orders --from first --count 6"))
}

func TestABadLineIsNamedAndThoseBeforeItAreSent(t *testing.T) {
	s := newShell(t)
	stderr := s.piping("{\"body\":{\"id\":1},\"tag\":\"own\"}\n\n{\"orderId\":2}\n{\"body\":\"never\"}").fails("send orders --jsonl --tag default -p a=1,2")
	assert.Regexp(t, `line 3: .*unknown field "orderId".*sent 1 message before it`, stderr)
	stored := s.Messages("orders")
	require.Len(t, stored, 1)
	assert.Equal(t, rocketmq.Message{Topic: "orders", Tag: "own", Properties: map[string]string{"a": "1,2"}, Body: []byte(`{"id":1}`)}, stored[0].Message)
}

func TestMessagesSurviveExportAndCannotActOnTheTerminal(t *testing.T) {
	s := newShell(t)
	const escape = "\x1b]0;owned\a\u009b2J"
	sent := decoded[messagejson.Message](t, s.ok("send orders --json --key k --tag", "t"+escape, "-p", "p="+escape, escape+"\xff"))
	for _, line := range []string{
		"consume orders --from 1h -c 1", "message get orders " + sent.ID, "message get orders " + sent.OffsetID, "message key orders k",
		"message list orders", "message at " + sent.Queue.String() + " 0",
	} {
		assert.Contains(t, s.ok(line), `\x1b]0;owned`, line)
		assert.False(t, strings.ContainsAny(s.ok(line)+s.ok(line, "--json"), "\x1b\a\u009b"), line)
	}
	s.piping(s.ok("message list orders --json")).ok("send copies --jsonl")
	want := s.Messages("orders")[0].Message
	want.Topic = "copies"
	assert.Equal(t, want, s.Messages("copies")[0].Message)
}

func TestConsumeCommitsOnlyWithAGroupAndOnlyWhatItPrinted(t *testing.T) {
	s := newShell(t)
	s.Seed("orders", "a", "b", "c")
	assert.Equal(t, "a\n", s.ok("consume orders --from first -c 1"))
	assert.Empty(t, decoded[admin.TopicDetail](t, s.ok("topic describe orders --json")).Groups)
	assert.Equal(t, "a\nb\n", s.ok("consume orders --from first -c 2 -g audit"))
	assert.EqualValues(t, 1, decoded[admin.Lag](t, s.ok("group lag audit --json")).Total)
	assert.Equal(t, "c\n", s.ok("consume orders --from first -c 1 -g audit"))

	assert.Regexp(t, `orders/broker-a/0 +3 +1 +repeats 2 messages(?s:.*)--yes`, s.fails("group reset audit orders --offset 1"))
	assert.Regexp(t, `total +- +- +0`, s.ok("group lag audit"))
	s.ok("group reset audit orders --offset 1 --yes")
	assert.Equal(t, "b\n", s.ok("consume orders -c 1 -g audit"))
}

func TestShrinkingDropsReadQueuesOnlyWhenTold(t *testing.T) {
	s := newShell(t)
	s.ok("topic create jobs -q 2")
	s.ok("send jobs a --sharding-key a") // the two keys hash to different queues
	s.ok("send jobs b --sharding-key b")
	s.ok("consume jobs --from first -c 2 -g audit")
	assert.Contains(t, s.ok("topic resize jobs 1 -y"), "Still readable")
	assert.Contains(t, s.ok("topic describe jobs"), "Draining is done. Resize again with --drop-read")
	assert.Contains(t, s.ok("topic resize jobs 1 -y --drop-read"), "to 1 queue")
}

func TestManagingResources(t *testing.T) {
	s := newShell(t)
	for _, step := range [][2]string{
		{"topic create jobs -q 2 --attribute message.type=PRIORITY", "Created jobs with 2 queues"},
		{"topic update jobs --deny-writes", "Updated"},
		{"topic resize jobs 3 -y", "3 queues"},
		{"topic describe jobs", `broker-a +3 +3 +read +message.type=PRIORITY`},
		{"topic route jobs", s.Broker(0).Addr()},
		{"topic list", `^TOPIC +QUEUES +BROKERS\njobs +3 +broker-a\norders +1 +broker-a\n$`},
		{"group create billing --max-retries 0", "Created"},
		{"group update billing --deny-broadcasting", "Updated"},
		{"group mode billing jobs pop", "by pop"},
		{"group describe billing", `broker-a +0 +consuming +false +-\n\nNo member`},
		{"group list", `billing +broker-a`},
		{"group delete billing -y", "Deleted"},
		{"group list --json", `^\[\]`},
		{"topic delete jobs -y", "Deleted"},
		{"cluster", `broker-a +0 +master`},
		{"cluster kv put n k v", "Set k"},
		{"cluster kv list n", `k +v`},
		{"cluster kv delete n k -y", "Deleted"},
		{"broker set autoCreateTopicEnable=false -y", "Updated 1 broker"},
		{"broker config", `autoCreateTopicEnable +false\n`},
		{"broker status broker-a", "brokerVersionDesc"},
		{"broker wipe-write broker-a -y", "Wiped"},
		{"topic route orders", `1 +read\n`},
		{"broker restore-write broker-a", "Restored"},
		{"topic route orders", `read,write\n`},
		{"bench -c 300 --callers 1,8 --size 16", `CONSUMED/S\n1 +\d+ .*\n8 +\d+`},
		{"topic list --all", `^(?:[^%r].*\n|rmq_sys.*\n)*$`},
		{"__complete topic describe", "^orders\n"},
	} {
		if line, completing := strings.CutPrefix(step[0], "__complete"); completing {
			var out strings.Builder
			run(t.Context(), append(strings.Fields("__complete"+line), "-n", s.NameServer(), ""), nil, &out, io.Discard)
			assert.Regexp(t, step[1], out.String())
			continue
		}
		assert.Regexp(t, step[1], s.ok(step[0]), step[0])
	}
}

func TestMistakesAreExplained(t *testing.T) {
	s := newShell(t)
	s.ok("group create g")
	for line, cause := range map[string]string{
		"topic describe":                              "TOPIC is missing",
		"topic describe a b":                          `"b" is one argument too many`,
		"topic describe nope":                         `topic not found: "nope"`,
		"topic create orders":                         "already exists",
		"topic delete orders":                         "add --yes",
		"group lag nope":                              `not found: group "nope"`,
		"dlq list nope":                               `not found: group "nope"`,
		"doctor nope":                                 `not found: group "nope"`,
		"group reset g orders --to yesterday":         "is not a time",
		"consume orders --sql a>":                     "position",
		"broker set nope=1 -y":                        `setting "nope"`,
		"cluster --broker nope":                       `broker "nope"`,
		"group reset nope orders --to first":          `not found: group "nope"`,
		"group delete nope":                           `not found: group "nope"`,
		"group reset g orders --to first --queue 0,7": "orders has no queue 7",
		"group update g":                              "at least one of the flags",
		"topic update orders":                         "at least one of the flags",
		"bench -c 1 --queues 0":                       "--queues must be at least 1",
		"broker status --broker nope":                 `broker "nope"`,
		"broker config --cluster nope":                `cluster "nope"`,
		"consume a.b":                                 "use only letters",
		"topic list --timeout 0":                      "--timeout must be positive",
		"message list orders --since 1h --until 2h":   "--until is earlier than --since",
		"acl list":                                    "unsupported",
	} {
		assert.Contains(t, s.fails(line), cause, line)
	}
	assert.Contains(t, s.ok("topic list"), "orders")
}

func TestAMissingNameServerSaysWhatToDo(t *testing.T) {
	s := newShell(t)
	s.NameServerAt(0).On(rmqtest.Any).Disconnect()
	assert.Contains(t, s.fails("topic list"), `start one with "rmq dev"`)
}

func TestAPartialResultIsPrintedAndFails(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.Broker(1).On(rmqtest.Any).Refuse(2)
	status, stdout, stderr := s.run("topic list")
	assert.Equal(t, 1, status)
	assert.Regexp(t, `orders +1 +broker-a\n`, stdout)
	assert.Contains(t, stderr, "broker "+s.Broker(1).Name())
}

func TestLookingAfterAFailingGroup(t *testing.T) {
	s := newShell(t)
	s.Seed("orders", "a", "b")
	push, err := consumer.NewPush(s.Client(), "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(0))
	require.NoError(t, err)
	redriven := make(chan string, 2)
	require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return errors.New("no stock")
		}
		redriven <- string(d.Body)
		return nil
	}))
	go func() { assert.NoError(t, push.Run(t.Context())) }()
	letter := s.WaitForDeadLetters("billing", 2)[1]

	assert.Regexp(t, `1 member, of type push(?s:.*)orders +\*`, s.ok("group describe billing"))
	assert.Regexp(t, `orders/broker-a/0(?s:.*)ConsumeMessageThread_billing`, s.ok("group client billing --stacks"))
	assert.NotContains(t, s.ok("doctor"), "serious")
	assert.Contains(t, s.fails("message deliver orders -y", letter.ID, "billing"), "no stock")
	assert.Contains(t, s.ok("dlq list billing"), letter.ID)
	assert.Equal(t, 2, strings.Count(s.ok("dlq export billing"), `"topic":"orders"`))
	assert.Contains(t, s.fails("dlq redrive billing"), "2 dead letters")
	assert.Contains(t, s.fails("dlq redrive billing nope"), "no dead letter nope")
	assert.Equal(t, "Redrove 1 dead letter.\n", s.ok("dlq redrive billing -y", letter.ID))
	s.AdvanceUntil(time.Second, func() bool { return len(redriven) > 0 })
	assert.Equal(t, string(letter.Body), <-redriven)
}

func TestCredentialsComeFromAFile(t *testing.T) {
	s := newShell(t, rmqtest.WithACL(rmqtest.Account{AccessKey: "operator", SecretKey: "012345678", Admin: true}))
	file := filepath.Join(t.TempDir(), "tools.yml")
	assert.Contains(t, s.fails("topic list"), "permission denied")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff# ours\r\naccessKey: operator\r\n\r\nsecretKey: 012345678\r\n"), 0o600))
	assert.Contains(t, s.ok("topic list --credentials", file), "orders")
	require.NoError(t, os.WriteFile(file, []byte("secretKey=hunter2"), 0o600))
	stderr := s.fails("topic list --credentials", file)
	assert.Contains(t, stderr, "accessKey: ...")
	assert.NotContains(t, stderr, "hunter2")
}

func TestConsumeLeavesItsGroupAStartInEveryQueue(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.Seed("orders", "a", "b", "c", "d")
	s.Broker(1).On(rmqtest.FetchOffset).Times(1).Delay(500 * time.Millisecond)
	s.ok("consume orders --from first -c 1 -g audit")
	plan := s.fails("group reset audit orders --to first")
	assert.Regexp(t, `orders/broker-b/0 +0 +0`, plan)
}

func TestALineCutShortByAReadErrorIsNotSent(t *testing.T) {
	s := newShell(t)
	stdin := io.MultiReader(strings.NewReader("whole\ncut sh"), iotest.ErrReader(errors.New("input/output error")))
	var stderr lockedBuffer
	assert.Equal(t, 1, run(t.Context(), []string{"send", "orders", "-n", s.NameServer()}, stdin, io.Discard, &stderr))
	assert.Contains(t, stderr.String(), "line 2: input/output error (sent 1 message before it)")
	assert.Len(t, s.Messages("orders"), 1)
}

func TestInterruptingTheWaitForATopicIsNoFailure(t *testing.T) {
	s := newShell(t)
	lookups := s.On(rmqtest.Route).Topic("absent").Count()
	ctx, interrupt := context.WithCancel(t.Context())
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, []string{"consume", "absent", "-n", s.NameServer()}, nil, io.Discard, io.Discard)
	}()
	lookups.Wait(2)
	interrupt()
	assert.Zero(t, <-status)
}
