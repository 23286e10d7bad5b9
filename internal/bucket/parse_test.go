package bucket_test

import (
	"testing"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/s3test"
)

func TestParseAcceptsURLsAsPeopleTypeThem(t *testing.T) {
	const billed, own, local = 250 * time.Millisecond, 5 * time.Millisecond, time.Millisecond
	for _, c := range []struct {
		typed, shown string
		flush        time.Duration
	}{
		{"s3://logs", "s3://logs", billed},
		{" S3://logs/a/b/?region=eu-west-1\n", "s3://logs/a/b/?region=eu-west-1", billed},
		{"s3://logs?endpoint=http://localhost:9000/&checksum=false", "s3://logs?endpoint=http://localhost:9000/&checksum=false", billed},
		{"minio://store.example/logs", "minio://store.example/logs", billed},
		{"MinIO://[::1]:9000/logs/?tls=False", "minio://[::1]:9000/logs/?tls=False", own},
		{"file:///var/my data/", "file:///var/my%20data/", local},
		{"FILE:/home/me@work", "file:/home/me@work", local},
	} {
		loc, err := bucket.Parse(c.typed)
		if err != nil || loc.String() != c.shown || loc.FlushInterval() != c.flush {
			t.Errorf("%q: got %s, %v and error %v, want %s and %v", c.typed, loc, loc.FlushInterval(), err, c.shown, c.flush)
		}
	}
}

func TestParseNamesTheMistakeAndHidesSecrets(t *testing.T) {
	for typed, cause := range map[string]string{
		"":                               "the scheme must be",
		"/var/data":                      "file://",
		"localhost:9000/logs":            "the scheme must be",
		"postgres://me:secret@db/silt":   "the scheme must be",
		"file://./data":                  "must be absolute",
		"file://data":                    "must be absolute",
		"file://":                        "must be absolute",
		"file://me:secret@/data":         "must be absolute",
		"file:///100% full":              "%25",
		"file:///take#2":                 "%23",
		"file:///data?sync=false":        `unknown option "sync"`,
		"s3://":                          "bucket name cannot be empty",
		"s3://my logs":                   "malformed",
		"s3://localhost:9000/logs":       "endpoint option",
		"s3://logs/a/../b":               "the prefix",
		"s3://logs?regoin=x":             `unknown option "regoin"`,
		"s3://logs?password=secret":      `unknown option "password"`,
		"s3://logs?region=a&region=b":    "repeated",
		"s3://logs?region=a?endpoint=b":  "joined by &",
		"s3://logs?endpoint=store:9000":  "http://HOST:PORT",
		"s3://key:secret@logs":           "credentials belong in",
		"minio://key:secret/x@host/logs": "credentials belong in",
		"minio://key:secret/logs":        "malformed",
		"minio:///logs":                  "host is missing",
		"minio://host:9000":              "bucket name cannot be empty",
		"minio://host/logs?tls=secret":   "true or false",

		"s3://logs?endpoint=http://key:secret%40host": "credentials belong in",
	} {
		t.Run(typed, func(t *testing.T) {
			_, err := bucket.Parse(typed)
			wantMessage(t, err, cause)
		})
	}
}

func TestS3TakesItsEndpointFromTheEnvironmentAndNeedsNoRegionThen(t *testing.T) {
	server := s3test.Start(t)
	server.Setenv(t)
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_DEFAULT_REGION", "")
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://"+server.Addr())
	put(t, open(t, "s3://"+server.NewBucket(t)), key, []byte("x"))
}
