package spool

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/silt/silt/internal/disk"
)

// machineOf names the machine that a gateway's advertised peer address is on. For a loopback address it returns "". Such
// gateways are a trial on one machine, as under silt dev, and each of their spools counts as a copy.
func machineOf(peerAddress string) string {
	host, _, _ := net.SplitHostPort(peerAddress) // A gateway checks its address before it advertises it.
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	ip, err := netip.ParseAddr(host)
	switch {
	case host == "localhost" || ip.IsLoopback():
		return ""
	case err == nil:
		return ip.Unmap().String()
	}
	return host
}

// failsWith reports whether this spool is one of the others, or shares a machine with one of them.
func (h holder) failsWith(others []holder) bool {
	return slices.ContainsFunc(others, func(other holder) bool {
		return other.id == h.id || h.machine != "" && other.machine == h.machine
	})
}

// independent returns the first of the holders on each machine.
func independent(holders []holder) (apart []holder) {
	for _, h := range holders {
		if !h.failsWith(apart) {
			apart = append(apart, h)
		}
	}
	return apart
}

// CheckDurable refuses a spool that a reboot would empty, unless the gateway's peer address is on loopback.
// An empty dir means that the gateway has no spool.
func CheckDurable(dir, peerAddress string) error {
	if dir != "" && machineOf(peerAddress) != "" && disk.InMemory(dir) {
		return fmt.Errorf("--spool %s is in memory (tmpfs), where a reboot loses acknowledged records; move it to a disk, with what it holds", dir)
	}
	return nil
}
