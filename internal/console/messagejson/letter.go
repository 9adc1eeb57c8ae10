package messagejson

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// DeadLetter is what an [admin.Letter] adds to its message.
type DeadLetter struct {
	State    admin.LetterState `json:"state"`
	MarkedAt time.Time         `json:"markedAt,omitzero"`
	Cause    string            `json:"cause,omitempty"`
	Attempts int               `json:"attempts"`
	FailedAt time.Time         `json:"failedAt,omitzero"`
	Damage   string            `json:"damage,omitempty"`
}

func OfLetter(l *admin.Letter) Message {
	m := Of(l.Delivery)
	m.DeadLetter = &DeadLetter{State: l.State, MarkedAt: l.MarkedAt, Cause: l.Cause, Attempts: l.Attempts, FailedAt: l.FailedAt}
	if l.Damage != nil {
		m.DeadLetter.Damage = l.Damage.Error()
	}
	return m
}
