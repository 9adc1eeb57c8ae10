package producer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/direct"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// NewID returns a new message id, for [WithID].
func NewID() string { return direct.NewID() }

// WithID sends the message under an id from [NewID], so that a message that
// is stored first and perhaps sent twice has one id. Brokers store each send;
// it is consumers that can tell a repeat by its id, so never give one id to two
// different messages. SendBatch refuses it. By default each send gets a new id.
func WithID(id string) SendOption { return givenID(id) }

type givenID string

func (id givenID) applyToSend(s *outgoing) {
	switch {
	case s.Purpose.Kind == transport.SendInBatch:
		s.err = errors.New("rocketmq: WithID cannot go with SendBatch, whose messages each need their own id")
	case len(id) != len(s.ID) || strings.Trim(string(id), "0123456789ABCDEF") != "":
		s.err = fmt.Errorf("rocketmq: WithID needs 32 upper-case hex digits, as NewID gives, and got %.60q", string(id))
	default:
		copy(s.ID[:], id)
	}
}
