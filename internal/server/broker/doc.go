// Package broker is the bundled broker: it answers RocketMQ's remoting requests from a store.
//
// Durable state changes only by appending entries to the store's log, and a request that changes it is answered from
// the commit callback. Membership, queue locks, parked requests and statistics live in memory alone.
package broker
