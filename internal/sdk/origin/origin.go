// Package origin lets a public Delivery carry the wire facts that the SDK
// needs later, without making them part of its API.
package origin

import "time"

// Record is what a delivery remembers of the record it was made from.
type Record struct {
	// Topic is the topic as stored: with its namespace, and the retry topic for a retried message.
	Topic string
	// Properties is every property, in wire form.
	Properties      string
	CommitLogOffset int64
	SysFlag         int32
	Flag            int32
	// Lease is the hold on a popped message, and nil for any other.
	Lease interface{ Deadline() time.Time }
}

// Carrier is embedded under an unexported alias. It promotes no exported name.
type Carrier struct{ record Record }

func (c *Carrier) origin() *Record { return &c.record }

// Of returns the record facts of a value that embeds a Carrier.
func Of(v interface{ origin() *Record }) *Record { return v.origin() }
