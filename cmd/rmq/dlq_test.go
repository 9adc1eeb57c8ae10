package main

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// giveUpOn has the group "billing" dead-letter the bodies, each with the cause "no" and its body, and stop.
func (s shell) giveUpOn(bodies ...string) []*rocketmq.Delivery {
	s.Seed("orders", bodies...)
	return s.giveUpOnStored(len(bodies))
}

func (s shell) giveUpOnStored(n int) []*rocketmq.Delivery {
	push, err := consumer.NewPush(s.Client(), "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(0), consumer.WithOrdered())
	require.NoError(s.t, err)
	require.NoError(s.t, push.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
		return errors.New("no " + string(d.Body))
	}))
	go func() { _ = push.Run(s.t.Context()) }() // Close returns the same outcome.
	letters := s.WaitForDeadLetters("billing", n)
	require.NoError(s.t, push.Close(s.t.Context()))
	return letters
}

func TestDeadLetterCommandsAreSafeToRepeat(t *testing.T) {
	s := newShell(t)
	letters := s.giveUpOn("stock", "money", "address")
	sent := s.On(rmqtest.SendBack).Count()
	for _, step := range []struct {
		line, want string
		sent       int
	}{
		{"dlq list billing --cause MONEY", `CAUSE +BODY\n\S+ +open +` + letters[1].ID + ` +orders +- +- +1 +no money +money\n$`, 0},
		{"dlq list billing --topic other", `BODY\n$`, 0},
		{"dlq discard billing -y --cause address", "Discarded 1 dead letter", 0},
		{"dlq redrive billing -y " + letters[1].ID, "Redrove 1 dead letter", 1},
		{"dlq redrive billing -y " + letters[1].ID, "has been dealt with", 1},
		{"dlq count", `billing +1 +1 +1 `, 1},
		{"dlq redrive billing -y --rate 1000", "Redrove 1 dead letter", 2},
		{"dlq redrive billing -y", "no dead letter to redrive", 2},
		{"dlq list billing", `BODY\n$`, 2},
		{"dlq list billing --state all", `(?s)redriven.*redriven.*discarded`, 2},
		{"dlq redrive billing -y --again", "Redrove 2 dead letters", 4},
		{"dlq redrive billing -y --state discarded", "Redrove 1 dead letter", 5},
	} {
		assert.Regexp(t, step.want, s.ok(step.line), step.line)
		assert.Equal(t, step.sent, sent.Hits(), step.line)
	}
	assert.Contains(t, s.fails("dlq list billing --state done"), "want open, redriven, discarded or all")

	exported := s.ok("dlq export billing --state all")
	assert.Equal(t, 3, strings.Count(exported, `"cause":"no `))
	assert.Equal(t, "Sent 3 messages.\n", s.piping(exported).ok("send replay --jsonl"))
}

func TestARedriveWithABrokerDownSaysWhatItLeft(t *testing.T) {
	s := newShell(t, rmqtest.WithBrokers(2))
	s.giveUpOn("a", "b", "c", "d")
	refusal := s.Broker(1).On(rmqtest.Any).Refuse(rmqtest.CodeSystemError)
	_, listed, _ := s.run("dlq list billing")
	assert.Contains(t, listed, "PARTIAL: broker-b may hold more")
	assert.Regexp(t, `redrove 2 of .*broker-b`, s.fails("dlq redrive billing -y"))
	refusal.Clear()
	assert.Equal(t, "Redrove 2 dead letters.\n", s.ok("dlq redrive billing -y"))
}

func TestDeadLettersShowInvisibleCharacters(t *testing.T) {
	s := newShell(t)
	s.ok("send orders x --tag", "t\u200b", "--key", "k\u200b")
	s.giveUpOnStored(1)
	assert.Regexp(t, `"t\\u200b" +"k\\u200b"`, s.ok("dlq list billing"))
}

func TestARedriveOfRedrivenLettersCanGoOnAfterAFailure(t *testing.T) {
	s := newShell(t)
	s.giveUpOn("a", "b", "c")
	s.ok("dlq redrive billing -y")
	marked := time.Now()
	s.WaitUntil("a later millisecond", func() bool { return time.Since(marked) > time.Millisecond })
	refusal := s.On(rmqtest.SendBack).After(1).Refuse(rmqtest.CodeSystemError)
	advice := regexp.MustCompile(`redrove 1 of the 3 .* again with (--marked-before \S+): `).FindStringSubmatch(s.fails("dlq redrive billing -y --again"))
	require.NotNil(t, advice)
	refusal.Clear()
	assert.Equal(t, "Redrove 2 dead letters.\n", s.ok("dlq redrive billing -y --again "+advice[1]))
	assert.Contains(t, s.ok("dlq redrive billing -y --again "+advice[1]), "no dead letter")
}
