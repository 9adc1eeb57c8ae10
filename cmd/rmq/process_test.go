//go:build unix

package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// asProgram makes the test binary behave as rmq, which spares building it.
const asProgram = "RMQ_TEST_AS_PROGRAM"

const processPatience = time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// process is an rmq that a test started. It is killed when the test ends.
type process struct {
	t        testing.TB
	watchdog *time.Timer
	cmd      *exec.Cmd
	stdout   *bufio.Scanner
	home     string
	// printed holds the lines of the start-up message by their first word.
	printed map[string]string
}

func spawn(t testing.TB, args ...string) *process { return spawnAt(t, t.TempDir(), args...) }

func spawnAt(t testing.TB, home string, args ...string) *process {
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{t: t, cmd: exec.Command(self, args...), home: home, printed: make(map[string]string)}
	p.cmd.Env = append(os.Environ(), asProgram+"=1", "HOME="+p.home, "NAMESRV_ADDR=", "GORACE=atexit_sleep_ms=0")
	stderr, err := os.Create(filepath.Join(p.home, "stderr"))
	require.NoError(t, err)
	defer stderr.Close()
	p.cmd.Stderr = stderr
	stdout, err := p.cmd.StdoutPipe()
	require.NoError(t, err)
	p.stdout = bufio.NewScanner(stdout)
	require.NoError(t, p.cmd.Start())
	p.watchdog = time.AfterFunc(2*processPatience, func() { _ = p.cmd.Process.Kill() })
	t.Cleanup(func() {
		p.watchdog.Stop()
		_ = p.cmd.Process.Kill() // it may have ended already
		_ = p.cmd.Wait()
	})
	return p
}

// unwatched lets the process run for as long as the test does.
func (p *process) unwatched() *process {
	p.watchdog.Stop()
	return p
}

// devArgs runs rmq dev on free ports.
func devArgs(more ...string) []string {
	return append([]string{"dev", "--namesrv-listen", "127.0.0.1:0", "--broker-listen", "127.0.0.1:0", "--console-listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"}, more...)
}

// ready waits for the start-up message.
func (p *process) ready() *process {
	for p.stdout.Scan() {
		word, rest, _ := strings.Cut(p.stdout.Text(), " ")
		if word == "Ready." {
			return p
		}
		p.printed[word] = strings.TrimSpace(rest)
	}
	p.t.Fatalf("rmq ended before it was ready:\n%s", p.stderr())
	return nil
}

func (p *process) stderr() string {
	text, err := os.ReadFile(p.cmd.Stderr.(*os.File).Name())
	require.NoError(p.t, err)
	return string(text)
}

// end sends a signal and returns the exit status.
func (p *process) end(signal syscall.Signal) int {
	require.NoError(p.t, p.cmd.Process.Signal(signal))
	return p.status()
}

func (p *process) status() int {
	_ = p.cmd.Wait() // the status tells
	return p.cmd.ProcessState.ExitCode()
}

// requireRefusal expects a failed start that says why, and is no panic.
func (p *process) requireRefusal(texts ...string) {
	require.Equal(p.t, 1, p.status(), p.stderr())
	for _, text := range texts {
		require.Contains(p.t, p.stderr(), text)
	}
}
