// Package process runs the child processes of tests and benchmarks, and finds ports for them.
package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Process is a running child. On Linux the kernel kills it when this process ends, however that happens.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error // set before exited closes
}

// Start runs cmd. Whichever of its standard output and error is unset goes to a new file at logPath.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	dieWithParent(cmd)

	p := &Process{cmd: cmd, log: logPath, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To the kernel the parent is the thread that forked, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait blocks until the process has ended, and returns an error unless its status was 0.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Signal sends sig and does not wait for its effect.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Kill ends the process with SIGKILL, if it still runs, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only when it has ended already
	<-p.exited
}

// AwaitOutput waits until the log holds text. Its error ends with the log's last lines.
func (p *Process) AwaitOutput(ctx context.Context, text string) error {
	for {
		exited := p.hasExited() // first, so that its last words are in the log below
		log, err := os.ReadFile(p.log)
		switch {
		case err != nil || bytes.Contains(log, []byte(text)):
			return err
		case exited:
			return fmt.Errorf("ended (%s) before printing %q:\n%s", p.cmd.ProcessState, text, p.LogTail())
		case ctx.Err() != nil:
			return fmt.Errorf("waiting for %q: %w:\n%s", text, ctx.Err(), p.LogTail())
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// LogTail returns the last 2 KiB of the log, for failure messages.
func (p *Process) LogTail() string {
	log, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-2048):])
}
