package bucket

import (
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"slices"

	"github.com/silt/silt/internal/crc"
)

// parts are an object's bytes, in order.
type parts [][]byte

func (p parts) size() (bytes int64) {
	for _, part := range p {
		bytes += int64(len(part))
	}
	return bytes
}

// reader returns a reader of the parts. It copies the list of parts, because net.Buffers consumes its list as it is read,
// and a request may be sent again.
func (p parts) reader() io.Reader { return new(net.Buffers(slices.Clone(p))) }

// checksum returns the value of the x-amz-checksum-crc32c header. It protects an unsigned payload
// for a fraction of the cost of signing it.
func (p parts) checksum() string {
	var sum uint32
	for _, part := range p {
		sum = crc.Extend(sum, part)
	}
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}
