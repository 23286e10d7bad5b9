package bucket_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/testkit/s3test"
)

// TestRemoteContract holds the drivers of the S3 protocol to the same behaviour when things go wrong.
func TestRemoteContract(t *testing.T) {
	server := s3test.Start(t)
	server.Setenv(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "4") // The driver must ignore this, or the SDK would multiply the attempts.
	checks := maps.Clone(remoteContract)
	maps.Copy(checks, remoteListContract)
	maps.Copy(checks, remoteCreateContract)
	for driver, urlOf := range remoteDrivers {
		for behaviour, check := range checks {
			t.Run(driver+"/"+behaviour, func(t *testing.T) {
				p := startProxy(t, server)
				p.missingURL = urlOf(p.server, "no-such-bucket")
				p.url = urlOf(p.server, server.NewBucket(t))
				check(t, p)
			})
		}
	}
}

var remoteContract = map[string]func(*testing.T, *proxy){
	"open names a missing bucket": func(t *testing.T, p *proxy) {
		wantOpenError(t, p.missingURL, "the bucket does not exist")
	},
	"open names a wrong secret key": func(t *testing.T, p *proxy) {
		p.needMinIO(t)
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
		wantOpenError(t, p.url, "access denied: HTTP 403 SignatureDoesNotMatch")
	},
	"open names a wrong access key": func(t *testing.T, p *proxy) {
		p.needMinIO(t)
		t.Setenv("AWS_ACCESS_KEY_ID", "stranger")
		wantOpenError(t, p.url, "access denied: HTTP 403 InvalidAccessKeyId")
	},
	"open names missing keys": func(t *testing.T, p *proxy) {
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		wantOpenError(t, p.url, "no credentials")
	},
	"open names a store that does not speak TLS": func(t *testing.T, p *proxy) {
		wantOpenError(t, strings.NewReplacer("http:", "https:", "?tls=false", "").Replace(p.url), "HTTP response to HTTPS client")
	},
	"a front end may rewrite Accept-Encoding, as Google's does": func(t *testing.T, p *proxy) {
		p.inject(always, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Accept-Encoding") != "" || strings.Contains(r.Header.Get("Authorization"), "accept-encoding") {
				t.Errorf("%s %s sends or signs Accept-Encoding", r.Method, r.URL)
			}
			r.Header.Set("Accept-Encoding", "identity,gzip(gfe)")
			p.forward.ServeHTTP(w, r)
		})
		b := open(t, p.url)
		put(t, b, key, randomBytes(1000))
		wantObject(t, b, key, randomBytes(1000))
		wantListed(t, b, "segments/", key)
		wantDeleted(t, b, key)
	},
	"open names an unreachable endpoint": func(t *testing.T, p *proxy) {
		p.front.Close()
		wantOutage(t, p.url, "connection refused")
	},
	"open names a silent endpoint": func(t *testing.T, p *proxy) {
		t.Parallel()
		p.inject(always, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		wantOutage(t, p.url, "did not answer")
	},
	"a 404 that is not the store's is no missing object": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.inject(always, http.NotFound)
		_, err := b.Get(t.Context(), key)
		wantMessage(t, err, "HTTP 404")
		wantOpenError(t, p.url, "HTTP 404")
	},
	"a bucket that vanishes is no missing object": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.inject(always, answer(http.StatusNotFound, "NoSuchBucket"))
		_, err := b.Get(t.Context(), key)
		wantMessage(t, err, "the bucket does not exist")
	},
	"a passing 503 is retried": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.inject(2, answer(http.StatusServiceUnavailable, "SlowDown"))
		put(t, b, key, randomBytes(1000))
		p.inject(2, answer(http.StatusServiceUnavailable, "SlowDown"))
		wantObject(t, b, key, randomBytes(1000))
	},
	"a lasting 503 costs six requests": func(t *testing.T, p *proxy) {
		t.Parallel()
		b := open(t, p.url)
		p.inject(always, answer(http.StatusServiceUnavailable, "SlowDown"))
		wantMessage(t, b.Put(t.Context(), key, []byte("x")), "HTTP 503 SlowDown")
		p.wantFaults(t, 6)
	},
	"a denial costs one request": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		p.inject(always, answer(http.StatusForbidden, "AccessDenied"))
		wantMessage(t, b.Put(t.Context(), key, []byte("x")), "access denied")
		p.wantFaults(t, 1)
	},
	"a response that is cut short is resumed": func(t *testing.T, p *proxy) {
		b, body := open(t, p.url), randomBytes(100_000)
		put(t, b, key, body)
		asked := make(chan string, 8)
		p.inject(8, func(w http.ResponseWriter, r *http.Request) { // Eight is more than maxAttempts.
			asked <- r.Header.Get("Range")
			p.sendHalf(w, r)
		})
		wantRange(t, b, 10, body[10:])
		p.wantFaults(t, 8)
		if first, second := <-asked, <-asked; second != "bytes=50004-99999" {
			t.Errorf("half of %s arrived, and the next request asked for %s", first, second)
		}
	},
	"a response that stalls is fetched again": func(t *testing.T, p *proxy) {
		t.Parallel()
		b, body := open(t, p.url), randomBytes(100_000)
		put(t, b, key, body)
		p.inject(2, func(w http.ResponseWriter, r *http.Request) { // The first request and its hedge.
			p.sendHalf(w, r)
			<-r.Context().Done()
		})
		wantRange(t, b, 10, body[10:])
	},
	"a response with another range is never returned": func(t *testing.T, p *proxy) {
		b, body := open(t, p.url), randomBytes(1000)
		put(t, b, key, body)
		for _, other := range []string{"", "bytes=0-29", "bytes=10-19"} {
			p.inject(1, func(w http.ResponseWriter, r *http.Request) {
				r.Header.Set("Range", other)
				http.ServeContent(w, r, "", time.Now(), bytes.NewReader(body))
			})
			wantRange(t, b, 10, body[10:30])
		}
	},
	"an upload that is damaged on the way is sent again": func(t *testing.T, p *proxy) {
		p.needMinIO(t)
		b := open(t, p.url)
		p.inject(1, func(w http.ResponseWriter, r *http.Request) {
			r.Body = io.NopCloser(bytes.NewReader(make([]byte, r.ContentLength)))
			p.forward.ServeHTTP(w, r)
		})
		put(t, b, key, randomBytes(1000))
		wantObject(t, b, key, randomBytes(1000))
	},
	"an upload is unsigned, and has no checksum when that is off": func(t *testing.T, p *proxy) {
		b := open(t, p.url+"&checksum=false")
		p.inject(1, func(w http.ResponseWriter, r *http.Request) {
			for name, want := range map[string]string{
				"X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD", "Expect": "",
				"X-Amz-Checksum-Crc32c": "", "X-Amz-Checksum-Crc32": "", "X-Amz-Trailer": "",
			} {
				if got := r.Header.Get(name); got != want {
					t.Errorf("%s is %q, want %q", name, got, want)
				}
			}
			p.forward.ServeHTTP(w, r)
		})
		put(t, b, key, randomBytes(3<<20))
	},
	// The parts of an abandoned multipart upload are billed, and no listing shows them.
	"the largest object goes in one PUT": func(t *testing.T, p *proxy) {
		b, body := open(t, p.url), make([]byte, 160<<20)
		p.inject(always, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPut || r.URL.Query().Has("uploadId") || r.ContentLength != int64(len(body)) {
				t.Errorf("got %s %s with %d bytes", r.Method, r.URL, r.ContentLength)
			}
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("ETag", `"0"`)
		})
		put(t, b, key, body)
	},
	"TLS trusts the given authority and avoids HTTP2": func(t *testing.T, p *proxy) {
		secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor != 1 {
				t.Errorf("the driver speaks %s", r.Proto)
			}
			p.forward.ServeHTTP(w, r)
		}))
		secure.EnableHTTP2 = true
		secure.StartTLS()
		defer secure.Close()
		authority := filepath.Join(t.TempDir(), "ca.pem")
		certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
		if err := os.WriteFile(authority, certificate, 0o600); err != nil {
			t.Fatal(err)
		}
		toTLS := strings.NewReplacer(p.server.Addr(), secure.Listener.Addr().String(), "http:", "https:", "?tls=false", "")
		wantOpenError(t, toTLS.Replace(p.url), "unknown authority")

		t.Setenv("AWS_CA_BUNDLE", authority)
		t.Setenv("SSL_CERT_FILE", authority)
		b := open(t, toTLS.Replace(p.url))
		put(t, b, key, randomBytes(1000))
		wantObject(t, b, key, randomBytes(1000))
	},
	"uploads, downloads and listings report their progress": func(t *testing.T, p *proxy) {
		b, body := open(t, p.url), randomBytes(100_000)
		var reports atomic.Int64
		ctx := progress.Observe(t.Context(), func() { reports.Add(1) })
		wantReports := func(call string, err error) {
			if err != nil || reports.Swap(0) == 0 {
				t.Errorf("%s reported nothing, or failed: %v", call, err)
			}
		}
		wantReports("Put", b.Put(ctx, key, body))
		_, err := b.GetRange(ctx, key, 0, int64(len(body)))
		wantReports("GetRange", err)
		for _, err := range b.List(ctx, "segments/") {
			wantReports("List", err)
		}
	},
	"cancelling a call ends its request": func(t *testing.T, p *proxy) {
		b := open(t, p.url)
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan struct{})
		p.inject(1, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
			close(ended)
		})
		_, err := b.Get(ctx, key)
		wantError(t, err, context.Canceled)
		<-ended
	},
}

func TestAWSSettingsThatAreMissingAreNoOutage(t *testing.T) {
	new(s3test.Server).Setenv(t)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer issuer.Close()
	url := "s3://logs?endpoint=" + issuer.URL

	t.Run("a profile", func(t *testing.T) {
		t.Setenv("AWS_PROFILE", "absent")
		wantOpenError(t, url, "load the AWS configuration")
	})
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Run("a region", func(t *testing.T) {
		for _, name := range []string{"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} {
			t.Setenv(name, "")
		}
		wantOpenError(t, "s3://logs", "no region")
	})
	t.Run("but a role whose issuer is down is one", func(t *testing.T) {
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer.URL)
		t.Setenv("AWS_MAX_ATTEMPTS", "1")
		wantOutage(t, url, "the service that issues the credentials is unavailable")
	})
}

// wantOpenError checks that Open fails with an error that is not Unreachable, which stops even a gateway that has a spool.
func wantOpenError(t *testing.T, url, cause string) {
	t.Helper()
	wantOpenFailure(t, url, cause, false)
}

func wantOutage(t *testing.T, url, cause string) {
	t.Helper()
	wantOpenFailure(t, url, cause, true)
}

func wantOpenFailure(t *testing.T, url, cause string, outage bool) {
	t.Helper()
	_, err := tryOpen(t, url, bucket.Options{})
	wantMessage(t, err, cause)
	if bucket.Unreachable(err) != outage {
		t.Errorf("%v counts as an outage: %t", err, !outage)
	}
}
