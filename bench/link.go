package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

func newDatabase(ctx context.Context, r *rig, name string) (string, error) {
	address, err := url.Parse(r.db.URL())
	if err != nil {
		return "", err
	}
	address.Path = "/" + name
	_, err = r.sql.Exec(ctx, "CREATE DATABASE "+name)
	return address.String(), err
}

// A link carries so many bytes a second in one direction, for all connections together.
type link struct {
	limiter *rate.Limiter
	carried atomic.Int64
}

func newLink(perSecond rate.Limit) *link {
	// A link that has been idle may carry a hundredth of a second's worth at once, which makes up for late timers.
	return &link{limiter: rate.NewLimiter(perSecond, int(min(perSecond/100, mib)))}
}

// useNarrowBucket points cfg at MinIO, behind a proxy that sends uploads and downloads over the given links.
func useNarrowBucket(ctx context.Context, cfg *silttest.Config, dir string, up, down *link) (stop func(), _ error) {
	const name = "bench"
	server, stopMinIO, err := s3test.StartMinIO(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := server.MakeBucket(ctx, name); err != nil {
		stopMinIO()
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Addr()})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(resp *http.Response) error {
		resp.Body = narrowBody{resp.Body, down}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = narrowBody{r.Body, up}
		proxy.ServeHTTP(w, r)
	}))
	cfg.Bucket, cfg.Env = server.Via(front.Listener.Addr().String()).S3URL(name), server.Env()
	return func() {
		front.CloseClientConnections()
		front.Close()
		stopMinIO()
	}, nil
}

type narrowBody struct {
	io.ReadCloser
	*link
}

func (b narrowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), b.limiter.Burst())])
	_ = b.limiter.WaitN(context.Background(), n) // It is within the burst.
	b.carried.Add(int64(n))
	return n, err
}
