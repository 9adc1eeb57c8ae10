// Package broker is the bundled broker: it answers RocketMQ's remoting requests from a store.
//
// routes.go gives each request code its handler and the right that it needs. Handlers are methods of the services in
// services.go, each of which holds only what it uses. Broker owns the shared state, and starts and stops it.
//
// Durable state changes only by appending entries to the store's log, and a request that changes it is answered from
// the commit callback. Membership, parked requests and statistics live in memory alone.
package broker
