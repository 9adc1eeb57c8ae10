package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestOnlyAnExportedMessageKeepsATagThatNoFilterCanName(t *testing.T) {
	s := newShell(t)
	assert.Contains(t, s.fails("send orders body --tag a||b"), "subscriptions")
	assert.Contains(t, s.piping(`{"body":"m","tag":"paid "}`).fails("send orders --jsonl"), "white space")

	s.SeedMessages(&rocketmq.Message{Topic: "orders", Tag: "paid ", Body: []byte("m")})
	s.piping(s.ok("message list orders --json")).ok("send copies --jsonl")
	assert.Equal(t, "paid ", s.Messages("copies")[0].Tag)
}
