package transport

// Producing is the part of a transport that producers use.
type Producing interface{}
