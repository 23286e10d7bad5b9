package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/silt/silt/internal/segment"
)

const spoolID segment.SpoolID = 0xab

var (
	sample = segment.Range{Segment: segment.ID{Writer: 1, Number: 2}, Position: 36, Length: 5}
	errNo  = errors.New("the spool is full")
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tlsOf(t *testing.T, cluster byte) *tls.Config {
	config, err := NewTLS(bytes.Repeat([]byte{cluster}, 32))
	check(t, err)
	return config
}

// A gateway is a running Server that notes the calls that reach it.
type gateway struct {
	address string
	stop    func()

	mu    sync.Mutex
	calls []string
}

func serve(t *testing.T, config *tls.Config) *gateway {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	g := &gateway{address: l.Addr().String()}
	s := &Server{
		TLS: config, Logger: slog.New(slog.DiscardHandler), SpoolID: spoolID, Spool: g,
		Fresh: func(_ context.Context, f Fresh) (net.Buffers, error) {
			g.note("fresh", f)
			return net.Buffers{[]byte("fr"), []byte("esh")}, nil
		},
		Hint: func(appended uint64) uint64 { g.note("hint", appended); return ^appended },
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.Run(ctx, l) }()
	g.stop = sync.OnceFunc(func() { cancel(); check(t, <-ended) })
	t.Cleanup(g.stop)
	return g
}

func (g *gateway) note(call ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, fmt.Sprintln(call...))
}

func (g *gateway) wantCalls(t *testing.T, calls ...[]any) {
	t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.EqualFunc(g.calls, calls, func(got string, want []any) bool { return got == fmt.Sprintln(want...) }) {
		t.Errorf("the gateway got %v, want %v", g.calls, calls)
	}
}

func (g *gateway) Append(_ context.Context, r segment.Range, body io.Reader) error {
	data, err := io.ReadAll(body)
	g.note("append", r, string(data))
	return err
}

func (g *gateway) Read(_ context.Context, r segment.Range) ([]byte, error) {
	g.note("read", r)
	return []byte("bytes"), nil
}

func (g *gateway) Repair(_ context.Context, id segment.ID) error { g.note("mend", id); return nil }
func (g *gateway) Probe(context.Context) error                   { g.note("probe"); return errNo }

func dial(t *testing.T, config *tls.Config, g *gateway, spool segment.SpoolID) (context.Context, Peer) {
	client := NewClient(config, "", nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() { cancel(); client.Close() })
	return ctx, client.At(g.address, "", spool)
}

func callSpool(ctx context.Context, p Peer) []error {
	_, err := p.Read(ctx, sample)
	return []error{err, p.Append(ctx, sample, strings.NewReader("chunk")), p.Repair(ctx, sample.Segment), p.Probe(ctx)}
}

func TestEveryCallArrivesAsItWasMade(t *testing.T) {
	g := serve(t, tlsOf(t, 1))
	ctx, p := dial(t, tlsOf(t, 1), g, spoolID)
	fresh := Fresh{Range: sample, Through: 99, Spooled: true}
	check(t, errors.Join(p.Append(ctx, sample, strings.NewReader("chunk")), p.Repair(ctx, sample.Segment)))
	read, readErr := p.Read(ctx, sample)
	shared, freshErr := p.Fresh(ctx, fresh)
	watched, hintErr := p.Hint(ctx, 1<<63)
	check(t, errors.Join(readErr, freshErr, hintErr))
	if string(read) != "bytes" || string(shared) != "fresh" || watched != 1<<63-1 {
		t.Errorf("the answers were %q, %q and %x", read, shared, watched)
	}
	g.wantCalls(t, []any{"append", sample, "chunk"}, []any{"mend", sample.Segment}, []any{"read", sample},
		[]any{"fresh", fresh}, []any{"hint", uint64(1 << 63)})
}

func TestRefusalSaysWhyAndIsNotSilence(t *testing.T) {
	g := serve(t, tlsOf(t, 1))
	ctx, p := dial(t, tlsOf(t, 1), g, spoolID)
	if err := p.Probe(ctx); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), errNo.Error()) || p.Silent() {
		t.Errorf("got %v; silent: %t", err, p.Silent())
	}
	g.stop()
	if err := p.Probe(ctx); err == nil || errors.Is(err, ErrRefused) || !p.Silent() {
		t.Errorf("once it has stopped: got %v; silent: %t", err, p.Silent())
	}
}

func TestCallerWithoutTheClustersCertificateGetsNothing(t *testing.T) {
	g := serve(t, tlsOf(t, 1))
	for name, certificates := range map[string][]tls.Certificate{"none": nil, "another cluster's": tlsOf(t, 2).Certificates} {
		config := tlsOf(t, 1) // This client trusts the gateway, so any refusal comes from the gateway.
		config.Certificates = certificates
		ctx, p := dial(t, config, g, spoolID)
		_, freshErr := p.Fresh(ctx, Fresh{Range: sample})
		_, hintErr := p.Hint(ctx, 1)
		for i, err := range append(callSpool(ctx, p), freshErr, hintErr) {
			if err == nil || errors.Is(err, ErrRefused) {
				t.Errorf("with %s, call %d got as far as an answer: %v", name, i, err)
			}
		}
	}

	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+g.address+"/v1/hint?shards=1", nil)
	check(t, err)
	plain := &Client{}
	plain.transport.Store(&http.Transport{DisableKeepAlives: true})
	if answer, err := plain.exchange(req); err == nil {
		t.Errorf("without TLS, the answer was %q", answer)
	}
	g.wantCalls(t)
}

func TestGatewayOfAnotherClusterIsGivenNothing(t *testing.T) {
	welcoming := tlsOf(t, 2)
	welcoming.ClientAuth = tls.NoClientCert
	g := serve(t, welcoming)
	if errs := callSpool(dial(t, tlsOf(t, 1), g, spoolID)); slices.Contains(errs, nil) {
		t.Errorf("got %v", errs)
	}
	g.wantCalls(t)
}

func TestSpoolNeverAnswersForAnotherThatHadItsAddress(t *testing.T) {
	g := serve(t, tlsOf(t, 1))
	for i, err := range callSpool(dial(t, tlsOf(t, 1), g, spoolID+1)) {
		if !errors.Is(err, ErrRefused) {
			t.Errorf("call %d got %v", i, err)
		}
	}
	g.wantCalls(t)
}

func TestMalformedCallsAreRefused(t *testing.T) {
	g := serve(t, tlsOf(t, 1))
	ctx, p := dial(t, tlsOf(t, 1), g, spoolID)
	copyPath := fmt.Sprintf("spools/%s/%s", spoolID, sample.Segment)
	for _, path := range []string{
		copyPath + "?position=-1", copyPath + "?length=x", fmt.Sprint(copyPath, "?length=", maxBytes+1),
		fmt.Sprintf("spools/%s/notes", spoolID), "fresh/notes", "unknown",
	} {
		if _, err := p.call(ctx, http.MethodGet, path, nil, 0); !errors.Is(err, ErrRefused) {
			t.Errorf("%s got %v", path, err)
		}
	}
	g.wantCalls(t)
}
