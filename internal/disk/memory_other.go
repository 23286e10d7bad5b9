//go:build !linux

package disk

// InMemory always reports false, because file systems in memory are detected only on Linux.
func InMemory(string) bool { return false }
