//go:build unix

package devserver

import (
	"math"
	"syscall"
)

// descriptorLimit is the hard limit, to which Go raises the soft one at the start, unless the program has lowered it since.
func descriptorLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
