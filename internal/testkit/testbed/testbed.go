// Package testbed gives a behaviour test its cluster, so that one suite checks the SDK on every broker.
//
// By default each test gets a bundled cluster of its own. If RMQ_TEST_NAMESRV is set, all tests share the
// cluster there, and RMQ_TEST_BROKER says what it is. RMQ_TEST_GRPC names its gRPC port, if it has one. On each, every delay level is 1 s, transactions
// are checked within 3 s, and SQL92 and traces are on.
package testbed

import (
	"context"
	"crypto/tls"
	"os"
	"slices"
	"testing"
	"time"
)

// Kind is a broker implementation, as RMQ_TEST_BROKER names it.
type Kind string

const (
	Bundled Kind = "bundled"
	Apache5 Kind = "apache-5.5.0"
	Apache4 Kind = "apache-4.9.7"
)

// Bed is a running cluster. Others may be using it, so take names from Topic, Group and Name.
type Bed struct {
	NameServer string
	GRPC       string // the address of its gRPC port, or empty
	Kind       Kind
	// Patience is how long to wait for something that must happen. A test that passes never waits it out.
	Patience time.Duration

	// An administrator's keys and TLS settings, if the cluster needs them. Client uses them too.
	AccessKey, SecretKey string
	TLS                  *tls.Config
}

// Get returns the cluster for t.
func Get(t testing.TB) *Bed {
	t.Helper()
	nameServer, kind := os.Getenv("RMQ_TEST_NAMESRV"), Kind(os.Getenv("RMQ_TEST_BROKER"))
	if nameServer == "" && kind == "" {
		return StartBundled(t)
	}
	kinds := []Kind{Bundled, Apache5, Apache4}
	if nameServer == "" || !slices.Contains(kinds, kind) {
		t.Fatalf("set both RMQ_TEST_NAMESRV (now %q) and RMQ_TEST_BROKER (now %q; one of %v), or neither", nameServer, kind, kinds)
	}
	b := At(nameServer, kind)
	b.GRPC = os.Getenv("RMQ_TEST_GRPC")
	return b
}

// At describes a cluster that the caller runs.
func At(nameServer string, kind Kind) *Bed {
	b := &Bed{NameServer: nameServer, Kind: kind, Patience: 30 * time.Second}
	if b.IsApache() {
		b.Patience = time.Minute
	}
	return b
}

func (b *Bed) IsApache() bool { return b.Kind != Bundled }

// Context ends after Patience, or with the test.
func (b *Bed) Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), b.Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually fails the test unless done returns true within Patience. It calls done on the caller's goroutine.
func (b *Bed) Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !b.Await(done) {
		t.Fatalf("waited %v on %s for %s", b.Patience, b.Kind, what)
	}
}

// Await is Eventually for callers that describe the failure themselves.
func (b *Bed) Await(done func() bool) bool {
	deadline := time.Now().Add(b.Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Long skips a test that is too slow for every run, unless RMQ_TEST_LONG=1. Name such a test TestLong....
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("RMQ_TEST_LONG") != "1" {
		t.Skip("set RMQ_TEST_LONG=1 to run the slow tests")
	}
}
