package offsets

import (
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

// Log is where a Writer appends.
type Log interface {
	Append(b *store.Batch, done func())
}

// Writer logs a table's noted commits. It has one write in flight at most, so an older offset never overtakes a newer
// one, and all who ask during a write share the next.
type Writer struct {
	table *Table
	log   Log

	mu      sync.Mutex
	writing bool
	waiting []func(error)
}

func NewWriter(table *Table, log Log) *Writer { return &Writer{table: table, log: log} }

// Flush calls done once every commit noted so far is committed to the log, or has failed to be. Done must not block.
// Commits that failed stay noted for the next Flush.
func (w *Writer) Flush(done func(error)) {
	w.mu.Lock()
	w.waiting = append(w.waiting, done)
	idle := !w.writing
	w.writing = true
	w.mu.Unlock()
	if idle {
		w.writeNext()
	}
}

func (w *Writer) writeNext() {
	w.mu.Lock()
	waiting := w.waiting
	w.waiting, w.writing = nil, len(waiting) > 0
	w.mu.Unlock()
	if len(waiting) > 0 {
		w.write(waiting)
	}
}

func (w *Writer) write(waiting []func(error)) {
	finish := func(err error) {
		for _, done := range waiting {
			done(err)
		}
		w.writeNext()
	}
	c := w.table.gather()
	if len(c.Commits) == 0 {
		finish(nil)
		return
	}
	batch := new(store.Batch)
	batch.Add(store.Entry{Changes: []store.Change{c.encode()}})
	w.log.Append(batch, func() {
		if err := batch.Result(0).Err; err != nil || !w.table.mayHaveVoided(c) {
			finish(err)
			return
		}
		w.write(waiting)
	})
}
