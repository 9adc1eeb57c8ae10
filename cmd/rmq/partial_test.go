package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestCommandsNameAStoppedBroker(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.ok("group create billing")
	s.ok("group reset billing orders --to first --yes")
	s.Broker(1).Stop()

	for _, line := range []string{"cluster", "topic list", "topic describe orders", "topic route orders", "group list", "group describe billing", "group lag billing"} {
		status, stdout, stderr := s.run(line)
		assert.Equal(t, 1, status, line)
		assert.Regexp(t, `(?s)^PARTIAL: without broker-b\n.*broker-a`, stdout, line)
		assert.Regexp(t, `broker broker-b: missing from the NameServer since 2\d+`, stderr, line)
	}
	_, stdout, _ := s.run("doctor")
	assert.Contains(t, stdout, "broker-missing")
	assert.Contains(t, s.fails("group reset billing orders --to last --yes"), "Nothing was changed")
	assert.Contains(t, s.ok("group reset billing orders --to last --yes --broker broker-a"), "in 1 queue")
	assert.Contains(t, s.fails("topic create more"), "not made on broker-b")

	s.ok("broker forget broker-b")
	assert.NotContains(t, s.ok("topic list"), "PARTIAL")
}
