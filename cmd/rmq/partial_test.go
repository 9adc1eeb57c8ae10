package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestCommandsNameAStoppedBroker(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.ok("broker remember")
	assert.Contains(t, s.ok("cluster kv list RMQ_KNOWN_BROKERS"), "broker-b")
	s.ok("group create billing")
	s.ok("group reset billing orders --to first --yes")
	s.Broker(1).Stop()

	for _, line := range []string{"cluster", "topic list", "topic describe orders", "topic route orders", "group list", "group describe billing", "group lag billing"} {
		status, stdout, stderr := s.run(line)
		assert.Equal(t, 1, status, line)
		assert.Regexp(t, `(?s)^PARTIAL: without broker-b\n.*broker-a`, stdout, line)
		assert.Regexp(t, `broker broker-b: missing from the NameServer since 2\d+`, stderr, line)
	}
	s.ok("send orders x --key k")
	for _, line := range []string{"message list orders", "message key orders k"} {
		_, stdout, _ := s.run(line)
		assert.Contains(t, stdout, "PARTIAL: broker-b may hold more", line)
	}
	for _, line := range []string{"topic delete orders", "group delete billing"} {
		assert.Regexp(t, "^rmq: broker broker-b: missing", s.fails(line), line)
	}
	_, stdout, _ := s.run("doctor")
	assert.Contains(t, stdout, "broker-missing")
	assert.Contains(t, s.fails("group reset billing orders --to last --yes"), "Nothing was changed")
	assert.Contains(t, s.ok("group reset billing orders --to last --yes --broker broker-a"), "in 1 queue")
	assert.Contains(t, s.fails("topic create more"), "not made on broker-b")

	s.ok("broker forget broker-b")
	assert.NotContains(t, s.ok("topic list"), "PARTIAL")
}

func TestADeletionSaysThatItsPreviewLacksABroker(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.ok("group create billing")
	s.Broker(1).On(rmqtest.Any).Refuse(rmqtest.CodeSystemError)
	for _, line := range []string{"topic delete orders", "group delete billing"} {
		assert.Regexp(t, "^PARTIAL: .*broker-b", s.fails(line), line)
	}
}

func TestAResetThatGrowsWhileTheQuestionWaitsIsAskedAboutAgain(t *testing.T) {
	committed, asked := []int64{0, 525, 530}, []int64{}
	plan, err := agreeOnReset(func() ([]admin.OffsetChange, error) {
		return []admin.OffsetChange{{From: committed[len(asked)]}}, nil
	}, func(plan []admin.OffsetChange, _ string) error {
		asked = append(asked, plan[0].From)
		return nil
	}, true)
	require.NoError(t, err)
	assert.Equal(t, []int64{0, 525}, asked)
	assert.EqualValues(t, 530, plan[0].From)
}

func TestADelayedMessageIsShownWithItsDueTime(t *testing.T) {
	s := newShell(t)
	s.ok("send orders later --delay 1h --key", "k\u200b")
	listed := s.ok("message key orders", "k\u200b")
	assert.Regexp(t, `due 2\d+.*"k\\u200b"`, listed)
	id := strings.Fields(strings.Split(listed, "\n")[1])[1]
	assert.Regexp(t, `Due +2\d+`, s.ok("message get orders", strings.ToLower(id)))
	assert.Contains(t, s.fails("message deliver orders "+id+" billing --yes"), "not due until")
}
