// Package featuretest tests the broker's delays, transactions, idempotent sends and pops over the wire, and pins
// what they store.
package featuretest
