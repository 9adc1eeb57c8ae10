package broker

import (
	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/store"
)

// features joins delays, transactions, idempotent sends and pop to the core.
type features struct {
	broker *Broker
}

// newFeatures runs before the store is open.
func newFeatures(b *Broker) *features { return &features{broker: b} }

func (f *features) machines() map[store.MachineID]store.Machine {
	return make(map[store.MachineID]store.Machine)
}

// routes adds requests, which only the leader serves.
func (f *features) routes(func(code int32, serve handler)) {}

// start runs once the store is open, before any request. stop runs after the last, before the store closes.
func (f *features) start() {}
func (f *features) stop()  {}

// reconfigured follows a live change of settings.
func (f *features) reconfigured() {}

// prepare sees each message that has a delay, a timer, a transaction or a token, before it is encoded.
func (f *features) prepare(*put) error {
	return refuse(protocol.NotSupported, "delays, transactions and idempotent sends are not supported")
}

// holds reports whether a timer, an open transaction or an unacknowledged pop still needs a queue.
func (f *features) holds(store.QueueID) bool { return false }

// The next three return changes that join the administrator's own entry.

func (f *features) topicDropped(string, int32) []store.Change         { return nil }
func (f *features) groupDropped(string) []store.Change                { return nil }
func (f *features) offsetsReset(string, string, int32) []store.Change { return nil }
