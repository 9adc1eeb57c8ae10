package featuretest

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

var newFixture = flag.String("new-fixture", "", "write a broker's data of the current format to this `directory`")

// A fixture has every kind of state twice, under these names: in its checkpoint, and in the log after that.
func fixtureStages() []string { return these("saved", "replayed") }

// fixtureRig runs in 2100 and keeps its log as long, so that nothing in a fixture comes due by itself.
func fixtureRig(t *testing.T, dir string) *rig {
	r := newBareRig(t, nil, slowChecks, func(c *broker.Config) { c.StoreDirs, c.Retention = []string{dir}, 100*365*24*time.Hour })
	r.clock.Advance(time.Until(time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)))
	return r
}

func sentOnce(stage string) message {
	return message{topic: stage, queue: 1, body: "once", token: stage, properties: []string{protocol.PropTag, "paid"}}
}

func writeFixture(t *testing.T, dir string) {
	r := fixtureRig(t, dir)
	r.createTopic(topic, 4, "")
	for i, stage := range fixtureStages() {
		if i > 0 {
			require.NoError(t, r.broker.Close())
			r.start()
		}
		r.createTopic(stage, 2, "+message.type=MIXED")
		config := protocol.NewGroupConfig(stage)
		config.MaxRetries = 5
		r.ok(protocol.ReqCreateGroup, nil, protocol.EncodeBody(config))
		r.send(sentOnce(stage))
		r.ok(protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: stage, Topic: stage, QueueID: 1, Offset: 1}, nil)

		pending, recalled := timed("timer", time.Hour), timed("recalled", time.Hour)
		pending.topic, recalled.topic = stage, stage
		r.send(pending)
		r.expect(protocol.Success, recall(stage, r.send(recalled).RecallHandle))

		r.send(half(stage + " open"))
		r.expect(protocol.Success, end(r.logOffset(r.send(half("rolled back"))), rollback))

		r.sendAll("acknowledged", stage+" lent")
		r.ack(r.pops(these("acknowledged", stage+" lent"))[0])
	}
	r.broker.Crash()
}

// Every later version must serve these directories. Add fixtures; never change one.
func TestStoredBrokersCarryOn(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, *newFixture)
	}
	fixtures, err := filepath.Glob("testdata/format[0-9]*")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		for _, variant := range these("whole", "without index") {
			t.Run(filepath.Base(fixture)+" "+variant, func(t *testing.T) {
				dir := t.TempDir()
				require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
				report, err := store.Verify(t.Context(), store.Options{Dir: dir})
				require.NoError(t, err)
				require.Empty(t, append(report.Damage, report.Rebuildable...))
				if variant != "whole" {
					require.NoError(t, os.RemoveAll(filepath.Join(dir, "index")))
				}
				r := fixtureRig(t, dir)
				r.checkFixtureAsStored()
				r.checkFixtureComesDue()
			})
		}
	}
}

func (r *rig) checkFixtureAsStored() {
	for _, stage := range fixtureStages() {
		var topicConfig protocol.TopicConfig
		require.NoError(r.t, protocol.DecodeBody(r.ok(protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: stage}, nil).Body, &topicConfig))
		require.Equal(r.t, protocol.TopicConfig{
			Name: stage, ReadQueues: 2, WriteQueues: 2, Perm: 6, FilterType: protocol.SingleTag, Attributes: map[string]string{"message.type": "MIXED"},
		}, topicConfig)
		var groupConfig protocol.GroupConfig
		require.NoError(r.t, protocol.DecodeBody(r.ok(protocol.ReqGroupConfig, &protocol.GroupNameRequest{Group: stage}, nil).Body, &groupConfig))
		require.EqualValues(r.t, 5, groupConfig.MaxRetries)
		require.EqualValues(r.t, 1, r.offset(protocol.ReqQueryOffset, &protocol.QueryOffsetRequest{Group: stage, Topic: stage, QueueID: 1, OnlyStored: true}))

		require.Equal(r.t, "paid", property(r.holds(stage, 1, "once")[0], protocol.PropTag))
		r.send(sentOnce(stage))
		r.holds(stage, 1, "once")
		r.holds(stage, 0)
	}
	r.holds(topic, 0, "acknowledged", "saved lent", "acknowledged", "replayed lent")
	r.holds(topic, 2)
	r.pops(nil)
}

func (r *rig) checkFixtureComesDue() {
	r.joinAsProducer()
	r.clock.Advance(2 * time.Hour)
	r.pops(these("saved lent", "replayed lent"))
	handles := make(map[string]int64)
	for range fixtureStages() {
		check, record := r.nextCheck()
		handles[string(record.Body)] = check.LogOffset
	}
	for _, stage := range fixtureStages() {
		r.holds(stage, 0, "timer")
		r.expect(protocol.Success, end(handles[stage+" open"], commit))
	}
	r.holds(topic, 2, "saved open", "replayed open")
	require.Zero(r.t, r.broker.Snapshot().OpenTransactions)
}
