package broker

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/idempotent"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/registrar"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// writer makes batches, and holds what they need to turn requests into entries of the store.
type writer struct {
	catalog      *catalog
	role         *role
	store        *store.Store
	registrar    *registrar.Registrar
	stats        *stats.Stats
	timers       *timer.Schedule
	transactions *transaction.Coordinator
	tokens       *idempotent.Tokens
	keyGenerator *protocol.KeyGenerator
	storeHost    netip.AddrPort // the advertised address, as records and message ids hold it
	hasAccounts  bool
	batches      sync.Pool
	nextQueue    atomic.Uint32
}

// maxPooledBatch keeps a rare large batch from holding its memory for good.
const maxPooledBatch = 2 << 20

// put is one message on its way into a batch.
type put struct {
	// record borrows its bytes, and is encoded after prepare has seen it.
	record protocol.Record
	// entry gets its Message from record.
	entry store.Entry
	// token is the send's idempotency token, if it has one.
	token []byte
	// item is the message's place in a batch send.
	item            int
	batch, sendBack bool
	// recallHandle is set by prepare for a message that can be recalled.
	recallHandle string
}

// stored is what a sender is told of one message.
type stored struct {
	store.Result
	queueID      int32
	recallHandle string
}

// batch gathers what goes to the store in one write, and the answers that wait for it. It is reused with all its
// buffers, so that a plain send allocates nothing.
type batch struct {
	*writer
	settings *settings
	opened   time.Time
	entries  store.Batch

	sends         []pendingSend
	recallHandles map[int]string // by entry
	callbacks     []func()
	// newTopics and newGroups are created by this batch, so the tables do not have them yet.
	newTopics map[string]*protocol.TopicConfig
	newGroups map[string]*protocol.GroupConfig
	creations []int // their entries
	lastTopic *protocol.TopicConfig

	put             put
	keys            []byte // the unique keys of sends
	properties, ids []byte
	response        remoting.Command
	committed       func()
}

func (w *writer) newBatch() *batch {
	fresh, reused := w.batches.Get().(*batch)
	if !reused {
		fresh = &batch{writer: w, recallHandles: make(map[int]string)}
		fresh.committed = fresh.announceThenAnswer
	}
	fresh.settings, fresh.opened = w.catalog.current.Load(), time.Now()
	return fresh
}

// add appends w.put and returns its entry's number and size. A special message is one for prepare.
func (w *batch) add(special bool) (entry, size int, err error) {
	p := &w.put
	if special {
		if err := w.prepare(p); err != nil {
			return 0, 0, err
		}
	}
	if err := checkPropertiesSize(len(p.record.Properties)); err != nil {
		return 0, 0, err
	}
	p.entry.Message = &p.record
	entry = w.entries.Add(p.entry)
	if p.recallHandle != "" {
		w.recallHandles[entry] = p.recallHandle
	}
	return entry, p.record.Size(), nil
}

func checkPropertiesSize(size int) error {
	if size > protocol.MaxPropertiesSize {
		return refuse(protocol.MessageIllegal, "the properties take %d bytes with those that the broker adds; the limit is %d",
			size, protocol.MaxPropertiesSize)
	}
	return nil
}

// outcome returns what to report of a committed entry that add made. A repeated send gets the answer of the first.
func (w *batch) outcome(entry int, queueID int32) stored {
	result := w.entries.Result(entry)
	if result.Err != nil { // errors.As allocates
		var first *idempotent.Duplicate
		if errors.As(result.Err, &first) {
			return stored{store.Result{Offset: first.LogOffset, QueueOffset: first.QueueOffset}, first.QueueID, first.RecallHandle}
		}
	}
	return stored{result, queueID, w.recallHandles[entry]}
}

// create adds the entry of a new topic or group.
func (w *batch) create(change store.Change) {
	w.creations = append(w.creations, w.entries.Add(store.Entry{Changes: []store.Change{change}}))
}

// creationFailure returns why a committed batch did not store its new topics and groups, or nil.
func (w *batch) creationFailure() (err error) {
	for _, entry := range w.creations {
		err = cmp.Or(err, w.entries.Result(entry).Err)
	}
	return err
}

// then calls done once the batch is committed and its new topics are routable. done must not block.
func (w *batch) then(done func()) { w.callbacks = append(w.callbacks, done) }

// commit writes the batch and gives it up.
func (w *batch) commit() {
	if w.entries.Len() == 0 {
		w.answer()
		return
	}
	if len(w.sends) > 0 {
		w.stats.StoreWait.Observe(time.Since(w.opened), len(w.sends))
	}
	w.store.Append(&w.entries, w.committed)
}

func (w *batch) announceThenAnswer() {
	if len(w.newTopics) == 0 {
		w.answer()
		return
	}
	w.registrar.Announce(w.answer, slices.Collect(maps.Keys(w.newTopics))...)
}

func (w *batch) answer() {
	if len(w.sends) > 0 {
		w.stats.PutLatency.Observe(time.Since(w.opened), len(w.sends))
	}
	w.countSends()
	for i := range w.sends {
		w.answerSend(&w.sends[i])
	}
	for _, done := range w.callbacks {
		done()
	}
	if w.entries.Size() > maxPooledBatch {
		return
	}
	w.entries.Reset()
	clear(w.sends)
	clear(w.callbacks)
	clear(w.recallHandles)
	w.sends, w.callbacks, w.keys = w.sends[:0], w.callbacks[:0], w.keys[:0]
	w.newTopics, w.newGroups, w.creations, w.lastTopic, w.put = nil, nil, nil, nil, put{}
	w.batches.Put(w)
}
