package disk

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"
)

const hugePageBytes = 2 << 20

// mapHugePages returns memory on huge pages, which is never freed. It returns nil unless the system gives such pages only on request:
// otherwise the heap has them too, or nothing has.
func mapHugePages(size int) []byte {
	if mode, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled"); err != nil || !bytes.Contains(mode, []byte("[madvise]")) {
		return nil
	}
	memory, err := unix.Mmap(-1, 0, size+hugePageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil || unix.Madvise(memory, unix.MADV_HUGEPAGE) != nil {
		return nil
	}
	return alignedIn(memory, hugePageBytes)[:size]
}
