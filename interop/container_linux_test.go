package interop

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// It measures the peak of resident memory instead of imposing a limit, which would need rights over cgroups.
func TestRmqDevServesAsAnOrdinaryUserIn128MiB(t *testing.T) {
	t.Parallel()
	const nobody, limitKiB = 65534, 128 << 10
	// As in a container, the program can be run, and the only place to write is the temporary directory.
	dir, err := os.MkdirTemp("", "rmq-image-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	program, err := os.ReadFile(rmqProgram(t))
	require.NoError(t, err)
	syscall.ForkLock.RLock() // A child forked meanwhile would hold the file open for writing, and so keep it from running.
	err = os.WriteFile(filepath.Join(dir, "rmq"), program, 0o755)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "tmp"), 0o700))
	for path, mode := range map[string]os.FileMode{".": 0o755, "rmq": 0o755, "tmp": 0o777} {
		require.NoError(t, os.Chmod(filepath.Join(dir, path), mode))
	}

	addr := freeAddr(t)
	cmd := exec.Command(filepath.Join(dir, "rmq"), "dev", "--namesrv-listen", addr, "--broker-listen", freeAddr(t), "--console-listen", freeAddr(t), "--grpc-listen", freeAddr(t))
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + filepath.Join(dir, "rmq"), "TMPDIR=" + filepath.Join(dir, "tmp")}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	p, err := process.Start(cmd, filepath.Join(t.TempDir(), "output.log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	bed := testbed.At(addr, testbed.Bundled)
	require.NoError(t, p.AwaitOutput(bed.Context(t), "Ready"))

	// More passes through it than the limit could hold.
	const messages = 2500
	o, topic := oursOn(t, bed), bed.Topic(t, 4)
	sender, body := o.producer(producer.WithCompression(producer.NoCompression, 0)), bytes.Repeat([]byte("x"), 64<<10)
	for range messages {
		o.send(sender, rocketmq.Message{Topic: topic, Body: body})
	}
	o.receive(topic, messages)

	status := filepath.Join("/proc", strconv.Itoa(p.PID()), "status")
	require.NotEqual(t, "0", capturesIn(t, status, `Uid:\s+(\d+)`)[0])
	peak, err := strconv.Atoi(capturesIn(t, status, `VmHWM:\s+(\d+) kB`)[0])
	require.NoError(t, err)
	t.Logf("the peak was %d KiB", peak)
	require.Less(t, peak, limitKiB)
}
