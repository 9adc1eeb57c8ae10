//go:build linux && (amd64 || arm64) && !race && !msan && !asan

package remoting

import (
	"syscall"
	"unsafe"
)

// These calls never wait, so the scheduler is not told of them. If it were, it would wake its monitor thread for
// nearly each one, and that costs a busy client up to a quarter of its CPU.

// maxQuickBytes bounds the copying for which a thread cannot be preempted.
const maxQuickBytes = 1 << 20

func readSocket(fd uintptr, p []byte) (int, error) { return transfer(syscall.SYS_RECVFROM, fd, p) }

func writeSocket(fd uintptr, p []byte) (int, error) { return transfer(syscall.SYS_SENDTO, fd, p) }

func transfer(call, fd uintptr, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))),
		uintptr(min(len(p), maxQuickBytes)), syscall.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
