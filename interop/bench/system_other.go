//go:build !linux

package bench

import (
	"errors"
	"time"
)

var errNeedsLinux = errors.New("the benchmark needs Linux to read other processes' CPU time and memory")

func cpuTime(int) (time.Duration, error)  { return 0, errNeedsLinux }
func memory(int) (float64, error)         { return 0, errNeedsLinux }
func residentMemory(int) (float64, error) { return 0, errNeedsLinux }
func evict(string) error                  { return errNeedsLinux }
func flushDisks()                         {}
func describeMachine() (string, error)    { return "", errNeedsLinux }
