package bucket

import (
	"net/url"
	"path/filepath"
	"strings"
	"time"
)

const (
	schemeS3    = "s3"
	schemeMinIO = "minio"
	schemeFile  = "file"
)

// Location says where a bucket is. It comes from [Parse] and holds no secret.
type Location struct {
	url    string
	scheme string

	dir string // file://

	bucket, prefix string // s3:// and minio://
	region         string
	checksum       bool

	endpoint string // A URL for s3://, HOST:PORT for minio://.
	tls      bool   // minio://
}

// String returns the location's URL.
func (l Location) String() string { return l.url }

// ObjectURL returns the address by which other programs know an object. Iceberg's readers take it as it is, so nothing is escaped.
func (l Location) ObjectURL(key string) string {
	if l.IsFolder() {
		return "file://" + strings.TrimSuffix(l.dir, "/") + "/" + key
	}
	return "s3://" + l.bucket + "/" + l.keyPrefix() + key
}

// IsFolder reports whether the bucket is a folder, where a request is only a system call.
func (l Location) IsFolder() bool { return l.scheme == schemeFile }

// FlushInterval is the default pause between PUTs. It is long where each PUT is likely to be billed, and short for a folder
// or a MinIO server without TLS, which are evidently the user's own.
func (l Location) FlushInterval() time.Duration {
	switch {
	case l.scheme == schemeFile:
		return time.Millisecond
	case l.scheme == schemeMinIO && !l.tls:
		return 5 * time.Millisecond
	default:
		return 250 * time.Millisecond
	}
}

// Folder returns the file:// URL of a directory, whatever characters its name holds.
func Folder(dir string) string {
	// Should there be no working directory, Parse reports the path as relative.
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return (&url.URL{Scheme: schemeFile, Path: dir}).String()
}
