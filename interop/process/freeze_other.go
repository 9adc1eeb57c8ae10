//go:build !unix

package process

import "errors"

// Freeze needs SIGSTOP, which this system lacks.
func (p *Process) Freeze() error { return errors.ErrUnsupported }

// Thaw needs SIGCONT, which this system lacks.
func (p *Process) Thaw() error { return errors.ErrUnsupported }
