package transport

// Consuming is the part of a transport that consumers use.
type Consuming interface{}
