//go:build !linux

package disk

// InMemory knows only Linux's file systems in memory.
func InMemory(string) bool { return false }
