//go:build !linux

package transport

import "golang.org/x/sys/unix"

const pollHangUp = unix.POLLHUP
