//go:build !linux

package process

import "os/exec"

// Only Linux offers this. Elsewhere the JVMs watch their parent themselves.
func dieWithParent(*exec.Cmd) {}
