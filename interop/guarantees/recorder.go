package guarantees

import (
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// progress is how far a message has come. It only tells the run when to go on; the checker does not rely on it.
type progress uint8

const (
	undelivered progress = iota
	attempted
	handled
	dead
)

// recorder gathers the history from the ledger, the members' journals and the run itself.
type recorder struct {
	ledger *workload.Ledger

	mu       sync.Mutex
	history  history.History
	files    []*os.File
	journals []*workload.JournalReader
	err      error
	lastCall []history.Time                 // by value, when its newest delivery began
	progress []progress                     // by value
	newest   map[history.Queue]history.Time // when the last-sent of its delivered messages was sent
}

func (r *recorder) add(change func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}

// newJournal makes a file in dir for the next member to write to.
func (r *recorder) newJournal(dir string) (path string, member history.Member, err error) {
	file, err := os.CreateTemp(dir, "*.journal")
	if err != nil {
		return "", 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	member = history.Member(len(r.journals) + 1)
	r.files, r.journals = append(r.files, file), append(r.journals, &workload.JournalReader{File: file, Member: member})
	return file.Name(), member, nil
}

// catchUp reads the journals. It needs mu.
func (r *recorder) catchUp() {
	known := len(r.history.Deliveries)
	for _, journal := range r.journals {
		if r.err == nil {
			r.err = journal.ReadInto(&r.history)
		}
	}
	r.ledger.Read(func(sends []history.Send) {
		r.progress = append(r.progress, make([]progress, len(sends)-len(r.progress))...)
		r.lastCall = append(r.lastCall, make([]history.Time, len(sends)-len(r.lastCall))...)
		for _, d := range r.history.Deliveries[known:] {
			if d.Value < 0 || int(d.Value) >= len(sends) {
				continue
			}
			r.lastCall[d.Value] = max(r.lastCall[d.Value], d.Began)
			reached := attempted
			if d.Result == history.Handled {
				reached = handled
			}
			if r.progress[d.Value] = max(r.progress[d.Value], reached); !d.Retry {
				r.newest[d.Queue] = max(r.newest[d.Queue], sends[d.Value].Began)
			}
		}
	})
}

func (r *recorder) addDeadLetter(v history.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v >= 0 && int(v) < len(r.progress) {
		if r.progress[v] == dead {
			return
		}
		r.progress[v] = dead
	}
	r.history.DeadLetters = append(r.history.DeadLetters, v)
}

// queues returns those of a stream that have delivered anything.
func (r *recorder) queues(stream history.Stream) []history.Queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	return slices.DeleteFunc(slices.Collect(maps.Keys(r.newest)), func(q history.Queue) bool { return q.Stream != stream })
}

// idleSince returns the queues that have delivered nothing that was sent from t on.
func (r *recorder) idleSince(t history.Time, queues []history.Queue) []history.Queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	return slices.DeleteFunc(slices.Clone(queues), func(q history.Queue) bool { return r.newest[q] >= t })
}

// count returns the number of messages that match.
func (r *recorder) count(match func(history.Send, progress) bool) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	r.ledger.Read(func(sends []history.Send) {
		for v, p := range r.progress {
			if match(sends[v], p) {
				n++
			}
		}
	})
	return n
}

// owed returns the number of messages, of those sent before t, that have yet to be finished or to be checked back.
func (r *recorder) owed(t history.Time) int {
	return r.count(func(s history.Send, p progress) bool {
		unasked := s.Kind == history.OpenTransaction && s.Outcome == history.RolledBack && !s.Checked
		unfinished := p == attempted || p == undelivered && (s.Outcome == history.Acknowledged || s.Ended == 0)
		return s.Began < t && (unasked ||
			unfinished && !slices.ContainsFunc(r.history.Faults, func(f history.Fault) bool { return f.Discards(s) }))
	})
}

// unplayed returns the number of replays that have not come yet.
func (r *recorder) unplayed() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	for _, replay := range r.history.Replays {
		if r.lastCall[replay.Value] < replay.Asked {
			n++
		}
	}
	return n
}

// close returns the history. Nothing may be running any more.
func (r *recorder) close() (*history.History, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	r.ledger.Read(func(sends []history.Send) { r.history.Sends = sends })
	for _, file := range r.files {
		r.err = errors.Join(r.err, file.Close())
	}
	return &r.history, r.err
}
