// Package s3test gives a test an S3 server on loopback: real MinIO wherever there is one.
package s3test

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	accessKey = "silt-test"
	secretKey = "silt-test-secret"
	region    = "us-east-1"
)

// Server is a running S3 server.
type Server struct {
	addr    string // Where URLs point.
	client  *minio.Client
	isMinIO bool
}

// Start runs a server until the test ends. It looks for MinIO in $SILT_TEST_MINIO, on the PATH and in
// the repository's .tools folder. Without one it falls back on an in-process fake, except in CI.
func Start(tb testing.TB) *Server {
	tb.Helper()
	var s *Server
	var stop func()
	var err error
	switch {
	case findMinIO() != "":
		s, stop, err = StartMinIO(tb.Context(), tb.TempDir())
	case os.Getenv("CI") == "true":
		tb.Fatal("MinIO was not found, and CI must use it: put it on the PATH or name it in SILT_TEST_MINIO")
	default:
		tb.Log("MinIO was not found: using gofakes3, an in-process S3 server that checks no keys or checksums")
		fake := httptest.NewServer(gofakes3.New(s3mem.New()).Server())
		stop = fake.Close
		s, err = newServer(fake.Listener.Addr().String(), false)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(stop)
	return s
}

func newServer(addr string, isMinIO bool) (*Server, error) {
	client, err := minio.New(addr, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region})
	return &Server{addr: addr, client: client, isMinIO: isMinIO}, err
}

// Addr returns the server's HOST:PORT.
func (s *Server) Addr() string { return s.addr }

// IsMinIO reports whether the server is real, and so checks keys and checksums.
func (s *Server) IsMinIO() bool { return s.isMinIO }

// Via returns the same server with URLs that point at addr, where the caller runs a proxy to it.
func (s *Server) Via(addr string) *Server {
	proxied := *s
	proxied.addr = addr
	return &proxied
}

// NewBucket creates an empty bucket and returns its name.
func (s *Server) NewBucket(tb testing.TB) string {
	tb.Helper()
	name := "silt-" + strings.ToLower(rand.Text())
	if err := s.MakeBucket(tb.Context(), name); err != nil {
		tb.Fatalf("create bucket %s: %v", name, err)
	}
	return name
}

// Swap overwrites an object directly on the server, and returns what it held.
func (s *Server) Swap(tb testing.TB, bucket, key string, content []byte) (old []byte) {
	tb.Helper()
	object, err := s.client.GetObject(tb.Context(), bucket, key, minio.GetObjectOptions{})
	if err == nil {
		defer object.Close()
		old, err = io.ReadAll(object)
	}
	if err == nil {
		_, err = s.client.PutObject(tb.Context(), bucket, key, bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	}
	if err != nil {
		tb.Fatalf("swap %s: %v", key, err)
	}
	return old
}

// MakeBucket creates an empty bucket.
func (s *Server) MakeBucket(ctx context.Context, name string) error {
	return s.client.MakeBucket(ctx, name, minio.MakeBucketOptions{})
}

// MinIOURL returns the minio:// URL of a bucket. The name may be followed by /PREFIX.
func (s *Server) MinIOURL(name string) string {
	return "minio://" + s.addr + "/" + name + "?tls=false"
}

// S3URL returns the s3:// URL of a bucket. The name may be followed by /PREFIX.
func (s *Server) S3URL(name string) string {
	return "s3://" + name + "?region=" + region + "&endpoint=http://" + s.addr
}

// Env returns NAME=VALUE pairs that give a child process the server's keys, and keep the SDKs away
// from the user's own account and from the cloud's metadata address.
func (s *Server) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=" + secretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_PROFILE=",
		"AWS_DEFAULT_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_WEB_IDENTITY_TOKEN_FILE=",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Setenv applies [Server.Env] to this process until the test ends. A parallel test cannot call it.
func (s *Server) Setenv(tb testing.TB) {
	tb.Helper()
	for _, pair := range s.Env() {
		name, value, _ := strings.Cut(pair, "=")
		tb.Setenv(name, value)
	}
}
