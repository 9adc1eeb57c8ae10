package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const sampleLayout = `
topics:
  - name: jobs
    queues: 4
    attributes: {message.type: FIFO}
groups:
  - name: billing
    maxRetries: 3
`

func TestApplyAsksOnlyToShrinkOrDelete(t *testing.T) {
	s := newShell(t).piping(sampleLayout)
	changes := s.On(rmqtest.Request(protocol.ReqCreateTopic)).Count()
	assert.Regexp(t, `create +topic jobs +broker-a +message.type FIFO, ordered true, queues 4\n(?s:.*)2 changes to make`, s.ok("apply -f - --dry-run"))
	assert.Zero(t, changes.Hits())
	assert.Regexp(t, `2 changes made(?s:.*)and stay: 1`, s.ok("apply -f -"))
	assert.Contains(t, s.ok("apply -f -"), "Nothing to change.")
	assert.Equal(t, 1, changes.Hits())

	smaller := s.piping(strings.Replace(sampleLayout, "queues: 4", "queues: 2", 1))
	assert.Contains(t, smaller.ok("apply -f - --yes"), "queues 4 -> 2 needs --shrink")
	assert.Regexp(t, `shrink +topic jobs(?s:.*)add --yes`, smaller.fails("apply -f - --shrink"))
	assert.Regexp(t, `delete +topic orders(?s:.*)add --yes`, smaller.fails("apply -f - --prune"))
	assert.Equal(t, 1, changes.Hits())
	smaller.ok("apply -f - --shrink --prune --yes")
	assert.Equal(t, `topics:
  - name: jobs
    queues: 2
    denyWrites: false
    denyReads: false
    attributes:
      message.type: FIFO
groups:
  - name: billing
    maxRetries: 3
    ordered: false
    denyConsuming: false
    denyBroadcasting: false
`, s.ok("export"))
}

func TestAnExportRebuildsBrokersThatDisagree(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.ok("topic resize orders 3 --broker broker-b -y")
	s.ok("topic create 007 --broker broker-a")
	s.ok("group create null --deny-consuming --broker broker-b")
	_, exported, warning := s.run("export")
	assert.Contains(t, warning, "topic 007, topic orders, group null.")
	assert.Equal(t, "Nothing to change.\n", s.piping(exported).ok("apply -f -"))
	assert.Equal(t, "Nothing to change.\n", s.piping(s.ok("export --json")).ok("apply -f -"))

	fresh := shell{Cluster: rmqtest.Start(t, rmqtest.WithBrokers(2)), t: t, stdin: exported}
	fresh.ok("apply -f -")
	assert.Equal(t, exported, fresh.ok("export"))
	assert.Regexp(t, `disagree +topic orders +broker-a +queues 1\ndisagree +topic orders +broker-b +queues 3`, s.piping("topics: [{name: orders}]").ok("apply -f -"))
}

func TestApplyAndEnsureLeaveARetiredBrokerAlone(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.ok("topic resize orders 0 --broker broker-b -y")
	require.NoError(t, admin.New(s.Client()).EnsureTopic(t.Context(), "orders", admin.TopicConfig{WriteQueues: 2}))
	assert.Regexp(t, `disagree +topic orders +broker-b +queues 0`, s.piping("topics: [{name: orders, queues: 2}]").ok("apply -f -"))
	assert.Regexp(t, `orders +2 `, s.ok("topic list"))
	assert.Contains(t, s.piping("topics: [{name: orders, queues: 2, brokers: [broker-b]}]").ok("apply -f -"), "queues 0 -> 2")
}

func TestApplyWithABrokerDownDeletesNothingAndCatchesUpLater(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2)).piping(sampleLayout)
	s.ok("cluster")
	s.Broker(1).Stop()
	status, stdout, stderr := s.run("export")
	assert.Equal(t, []any{1, ""}, []any{status, stdout})
	assert.Contains(t, stderr, "broker-b")

	status, stdout, stderr = s.run("apply -f - --prune --yes")
	assert.Equal(t, 1, status)
	assert.Regexp(t, `PARTIAL: without broker-b(?s:.*)create +topic jobs +broker-a `, stdout)
	assert.Contains(t, stderr, "broker-b")
	require.NoError(t, admin.New(s.Client()).EnsureTopic(t.Context(), "jobs", admin.TopicConfig{}), "a program can still start")

	s.Broker(1).Restart()
	assert.Regexp(t, `create +topic jobs +broker-b (?s:.*)and stay: 1`, s.ok("apply -f -"))

	s.Broker(0).On(rmqtest.Request(protocol.ReqCreateTopic)).Refuse(rmqtest.CodeSystemError)
	status, stdout, stderr = s.piping("topics: [{name: t}]\ngroups: [{name: g}]").run("apply -f -")
	assert.Equal(t, 1, status)
	assert.Regexp(t, `create +group g(?s:.*)1 change made`, stdout)
	assert.Regexp(t, `1 of 2 changes failed:\ncreate t: broker broker-a`, stderr)
}

func TestABadLayoutIsExplainedAndChangesNothing(t *testing.T) {
	s := newShell(t)
	const good = "topics:\n  - name: new\n"
	for text, cause := range map[string]string{
		"# nothing":                                  "it is empty",
		"```yaml\n" + good + "```":                   "line 1 is a Markdown fence",
		good + "    queus: 4":                        `line 3: unknown key "queus"`,
		good + "    queues:":                         `line 3: "" is not a whole number`,
		good + "    queues: 4.5":                     `line 3: "4.5" is not a whole number`,
		good + "    queues:\u00a04":                  "line 3 holds a non-breaking space",
		good + "\tqueues: 4":                         "line 3 is indented with a tab",
		good + "    ordered: maybe":                  "neither true nor false",
		good + "    name: other":                     `line 3: "name" appears twice`,
		good + "    brokers: []":                     "the list is empty",
		good + "  - queues: 4":                       "line 3: the topic has no name",
		good + "  - name: “b”":                       "line 3 has typographic quotes",
		good + "  - name: new":                       `topic "new" has two entries`,
		good + "  - name: a.b":                       "use only letters",
		good + "  - name: TBW102":                    "keep that name for themselves",
		good + "  - {name: b, queues: 0}":            "queues is 0",
		good + "groups: [{name: g, maxRetries: -1}]": "maxRetries is -1",
		good + "---\n" + good:                        "more than one YAML document",
		"topics: [{name: b, brokers: [nope]}]":       "broker nope: rocketmq: not found",
	} {
		assert.Contains(t, s.piping(text).fails("apply -f -"), cause, text)
	}
	assert.NotContains(t, s.ok("topic list"), "new")
	assert.Contains(t, s.piping(good+"    queues: 010").ok("apply -f - --dry-run"), "queues 10")
}

func TestApplyRefusesAFileThatItCouldNeverMatchOrThatWouldPruneAll(t *testing.T) {
	s := newShell(t)
	s.ok("topic create kept --namespace ns")
	for _, bad := range []struct{ file, flags, want string }{
		{"topics: [{name: DefaultCluster}]", "", "keep that name"},
		{"topics: [{name: broker-a}]", "", "keep that name"},
		{"groups: [{name: CID_DefaultHeartBeatSyncerTopic}]", "", "keep that name"},
		{"topics: [{name: ns%kept}]", "--namespace ns --prune", `write "kept"`},
		{"topics:", "--prune", "would delete them all"},
	} {
		assert.Contains(t, s.piping(bad.file).fails("apply -f - --yes "+bad.flags), bad.want, bad.file)
	}
	assert.Contains(t, s.ok("topic list"), "ns%kept")
	assert.Contains(t, s.piping(s.ok("export --namespace empty")).ok("apply -f - --prune --namespace empty"), "Nothing to change")
}
