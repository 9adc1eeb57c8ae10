package interop

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

func TestLongConsoleScriptsMatchTheirTypes(t *testing.T) {
	testbed.Long(t)
	const version = "5.9.3"
	dir, err := apache.Cached(t.Context(), "typescript-"+version, func(out string) error {
		text, err := exec.CommandContext(t.Context(), "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", out, "typescript@"+version).CombinedOutput()
		t.Logf("%s", text)
		return err
	})
	require.NoError(t, err)
	compiler := filepath.Join(dir, "node_modules", "typescript", "bin", "tsc")
	text, err := exec.CommandContext(t.Context(), "node", compiler, "--project", filepath.Join("..", "internal", "console")).CombinedOutput()
	require.NoError(t, err, "%s", text)
}
