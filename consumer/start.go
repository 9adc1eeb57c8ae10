package consumer

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// Start says where to begin in a topic that the group has never read. The zero
// value is [FromLast]. Once the group has read the topic, a queue in which it has no
// offset is read from its oldest message, as is a topic that appears while it runs.
type Start struct {
	first  bool
	atTime bool
	time   time.Time
}

// FromLast starts with the next message to be stored.
func FromLast() Start { return Start{} }

// FromFirst starts with the oldest message that the broker still has.
func FromFirst() Start { return Start{first: true} }

// FromTime starts with the first message stored at or after t.
func FromTime(t time.Time) Start { return Start{atTime: true, time: t} }

// String returns "last", "first" or the time in RFC 3339 form.
func (s Start) String() string {
	switch {
	case s.first:
		return "first"
	case s.atTime:
		return s.time.Format(time.RFC3339Nano)
	}
	return "last"
}

func (s Start) plain() transport.Start { return transport.Start{First: s.first, Time: s.time} }
