package rig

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

// A Link limits how many bytes a second pass in one direction, over all connections together. It also counts them.
type Link struct {
	Limiter *rate.Limiter
	Carried atomic.Int64
}

// NewLink returns a link that carries perSecond bytes a second.
func NewLink(perSecond rate.Limit) *Link {
	// A link that has been idle may carry a hundredth of a second's worth at once, which makes up for late timers.
	return &Link{Limiter: rate.NewLimiter(perSecond, int(min(perSecond/100, mib)))}
}

// UseNarrowBucket points cfg at MinIO, behind a proxy that sends uploads and downloads over the given links.
func UseNarrowBucket(ctx context.Context, cfg *silttest.Config, dir string, up, down *Link) (stop func(), _ error) {
	return useLinks(ctx, cfg, dir, up, down, false)
}

// UseNarrowSlowBucket is UseNarrowBucket, with the model of S3's delays behind the links.
func UseNarrowSlowBucket(ctx context.Context, cfg *silttest.Config, dir string, up, down *Link) (stop func(), _ error) {
	return useLinks(ctx, cfg, dir, up, down, true)
}

func useLinks(ctx context.Context, cfg *silttest.Config, dir string, up, down *Link, delayed bool) (stop func(), _ error) {
	server, stopMinIO, err := startMinIO(ctx, dir)
	if err != nil {
		return nil, err
	}
	upstream, stopDelays := server.Addr(), func() {}
	if delayed {
		slow := s3test.StartSlow(upstream, delaySeed)
		upstream, stopDelays = slow.Addr(), slow.Close
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(resp *http.Response) error {
		resp.Body = narrowBody{resp.Body, down}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = narrowBody{r.Body, up}
		proxy.ServeHTTP(w, r)
	}))
	cfg.Bucket, cfg.Env = server.Via(front.Listener.Addr().String()).S3URL(bucketName), server.Env()
	return func() {
		front.CloseClientConnections()
		front.Close()
		stopDelays()
		stopMinIO()
	}, nil
}

type narrowBody struct {
	io.ReadCloser
	*Link
}

func (b narrowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), b.Limiter.Burst())])
	_ = b.Limiter.WaitN(context.Background(), n) // It cannot fail, since n is within the burst.
	b.Carried.Add(int64(n))
	return n, err
}
