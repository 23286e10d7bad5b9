package gateway

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/batch"
)

// Limits bounds what clients can ask of a gateway. A field left zero has its flag's default.
type Limits struct {
	// A new connection beyond either of these is closed.
	MaxConnections, MaxConnectionsPerAddress int

	IdleTimeout time.Duration // Closes a connection that neither sends a request nor takes any of a response.
	SlowTimeout time.Duration // Closes a connection that stalls in a request, or has not logged in.

	// A larger request closes its connection. MaxSmallRequestBytes is for the APIs whose requests have no lists, which include
	// all that are served before a login.
	MaxProduceBytes, MaxRequestBytes, MaxSmallRequestBytes int
	MaxDecompressedBytes                                   int // A batch that expands to more is refused.
}

func (l *Limits) complete() error {
	l.MaxConnections, l.MaxConnectionsPerAddress = cmp.Or(l.MaxConnections, 30_000), cmp.Or(l.MaxConnectionsPerAddress, 15_000)
	l.IdleTimeout, l.SlowTimeout = cmp.Or(l.IdleTimeout, 10*time.Minute), cmp.Or(l.SlowTimeout, 30*time.Second)
	l.MaxProduceBytes, l.MaxRequestBytes = cmp.Or(l.MaxProduceBytes, 100<<20), cmp.Or(l.MaxRequestBytes, 8<<20)
	l.MaxSmallRequestBytes = cmp.Or(l.MaxSmallRequestBytes, 64<<10)
	l.MaxDecompressedBytes = cmp.Or(l.MaxDecompressedBytes, batch.MaxExpandedBytes)
	sizes := []int{l.MaxProduceBytes, l.MaxRequestBytes, l.MaxSmallRequestBytes, l.MaxDecompressedBytes}
	switch {
	case l.MaxConnections < 0, l.MaxConnectionsPerAddress < 0, l.IdleTimeout < 0, l.SlowTimeout < 0:
		return errors.New("--max-connections, --max-connections-per-address, --idle-timeout and --slow-timeout cannot be negative")
	case slices.Min(sizes) < 1<<10 || slices.Max(sizes) > batch.MaxExpandedBytes:
		return errors.New("--max-produce-bytes, --max-request-bytes, --max-small-request-bytes and --max-decompressed-bytes " +
			"must be between 1KiB and 128MiB")
	}
	return nil
}

// The segmenter gets half of MaxBufferedBytes, and each of the transport's three budgets gets a sixth.
// Fetch sessions may use a third on top of that.
func (cfg *Config) segmenterBytes() int64    { return cfg.MaxBufferedBytes / 2 }
func (cfg *Config) connectionBytes() int64   { return cfg.MaxBufferedBytes / 6 }
func (cfg *Config) fetchSessionBytes() int64 { return cfg.MaxBufferedBytes / 3 }
