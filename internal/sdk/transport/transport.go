// Package transport is what the SDK asks of a cluster, as interfaces and plain types. Package direct
// implements it over the remoting protocol, and rmqgrpc over gRPC.
//
// Topics and groups have the application's names, without a namespace. Every method is safe for
// concurrent use unless it says otherwise, and an error that comes from the cluster is an [*Error].
package transport

// Transport is one client's way to a cluster.
type Transport interface {
	Features
	Producing
	Consuming
}
