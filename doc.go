// Package rocketmq is a client for Apache RocketMQ 4.9 and 5.x, and for the
// broker bundled with this module.
//
// A [Client] holds the connections and routes of one cluster. The packages
// producer, consumer and admin build on it, and share the types defined here:
// a [Message] is what is sent, a [Delivery] what is received, a [Queue] where
// it is kept, and a [Filter] picks what a consumer gets. Package rmqgrpc makes
// a Client for the gRPC port of a proxy.
//
// Constructors validate their arguments and do no I/O. Every call that blocks
// takes a context. Errors work with [errors.Is] and [errors.As].
package rocketmq
