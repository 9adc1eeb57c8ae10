// Package replica keeps the stores of three brokers alike, with etcd's Raft. docs/replication.md describes it.
//
// The leader's store stages entries, which the group proposes together with their log offset. Once a majority has
// them in its journal, each replica gives them to its store. A store thus holds only committed entries, and the
// offset makes it harmless to give it one twice, or to copy its log from any peer at any time. A Raft snapshot is no
// more than such an offset.
//
// Four goroutines share the work, so that a slow disk delays no heartbeat: runNode owns the Raft node, persist writes
// the journal, apply feeds the store and announces roles, and maintain shortens the journal and copies from peers.
package replica
