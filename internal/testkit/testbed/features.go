package testbed

import "testing"

// Feature is something that not every broker has.
type Feature string

const (
	// 4.9 lacks these.
	Pop             Feature = "pop consumption"
	Timers          Feature = "timers"
	Recall          Feature = "recall"
	Priority        Feature = "priority messages"
	Attributes      Feature = "topic and group attributes"
	ExactStart      Feature = `a way to tell "no offset" from offset 0`
	ServerSideReset Feature = "offset resets on the server"
	SQLTextMatching Feature = "CONTAINS, STARTSWITH and ENDSWITH in SQL92"

	// Only the bundled broker has this.
	IdempotentSends Feature = "idempotent sends"

	// A cluster has this if Bed.GRPC is set.
	GRPC Feature = "a gRPC port"
)

func (b *Bed) Has(f Feature) bool {
	switch f {
	case IdempotentSends:
		return b.Kind == Bundled
	case GRPC:
		return b.GRPC != ""
	}
	return b.Kind != Apache4
}

// Require skips the test unless the broker has every one of the features.
func (b *Bed) Require(t testing.TB, features ...Feature) {
	t.Helper()
	for _, f := range features {
		if !b.Has(f) {
			t.Skipf("%s lacks %s", b.Kind, f)
		}
	}
}

// RequireLack skips the test if the broker has the feature, for tests of what the SDK does without it.
func (b *Bed) RequireLack(t testing.TB, f Feature) {
	t.Helper()
	if b.Has(f) {
		t.Skipf("%s has %s", b.Kind, f)
	}
}
