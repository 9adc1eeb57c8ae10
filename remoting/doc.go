// Package remoting speaks RocketMQ's remoting protocol at the level of frames and connections.
//
// A [Command] is one request or response. A [Conn] carries many calls at once over one socket, in both
// directions, and a [Pool] keeps one Conn per address. The package knows no request codes: applications
// normally use the producer, consumer and admin packages, and come here only to send a request that those lack.
package remoting
