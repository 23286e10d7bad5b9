package spool

import "testing"

func TestASpoolInMemoryIsRefusedUnlessItsPeerIsOnLoopback(t *testing.T) {
	const inMemory, notInMemory = "/dev/shm/not/made/yet", "/proc/not/made/yet"
	if CheckDurable(inMemory, "10.0.1.7:9091") == nil {
		t.Error("a spool on tmpfs was accepted")
	}
	check(t, CheckDurable(inMemory, "127.0.0.1:9091"))
	check(t, CheckDurable(notInMemory, "10.0.1.7:9091"))
}
