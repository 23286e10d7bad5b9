//go:build !linux

package pipe

// unread returns 0, because on these systems only a pipe's reading end can ask how many bytes it holds.
func unread(int) uint32 { return 0 }
