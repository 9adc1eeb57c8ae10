package workload

import (
	"errors"
	"sync"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Ledger hands out values and records what their senders were told.
type Ledger struct {
	clock Clock

	mu           sync.Mutex
	sends        []history.Send
	acknowledged int
}

// Read calls look with the sends so far, which do not change meanwhile.
func (l *Ledger) Read(look func([]history.Send)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	look(l.sends)
}

func (l *Ledger) Acknowledged() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acknowledged
}

func (l *Ledger) begin(s history.Send, t task) (history.Value, *rocketmq.Message) {
	s.Began = l.clock.Now()
	l.mu.Lock()
	v := history.Value(len(l.sends))
	l.sends = append(l.sends, s)
	l.mu.Unlock()
	return v, &rocketmq.Message{Topic: Topic(s.Queue.Stream), Body: encodeBody(v, t)}
}

func (l *Ledger) end(v history.Value, result producer.Result, err error) {
	switch {
	case err == nil:
		l.settle(v, result, history.Acknowledged)
	case errors.Is(err, rocketmq.ErrOutcomeUnknown), errors.Is(err, rocketmq.ErrNotDurable):
		l.settle(v, producer.Result{}, history.Unknown)
	default:
		l.settle(v, producer.Result{}, history.Refused)
	}
}

func (l *Ledger) settle(v history.Value, result producer.Result, outcome history.Outcome) {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.sends[v]
	s.Ended, s.Outcome = now, outcome
	s.Offset = result.Offset
	if result.Queue.Broker != "" && result.Queue.ID >= 0 { // A proxy does not name the queue.
		s.Queue = QueueOf(s.Queue.Stream, result.Queue)
	}
	if outcome == history.Acknowledged {
		l.acknowledged++
	}
}

// check returns a transaction's decision, and notes that it was asked for.
func (l *Ledger) check(v history.Value) history.Outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	if v < 0 || int(v) >= len(l.sends) {
		return history.Acknowledged // so that the checker gets to see it
	}
	s := &l.sends[v]
	s.Checked = s.Outcome != history.Unknown
	return s.Outcome
}
