//go:build !linux

package pipe

// unread returns 0, because here that can be asked only of a pipe's reading end.
func unread(int) uint32 { return 0 }
