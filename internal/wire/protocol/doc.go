// Package protocol defines what travels inside remoting frames: request codes, typed headers, bodies, stored records,
// properties and ids. It does no I/O, and serves the SDK and the servers alike.
//
// Times are epoch milliseconds throughout.
package protocol
