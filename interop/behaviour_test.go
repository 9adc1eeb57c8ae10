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

func TestBehaviourOnApache(t *testing.T) { runBehaviour(t, "-skip=^TestLong") }

func TestLongBehaviourOnApache(t *testing.T) {
	testbed.Long(t)
	runBehaviour(t, "-run=^TestLong", "-timeout=1h")
}

func TestBehaviourOverGRPC(t *testing.T) {
	bed := grpcBed(t)
	runPackages(t, bed, "./internal/testkit/behaviour/overgrpc")
	runPackages(t, bed, "./internal/testkit/behaviour/contract", "-run=/grpc-push$")
}

func TestLongEveryKindKeepsTheContractOverGRPC(t *testing.T) {
	testbed.Long(t)
	runPackages(t, grpcBed(t), "./internal/testkit/behaviour/contract", "-run=/grpc")
}

// runBehaviour runs the root module's behaviour packages against each release. It is not parallel
// with the other tests here, because it loads the machine by itself.
func runBehaviour(t *testing.T, flags ...string) {
	eachVersion(t, func(t *testing.T, v apache.Version) {
		bed := apacheBed(t, v)
		bed.GRPC = ""
		// On Apache these tests mostly wait, so more of them run at once than there are cores.
		runPackages(t, bed, "./internal/testkit/behaviour/...", append(flags, "-parallel=8")...)
	})
}

func runPackages(t *testing.T, bed *testbed.Bed, packages string, flags ...string) {
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", packages, "-v", "-count=1"}, flags...)...)
	cmd.Dir = ".."
	cmd.Env = append(os.Environ(), "RMQ_TEST_NAMESRV="+bed.NameServer, "RMQ_TEST_BROKER="+string(bed.Kind), "RMQ_TEST_GRPC="+bed.GRPC)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", withoutPasses(string(out)))

	passed, skipped := strings.Count(string(out), "--- PASS"), strings.Count(string(out), "--- SKIP")
	require.Positive(t, passed+skipped, "no test ran:\n%s", out)
	t.Logf("%d passed and %d skipped on %s", passed, skipped, bed.Kind)
}

// withoutPasses drops the progress lines and the clients' logs from the output of go test -v.
func withoutPasses(out string) string {
	var kept strings.Builder
	for line := range strings.Lines(out) {
		if !strings.HasPrefix(line, "=== ") && !strings.Contains(line, "--- PASS") && !strings.HasPrefix(line, "time=") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
