package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime returns the user and system time of all of a process's threads.
func cpuTime(pid int) (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &t) // the id that clock_getcpuclockid(3) returns
	return time.Duration(t.Nano()), err
}

// memory returns the bytes that a process holds of its own. Mapped files are left out, because they are
// page cache, which a broker that uses write(2) is not charged for.
func memory(pid int) (float64, error) {
	return kibibytes(fmt.Sprintf("/proc/%d/status", pid), "RssAnon")
}

// residentMemory is memory with the mapped files, as ps(1) shows it.
func residentMemory(pid int) (float64, error) {
	return kibibytes(fmt.Sprintf("/proc/%d/status", pid), "VmRSS")
}

func kibibytes(path, key string) (float64, error) {
	value, err := procField(path, key)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return n * 1024, err
}

func procField(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, key)
}

// evict drops the files under dir from the page cache.
func evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
	})
}

// flushDisks keeps one round's writes from costing the next.
func flushDisks() { unix.Sync() }

func describeMachine() (string, error) {
	model, _ := procField("/proc/cpuinfo", "model name") // not every architecture has one
	total, err := kibibytes("/proc/meminfo", "MemTotal")
	var system unix.Utsname
	err = errors.Join(err, unix.Uname(&system))
	return fmt.Sprintf("%d cores (%s), %.0f GiB, Linux %s, %s",
		runtime.NumCPU(), model, total/(1<<30), unix.ByteSliceToString(system.Release[:]), runtime.Version()), err
}
