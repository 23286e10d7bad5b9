package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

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

// useNarrowBucket points cfg at MinIO, behind a proxy that lets all uploads together have so many bytes a second.
func useNarrowBucket(ctx context.Context, cfg *silttest.Config, dir string, perSecond rate.Limit) (stop func(), _ error) {
	const name, burst = "bench", 32 << 10
	server, stopMinIO, err := s3test.StartMinIO(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err := server.MakeBucket(ctx, name); err != nil {
		stopMinIO()
		return nil, err
	}
	limiter := rate.NewLimiter(perSecond, burst)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Addr()})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = narrowBody{r.Body, limiter}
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
	limiter *rate.Limiter
}

func (b narrowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), b.limiter.Burst())])
	_ = b.limiter.WaitN(context.Background(), n) // It is within the burst.
	return n, err
}
