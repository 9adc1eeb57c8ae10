package contract_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// giveUp starts a member that dead-letters each message with the cause, at its second attempt if it can make one.
func (s *scene) giveUp(cause error) (attempts int) {
	var m *member
	m = s.newMember(s.kind, setup{
		handlerOptions: []consumer.HandlerOption{consumer.WithMaxRetries(1)},
		handle: func(ctx context.Context, d *rocketmq.Delivery) error {
			switch c := m.common.(type) {
			case *consumer.Poller:
				return c.DeadLetter(ctx, d, cause)
			case *consumer.PopConsumer:
				if s.kind.engine == popReceive && d.Attempt == 2 {
					return c.DeadLetter(ctx, d, cause)
				}
			}
			return cause
		},
	})
	s.run(m).ready()
	if s.kind.engine == poller {
		return 1
	}
	return 2
}

func (s *scene) awaitLetter() (letter *admin.Letter) {
	adm := admin.New(s.NewClient())
	s.Until("a dead letter", func() bool {
		for letter = range adm.Letters(s.Context(s.T), s.Group, admin.LetterFilter{}) {
			break
		}
		return letter != nil
	})
	return letter
}

func TestADeadLetterSaysWhyAndWhenItFailed(t *testing.T) {
	eachKind(t, 1, func(s *scene) {
		began := time.Now().Truncate(time.Millisecond)
		attempts := s.giveUp(errors.New("no\x01stock\x02\n" + strings.Repeat("中", 1000)))
		s.Send("a")
		letter := s.awaitLetter()
		assert.Equal(s.T, rocketmq.Message{Topic: s.Topic, Body: []byte("a")}, letter.Message)
		assert.WithinRange(s.T, letter.FailedAt, began, time.Now())
		if s.kind.grpc && s.IsApache() { // Its proxy passes on neither the cause nor the retries made in place.
			assert.Empty(s.T, letter.Cause)
			return
		}
		assert.Equal(s.T, "no stock  "+strings.Repeat("中", 337)+"…", letter.Cause)
		assert.Equal(s.T, attempts, letter.Attempts)
	}, ownOffsets)
}

func TestAFailureThatCannotBeRecordedLosesNoLetter(t *testing.T) {
	eachKindWithFaults(t, func(s *scene) {
		if s.kind.broadcast {
			s.T.Skip(ownOffsets.name)
		}
		s.Cluster.On(rmqtest.SendBack).Times(1).Refuse(protocol.MessageIllegal) // the copy that has the cause
		s.giveUp(consumer.DeadLetter(errFailed))
		s.Send("a")
		require.Equal(s.T, []string{"a"}, stage.Bodies(s.Cluster.WaitForDeadLetters(s.Group, 1)))
	})
}
