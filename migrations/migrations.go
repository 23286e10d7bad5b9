// Package migrations holds Silt's Postgres schema as numbered SQL files. Its API may change.
package migrations

import "embed"

// Files holds the migrations, in goose's format.
//
//go:embed *.sql
var Files embed.FS
