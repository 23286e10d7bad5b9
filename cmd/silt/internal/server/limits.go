package server

import (
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/gateway"
)

type limitFlags struct {
	MaxConnections           int           `default:"30000" help:"Open Kafka connections, beyond which new ones are closed."`
	MaxConnectionsPerAddress int           `default:"15000" help:"The same for one client address."`
	IdleTimeout              time.Duration `default:"10m" help:"Closes a connection that neither sends a request nor reads a response."`
	SlowTimeout              time.Duration `default:"30s" help:"Closes a connection that stalls in a request, or has not logged in."`

	MaxProduceBytes      cli.ByteSize `default:"100MiB" help:"The largest Produce request."`
	MaxRequestBytes      cli.ByteSize `default:"8MiB" help:"The largest other request that lists topics, partitions or groups."`
	MaxSmallRequestBytes cli.ByteSize `default:"64KiB" help:"The largest of the rest, which includes all that come before a login."`
	MaxDecompressedBytes cli.ByteSize `default:"128MiB" help:"The most that a compressed batch may expand to."`
}

func (f limitFlags) config() gateway.Limits {
	return gateway.Limits{
		MaxConnections: f.MaxConnections, MaxConnectionsPerAddress: f.MaxConnectionsPerAddress,
		IdleTimeout: f.IdleTimeout, SlowTimeout: f.SlowTimeout,
		MaxProduceBytes: int(f.MaxProduceBytes), MaxRequestBytes: int(f.MaxRequestBytes),
		MaxSmallRequestBytes: int(f.MaxSmallRequestBytes), MaxDecompressedBytes: int(f.MaxDecompressedBytes),
	}
}
