package store

import (
	"fmt"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// QueueID names a queue. A queue needs no creating: until its first message it
// is empty, at offset 0, and costs nothing.
type QueueID struct {
	Topic string
	ID    int32
}

func (id QueueID) String() string { return fmt.Sprintf("queue %d of %q", id.ID, id.Topic) }

// Entry is one atomic step of the log. Every part is optional.
type Entry struct {
	// Record is one message in the wire format of package protocol. It joins
	// the queue that its topic and queue id name. The store fills in its queue
	// offset, log offset and store time, and indexes its tag and keys.
	Record []byte
	// Message can stand in for Record, which saves a copy. Its topic and properties must be within their limits.
	Message *protocol.Record
	// Parked keeps Record out of every queue and out of the key index, so that
	// only Lookup finds it: a timer's message, a half message. Its queue offset
	// is left as given.
	Parked bool
	// Changes are applied in order, after Record has joined its queue.
	Changes []Change
	// Drop deletes queues, before Changes are applied.
	Drop *Drop
	// Guard makes the entry conditional.
	Guard Guard
}

// Change is an instruction to a machine. Data should start with a version.
type Change struct {
	Machine MachineID
	Data    []byte
}

// Drop deletes a topic's queues with ids from FromQueue up, and their
// messages. A queue that is used again restarts at offset 0.
type Drop struct {
	Topic     string
	FromQueue int32
	// Empty instead deletes the messages of queue FromQueue alone. Its offsets
	// go on where they were, so a reader's position keeps its meaning.
	Empty bool
}

// Guard makes something happen once although several writers try it: firing or
// recalling a timer, ending a transaction, sending with a token.
//
// Check runs at append time against applied state. If it returns an error, the
// entry is left out and that error is its result. If an earlier entry with the
// same Key is not yet applied, the entry is left out too, and Check runs once
// that one is: its error is the result, or ErrConflict if it has none. Every
// entry that could change Check's answer must therefore carry the same Key.
type Guard struct {
	// Key names the state that Check reads. Prefix it with the machine's name.
	Key   string
	Check func() error
}

// Result is the outcome of one entry.
type Result struct {
	// Offset is the entry's log offset, and the handle of its message.
	Offset int64
	// QueueOffset is the message's place in its queue, or -1 if it joined none.
	QueueOffset int64
	// Time is the store time in Unix milliseconds.
	Time int64
	// Err is nil if the entry was committed and applied. Otherwise it surely was
	// not, unless Err is ErrOutcomeUnknown.
	Err error
}

// MachineID names a machine in the log. The values are part of the format.
type MachineID uint8

// The broker's machines. Zero is the store's own.
const (
	MachineMetadata MachineID = iota + 1
	MachineOffsets
	MachineTimers
	MachineTransactions
	MachinePops
	MachineTokens
)

// Machine is state that the log drives. Its methods are never called
// concurrently with each other.
type Machine interface {
	// Apply makes one committed change. It must be deterministic: no clock but
	// a.Time, no randomness, no configuration. A change that no longer makes
	// sense is ignored. An error means that the change cannot be decoded; it
	// fails Open, or stops all further appends.
	Apply(a Applied) error
	// Snapshot fixes the present state. Appends wait for it, so it leaves all that
	// it can to its result, which is read concurrently with later calls of Apply.
	Snapshot() Snapshot
	// Restore replaces the whole state with a snapshot: in Open, and when a
	// replica installs the state of another.
	Restore(snapshot []byte) error
}

// Snapshot yields a machine's encoded state in pieces, so that a large one need not be in memory whole.
// Each piece is valid until the next. It may be read several times.
type Snapshot func(yield func(piece []byte) bool)

// InOnePiece returns the Snapshot of what encode returns, which it calls once, on first use.
func InOnePiece(encode func() []byte) Snapshot {
	encoded := sync.OnceValue(encode)
	return func(yield func([]byte) bool) { yield(encoded()) }
}

// Bytes returns the snapshot as Restore takes it.
func (s Snapshot) Bytes() (data []byte) {
	for piece := range s {
		data = append(data, piece...)
	}
	return data
}

// Pinner is a Machine whose state refers to messages that must outlive
// retention. They are copied forward, and Lookup finds them by the same handle.
type Pinner interface {
	Machine
	// Pinned lists, in any order, the handles below before that the state
	// refers to. It runs concurrently with Apply.
	Pinned(before int64) []int64
}

// Applied is a committed change with the facts of its entry. Its slices are
// valid only during Apply.
type Applied struct {
	Data []byte
	// Record is the entry's message as stored, or nil.
	Record []byte
	// Offset, QueueOffset and Time are those of the entry's Result.
	Offset      int64
	QueueOffset int64
	Time        int64
}
