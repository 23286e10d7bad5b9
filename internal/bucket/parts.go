package bucket

import (
	"encoding/base64"
	"hash/crc32"
	"io"
	"net"
	"slices"
)

// parts are an object's bytes, in order.
type parts [][]byte

func (p parts) size() (bytes int64) {
	for _, part := range p {
		bytes += int64(len(part))
	}
	return bytes
}

// reader has a list of its own, because reading uses the list up and a request may be sent again.
func (p parts) reader() io.Reader { return new(net.Buffers(slices.Clone(p))) }

// checksum returns the value of the x-amz-checksum-crc32c header. It protects an unsigned payload
// for a fraction of the cost of signing it.
func (p parts) checksum() string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, part := range p {
		sum.Write(part)
	}
	return base64.StdEncoding.EncodeToString(sum.Sum(nil))
}
