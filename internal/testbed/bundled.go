package testbed

import "testing"

// StartBundled starts a bundled cluster for t, whatever the environment says.
func StartBundled(t testing.TB) *Bed {
	t.Skip("the bundled cluster is not wired in yet")
	return nil
}
