//go:build linux

package process_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

func start(t *testing.T, cmd *exec.Cmd) *process.Process {
	p, err := process.Start(cmd, filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p
}

func TestAFailedStartShowsItsOutput(t *testing.T) {
	p := start(t, exec.Command("sh", "-c", "echo port taken >&2; exit 3"))
	err := p.AwaitOutput(t.Context(), "ready")
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "port taken")
}

func TestAFrozenChildDiesWithItsParent(t *testing.T) {
	if dir := os.Getenv("PARENT_DIR"); dir != "" {
		child, err := process.Start(exec.Command("sleep", "60"), filepath.Join(dir, "log"))
		require.NoError(t, err)
		require.NoError(t, child.Freeze())
		fmt.Println(child.PID(), "started")
		<-child.Exited()
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run", t.Name())
	cmd.Env = append(os.Environ(), "PARENT_DIR="+t.TempDir())
	parent := start(t, cmd)
	require.NoError(t, parent.AwaitOutput(t.Context(), "started"))
	running := func() bool {
		status, err := os.ReadFile("/proc/" + strings.Fields(parent.LogTail())[0] + "/status")
		return err == nil && !strings.Contains(string(status), "zombie")
	}
	require.True(t, running())

	parent.Kill()
	require.Eventually(t, func() bool { return !running() }, 30*time.Second, 10*time.Millisecond)
}
