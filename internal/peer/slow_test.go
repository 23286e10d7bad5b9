package peer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
)

const (
	timeout     = time.Second
	timePerByte = time.Second / (50 << 10)
)

// slowNetwork is a listener whose connections carry 50 KiB a second, in memory.
type slowNetwork struct {
	net.Listener
	conns chan net.Conn
}

func (n slowNetwork) Accept() (net.Conn, error) {
	if conn, open := <-n.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (n slowNetwork) Addr() net.Addr { return &net.TCPAddr{} }
func (n slowNetwork) Close() error   { close(n.conns); return nil }

func (n slowNetwork) dial(context.Context, string, string) (net.Conn, error) {
	client, near := net.Pipe()
	far, server := net.Pipe()
	carry := func(to, from net.Conn) {
		defer to.Close()
		for packet := make([]byte, 4096); ; {
			size, err := from.Read(packet)
			if err != nil {
				return
			}
			time.Sleep(time.Duration(size) * timePerByte)
			_, _ = to.Write(packet[:size]) // If this fails, so does the read in the opposite direction.
		}
	}
	go carry(far, near)
	go carry(near, far)
	n.conns <- server
	return client, nil
}

// farSpool is a spool whose repairs report progress for a minute, and whose probes hang.
type farSpool struct{}

func (farSpool) Append(_ context.Context, _ segment.Range, body io.Reader) error {
	_, err := io.Copy(io.Discard, body)
	return err
}

func (farSpool) Read(_ context.Context, r segment.Range) ([]byte, error) {
	return make([]byte, r.Length), nil
}

func (farSpool) Repair(ctx context.Context, _ segment.ID) error {
	for start := time.Now(); time.Since(start) < time.Minute && pause.For(ctx, timeout/2); {
		progress.Report(ctx)
	}
	return ctx.Err()
}

func (farSpool) Probe(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestCallsLastAsLongAsTheirBytesMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, client := slowNetwork{conns: make(chan net.Conn)}, NewClient(tlsOf(t, 1), "", nil)
		client.transport.Load().DialContext = network.dial
		server := &Server{TLS: tlsOf(t, 1), Logger: slog.New(slog.DiscardHandler), SpoolID: spoolID, Spool: farSpool{}}
		running, stop := context.WithCancel(t.Context())
		go func() { _ = server.Run(running, network) }() // If Run fails, so does every call below.
		// net/http holds a mutex while it closes a connection, and a goroutine that waits for a mutex stops the test's clock.
		// So each side closes only once the link is idle, when TLS's last message leaves without a wait.
		defer func() {
			time.Sleep(time.Minute)
			client.Close()
			time.Sleep(time.Minute)
			stop()
		}()

		untilStalled := func(call func(context.Context) error) error {
			ctx, cancel := progress.WithStallTimeout(t.Context(), timeout)
			defer cancel()
			return call(ctx)
		}
		p, large := client.At("gateway:9091", "", spoolID), segment.Range{Segment: sample.Segment, Length: 4 << 20}
		check(t, untilStalled(func(ctx context.Context) error {
			_, err := p.Read(ctx, large)
			return err
		}))
		check(t, untilStalled(func(ctx context.Context) error {
			return p.Append(ctx, large, bytes.NewReader(make([]byte, large.Length)))
		}))
		check(t, untilStalled(func(ctx context.Context) error { return p.Repair(ctx, large.Segment) }))
		if err := untilStalled(p.Probe); !errors.Is(err, progress.ErrStalled) || !p.Silent() {
			t.Errorf("a call that hangs got %v; silent: %t", err, p.Silent())
		}
	})
}
