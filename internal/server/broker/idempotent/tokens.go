// Package idempotent stores a send once however often its sender repeats it.
//
// A token is remembered by the same entry that stores its message, so neither survives a crash without the other.
// Each message of a batch is remembered by itself, which lets a retry complete a batch that a crash cut short.
package idempotent

import (
	"crypto/sha256"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// MaxTokenLength is in bytes.
const MaxTokenLength = 64

// version is that of the stored forms, described in internal/server/store/FORMAT.md.
const version = 1

// Window bounds the memory of tokens: one is forgotten no sooner than Time later, unless Messages came after it.
type Window struct {
	Time     time.Duration
	Messages int
}

// Send describes one message of a send that carries a token.
type Send struct {
	Topic, Token []byte
	Item         int // its place in a batch
	QueueID      int32
	RecallHandle string
}

// Duplicate is the result of an entry whose token is known. It holds the answer that the first send got.
type Duplicate struct {
	LogOffset, QueueOffset int64
	QueueID                int32
	RecallHandle           string
}

func (*Duplicate) Error() string { return "the message is already stored" }

type key [16]byte

type memory struct {
	key                    key
	expires                int64
	logOffset, queueOffset int64
	queueID                int32
	recallHandle           string
}

// Tokens is the store's machine for tokens.
type Tokens struct {
	env *machine.Env

	mu        sync.Mutex
	recent    []memory      // oldest first; its elements never change, since a snapshot may be reading them
	forgotten int64         // how many have left recent
	places    map[key]int64 // forgotten + the index in recent
}

// New returns a machine that knows no tokens.
func New(env *machine.Env) *Tokens {
	return &Tokens{env: env, places: make(map[key]int64)}
}

// Len returns the number of messages remembered.
func (t *Tokens) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.recent)
}

// Once makes entry fail with a *Duplicate if the same message of the same send was stored before.
func (t *Tokens) Once(entry *store.Entry, send Send, window Window) error {
	if len(send.Token) > MaxTokenLength {
		return machine.Refuse(protocol.MessageIllegal, "the idempotency token has %d bytes; the limit is %d", len(send.Token), MaxTokenLength)
	}
	var scratch [256]byte
	sum := sha256.Sum256(store.Encoder(scratch[:0]).Len(send.Item).Len(len(send.Topic)).Raw(send.Topic).Raw(send.Token))
	k := key(sum[:len(key{})])
	change := store.NewEncoder(version).Raw(k[:]).Int(int64(send.QueueID)).Text(send.RecallHandle).
		Int(t.env.Now()).Int(window.Time.Milliseconds()).Len(window.Messages)
	entry.Changes = append(entry.Changes, change.For(store.MachineTokens))
	entry.Guard = store.Guard{Key: "token/" + string(k[:]), Check: func() error { return t.check(k) }}
	return nil
}

func (t *Tokens) check(k key) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	place, known := t.places[k]
	if !known {
		return nil
	}
	m := t.recent[place-t.forgotten]
	return &Duplicate{LogOffset: m.logOffset, QueueOffset: m.queueOffset, QueueID: m.queueID, RecallHandle: m.recallHandle}
}

// Apply implements store.Machine. The change carries the time and the window, so that every replica forgets alike.
func (t *Tokens) Apply(a store.Applied) error {
	d := store.NewDecoder(a.Data, version)
	m := memory{key: key(d.Raw(len(key{}))), queueID: d.Int32(), recallHandle: d.Text(), logOffset: a.Offset, queueOffset: a.QueueOffset}
	now, window, limit := d.Int(), d.Int(), d.Int()
	if err := d.End(); err != nil {
		return err
	}
	m.expires = now + window

	t.mu.Lock()
	defer t.mu.Unlock()
	t.remember(m)
	for len(t.recent) > 0 && (int64(len(t.recent)) > limit || t.recent[0].expires < now) {
		delete(t.places, t.recent[0].key)
		t.recent = t.recent[1:]
		t.forgotten++
	}
	return nil
}

func (t *Tokens) remember(m memory) {
	if _, known := t.places[m.key]; known {
		return
	}
	t.places[m.key] = t.forgotten + int64(len(t.recent))
	t.recent = append(t.recent, m)
}

// Snapshot implements store.Machine.
func (t *Tokens) Snapshot() store.Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	recent := t.recent
	return store.InOnePiece(func() []byte {
		e := store.NewEncoder(version).Len(len(recent))
		var last memory
		for _, m := range recent {
			e = e.Raw(m.key[:]).Int(m.expires - last.expires).Int(m.logOffset - last.logOffset).Int(m.queueOffset).
				Int(int64(m.queueID)).Text(m.recallHandle)
			last = m
		}
		return e
	})
}

// Restore implements store.Machine.
func (t *Tokens) Restore(snapshot []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recent = nil
	clear(t.places)
	d := store.NewDecoder(snapshot, version)
	var m memory
	for range d.Len() {
		m = memory{
			key: key(d.Raw(len(key{}))), expires: m.expires + d.Int(), logOffset: m.logOffset + d.Int(),
			queueOffset: d.Int(), queueID: d.Int32(), recallHandle: d.Text(),
		}
		t.remember(m)
	}
	return d.End()
}
