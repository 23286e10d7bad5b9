package pipe

import "golang.org/x/sys/unix"

// unread returns how many bytes a pipe holds, or 0 if the system does not say.
func unread(fd int) uint32 {
	n, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return n
}
