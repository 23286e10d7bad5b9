// Package health is what a gateway tells silt cluster about itself, and the rules that say whether that is healthy.
package health

import (
	"fmt"
	"time"
)

// ConfigName is the broker config whose value is a Report in JSON. A gateway describes it only to a client that asks for it by name.
const ConfigName = "silt.health"

// These bounds are those of the alerts in deploy/chart/monitoring.
const (
	maxLoad          = 0.85
	maxUploadBacklog = time.Minute
	maxArchiveAge    = 2 * time.Minute
)

// A Report passes between releases as JSON, so its fields must not be renamed.
type Report struct {
	Version       string  `json:"version"`
	UptimeSeconds int64   `json:"uptime_seconds"`
	Load          float64 `json:"load"` // From 0 to 1.
	Connections   int     `json:"connections"`
	Draining      bool    `json:"draining"`

	SpoolBytes           int64 `json:"spool_bytes"`
	SpoolMaxBytes        int64 `json:"spool_max_bytes"`
	UploadBacklogSeconds int64 `json:"upload_backlog_seconds"`

	Database *Database `json:"database"` // Nil if the gateway cannot use Postgres.
}

// Database is what a gateway has read from Postgres about the whole cluster.
type Database struct {
	Compactors        int    `json:"compactors"`
	ArchiveAgeSeconds *int64 `json:"archive_age_seconds"` // Nil until archiving has begun.
}

// Problems says what is wrong with the gateway. Each completes a sentence that begins with the gateway's name.
func (r Report) Problems() (problems []string) {
	if r.Database == nil {
		problems = append(problems, "cannot use Postgres, so it stores no records")
	}
	if backlog := time.Duration(r.UploadBacklogSeconds) * time.Second; backlog > maxUploadBacklog {
		problems = append(problems, fmt.Sprintf("has records that have waited %v for the bucket; silt segments lists them", backlog))
	}
	if r.SpoolMaxBytes > 0 && r.SpoolBytes > r.SpoolMaxBytes/2 {
		problems = append(problems, "has a spool that is more than half full")
	}
	if r.Load > maxLoad {
		problems = append(problems, "is nearly at its limit of CPU, memory or connections; add a gateway")
	}
	return problems
}

// Problems says what is wrong with the cluster as a whole, in sentences.
func (d Database) Problems() (problems []string) {
	if d.Compactors == 0 {
		problems = append(problems, "No compactor runs, so nothing is merged or expires.")
	}
	if age := d.ArchiveAgeSeconds; age != nil && time.Duration(*age)*time.Second > maxArchiveAge {
		problems = append(problems, fmt.Sprintf("The archive in the bucket is %v behind Postgres.", time.Duration(*age)*time.Second))
	}
	return problems
}
