package cli

import (
	"errors"
	"os"

	"github.com/silt/silt/metadata"
)

// PostgresFlag is the two flags that name the database, of which a command needs exactly one.
type PostgresFlag struct {
	Postgres     string `placeholder:"URL" help:"The database: postgres://USER:PASSWORD@HOST:PORT/NAME. For a server on another machine that has no TLS, add ?sslmode=disable."`
	PostgresFile string `placeholder:"FILE" help:"In place of --postgres, a file that holds the URL. It is read for each new connection, so the password can change."`
}

// OptionalPostgresFlag is PostgresFlag for a command that needs the database only sometimes. It has no methods, so kong does not
// validate it.
type OptionalPostgresFlag PostgresFlag

// Validate checks that exactly one of the two flags is given. Kong could check that itself, but its help would then show both as
// required.
func (f PostgresFlag) Validate() error {
	if cfg := f.Database(); (cfg.URL == "") == (cfg.URLFile == "") {
		return errors.New("give either --postgres or --postgres-file")
	}
	return nil
}

// Typed reports whether either flag was typed, and does not just come from its variable.
func (f PostgresFlag) Typed() bool {
	return f.Postgres != os.Getenv("SILT_POSTGRES") || f.PostgresFile != os.Getenv("SILT_POSTGRES_FILE")
}

// Database returns the database's config. If one flag was typed and the other came from its variable, the typed one wins, just as a
// flag wins over its own variable. A value counts as typed if it differs from its variable's.
func (f PostgresFlag) Database() metadata.Config {
	typedURL, typedFile := f.Postgres != os.Getenv("SILT_POSTGRES"), f.PostgresFile != os.Getenv("SILT_POSTGRES_FILE")
	switch {
	case typedURL && !typedFile && f.Postgres != "":
		f.PostgresFile = ""
	case typedFile && !typedURL && f.PostgresFile != "":
		f.Postgres = ""
	}
	return metadata.Config{URL: f.Postgres, URLFile: f.PostgresFile}
}

// BucketFlag is the flag that names the bucket.
type BucketFlag struct {
	Bucket string `required:"" placeholder:"URL" help:"Where records are kept: s3://BUCKET/PREFIX, minio://HOST:PORT/BUCKET/PREFIX or file:///DIR."`
}
