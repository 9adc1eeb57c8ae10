// Package store keeps a broker's messages and state in one log. It knows no
// requests. docs/storage.md describes its behaviour, and FORMAT.md the files.
//
// # Writing
//
// An [Entry] holds a message, changes to state machines, or both, and is
// atomic: after a crash all of it has happened or none. Entries are collected
// in a [Batch], which [Store.Append] writes with one system call.
// [Store.Commit] does the same for one entry and waits.
//
// An entry is appended, then committed, then applied, and only then reported
// to its writer. Between append and report nobody sees it, not even its
// writer, and it may still fail. A [Guard] keeps two writers from both acting
// on state that one of them is about to change.
//
// # State
//
// A [Machine] changes only in Apply, which sees the same changes in the same
// order in a running broker and in a recovering one. The store snapshots
// machines, so their state outlives the segments that it came from. A [Pinner]
// also keeps messages alive.
//
// An entry's log offset is its message's handle: [Store.Lookup] takes it, the
// stored record holds it, and it never changes.
//
// # Locks
//
// Apply, Snapshot and Guard.Check run under the store's append lock. They may
// take their machine's lock and may call the store's reading methods, but must
// not append. So never append while holding a lock that they take. Commit
// callbacks, OnArrival, Pinned and the encoding of a snapshot run without it.
package store
