//go:build unix

package process

import "syscall"

// Freeze stops the process with SIGSTOP: its sockets stay open and nothing answers.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }
