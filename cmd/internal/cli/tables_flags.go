package cli

import (
	"time"

	"github.com/alecthomas/kong"
)

// TablesFlags are the flags of the program silt-tables. They are here so that the reference of flags can list them beside silt's.
type TablesFlags struct {
	PostgresFlag
	BucketFlag
	HTTP              string        `default:"127.0.0.1:8077" help:"Where /healthz, /readyz and /metrics are served, and to callers on loopback /debug/pprof/."`
	SnapshotRetention time.Duration `default:"1h" help:"How long a table's snapshot can be read after a newer one has replaced it. A table keeps at most 100."`
	DeleteGrace       time.Duration `default:"10m" help:"How long a file stays in the bucket once no snapshot names it; at least 2s."`
	NoMigrate         bool          `help:"Leave the Postgres schema to silt migrate."`
	PublicLag         bool          `help:"Name tables in the metrics even if the cluster has logins or ACLs."`
}

// TablesParser returns the parser of silt-tables, for a struct that has TablesFlags.
func TablesParser(commandLine any) *kong.Kong {
	return kong.Must(commandLine, kong.Name("silt-tables"), kong.DefaultEnvars("SILT"), Durations(),
		kong.Description("Write each topic whose iceberg.mode is raw or schema as an Iceberg table. Any number of these may run."))
}
