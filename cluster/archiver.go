package cluster

import (
	"github.com/silt/silt/cluster/archiver"
)

// NewArchiver returns an archiver for the connection. It spends the bucket's reserve if the bucket is full.
func (c Connection) NewArchiver() *archiver.Archiver {
	return archiver.New(archiver.Config{
		Store: c.Store, Bucket: c.Bucket, MakeRoom: NewReserve(c.Bucket).WriteSmall, Logger: c.Bucket.endpoints.Logger,
		Metrics: c.Bucket.endpoints.Metrics,
	})
}
