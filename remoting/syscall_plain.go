//go:build unix && !(linux && (amd64 || arm64) && !race && !msan && !asan)

package remoting

import "syscall"

// The race detector and the sanitizers learn from these calls what a socket has ordered and filled.

func readSocket(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }

func writeSocket(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }
