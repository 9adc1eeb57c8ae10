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

func DeadLetterOf(l *admin.Letter) DeadLetter {
	d := DeadLetter{State: l.State, MarkedAt: l.MarkedAt, Cause: l.Cause, Attempts: l.Attempts, FailedAt: l.FailedAt}
	if l.Damage != nil {
		d.Damage = l.Damage.Error()
	}
	return d
}

func OfLetter(l *admin.Letter) Message {
	m, dead := Of(l.Delivery), DeadLetterOf(l)
	m.DeadLetter = &dead
	return m
}
