// Package instance holds MQClientInstance, as Java calls it: the connections,
// routes, heartbeats and background services that the producers and consumers
// of one Client share.
//
// Every topic and group name that it takes or returns is in wire form, with
// the namespace applied; see [Namespace].
package instance
