package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// A ByteSize is a number of bytes, with or without a unit such as MiB.
type ByteSize int64

// UnmarshalText parses a flag's value.
func (b *ByteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 128MiB", text)
	}
	*b = ByteSize(n)
	return nil
}
