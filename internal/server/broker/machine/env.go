// Package machine holds what the broker's feature state machines share: their access to the store and the clock,
// and an alarm for background work.
package machine

import (
	"context"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Limits of one round of background work, which is one write.
const (
	RoundEntries = 256
	RoundBytes   = 4 << 20
)

// Env is what every machine needs from its broker.
type Env struct {
	// Store is set once it has opened, which is after it has restored the machines and before any other use.
	Store  *store.Store
	Clock  clock.Clock
	Logger logrus.FieldLogger
	// OnPanic is told of a panic in work that changes no state, and so can be tried again.
	OnPanic syncx.PanicHandler
	// QueueFor returns the queue for a message that was held back: its own, unless the topic has lost that one since.
	QueueFor func(topic string, id int32) int32
}

// Now returns the clock's time in Unix milliseconds.
func (e *Env) Now() int64 { return e.Clock.Now().UnixMilli() }

// After returns a time in Unix milliseconds that is no less than the given milliseconds away.
func (e *Env) After(millis int64) int64 {
	if millis == 0 {
		return e.Now()
	}
	return e.Now() + 1 + millis // Now rounds down
}

// Append writes one entry. Done runs as a commit callback, so it must not block.
func (e *Env) Append(entry store.Entry, done func(error)) {
	batch := new(store.Batch)
	batch.Add(entry)
	e.Store.Append(batch, func() { done(batch.Result(0).Err) })
}

// ErrObsolete is what a guard answers when another writer has already dealt with the state.
var ErrObsolete = errors.New("the state has changed")

// Commit writes a batch, waits, and returns the first failure other than losing to another writer.
// The batch must not be used again if ctx has ended.
func (e *Env) Commit(ctx context.Context, batch *store.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	done := make(chan struct{})
	e.Store.Append(batch, func() { close(done) })
	if err := syncx.Await(ctx, done); err != nil {
		return err
	}
	for i := range batch.Len() {
		if err := batch.Result(i).Err; err != nil && !errors.Is(err, ErrObsolete) && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}

// Load reads the message with the given handle.
func (e *Env) Load(handle int64) (record protocol.Record, err error) {
	data, err := e.Store.Lookup(nil, handle)
	if err == nil {
		_, err = record.Decode(data)
	}
	return record, err
}

// Lost reports whether err says that a message can never be read again. Such a message must not hold up the others.
func Lost(err error) bool {
	var damage *store.DamageError
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, protocol.ErrMalformedRecord) || errors.As(err, &damage)
}

// Refusal is an error with the response code that reports it.
type Refusal struct {
	Code   int32
	Remark string
}

func (r *Refusal) Error() string { return r.Remark }

func Refuse(code int32, format string, args ...any) error {
	return &Refusal{code, fmt.Sprintf(format, args...)}
}

// Property is a name and a value. An empty value stands for no such property.
type Property struct{ Name, Value string }

// SetProperties replaces properties of a record without touching the bytes that it borrows. If they do not fit it
// changes nothing and returns false.
func SetProperties(record *protocol.Record, properties ...Property) bool {
	names := make([]string, 0, 4)
	for _, p := range properties {
		names = append(names, p.Name)
	}
	out := protocol.AppendPropertiesExcept(make([]byte, 0, len(record.Properties)+128), record.Properties, names...)
	for _, p := range properties {
		out = protocol.AppendProperty(out, p.Name, p.Value)
	}
	if len(out) > protocol.MaxPropertiesSize {
		return false
	}
	record.Properties = out
	return true
}
