package interop

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

// The outbox is a module of its own, with its drivers, so its test runs there.
func TestLongTheOutboxOnApache(t *testing.T) {
	testbed.Long(t)
	const test = "TestEveryChangeIsAppliedOnceAndInOrderWhileRelaysDie/postgres"
	eachVersion(t, func(t *testing.T, v apache.Version) {
		bed := apacheBed(t, v)
		cmd := exec.CommandContext(t.Context(), "go", "test", "-v", "-count=1", "-run", test)
		cmd.Dir = "../contrib/outbox"
		cmd.Env = append(os.Environ(), "RMQ_TEST_NAMESRV="+bed.NameServer, "RMQ_TEST_BROKER="+string(bed.Kind))
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", withoutPasses(string(out)))
		if skipped := "--- SKIP: " + test; strings.Contains(string(out), skipped) {
			t.Skip("PostgreSQL is not installed")
		}
		require.Contains(t, string(out), "repeats on "+string(bed.Kind))
	})
}
