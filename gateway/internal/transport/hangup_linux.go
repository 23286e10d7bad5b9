package transport

import "golang.org/x/sys/unix"

// pollHangUp is the event of a peer that has closed, even behind bytes that are still unread.
const pollHangUp = unix.POLLRDHUP
