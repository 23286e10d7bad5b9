package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/silt/silt/internal/pause"
)

// redialPace is the least time between two connections to a peer that is watched.
const redialPace = 250 * time.Millisecond

// AwaitDeath returns true once the peer has taken a connection and then refuses one, or false once ctx ends. The kernel closes a
// dead process's connections, so holding an idle one tells of a death at once. A peer that was never reached proves nothing by
// refusing: its address may be wrong, or closed to this machine.
func (p Peer) AwaitDeath(ctx context.Context) bool {
	for reached := false; ; {
		began := time.Now()
		err := p.holdConnection(ctx)
		if reached && refused(err) {
			return true
		}
		reached = reached || err == nil
		if !pause.For(ctx, redialPace-time.Since(began)) {
			return false
		}
	}
}

// holdConnection connects to the peer, and returns nil once that connection has ended. A live peer ends it after silenceTimeout.
func (p Peer) holdConnection(ctx context.Context) error {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: p.client.transport.Load().TLSClientConfig}
	conn, err := dialer.DialContext(ctx, "tcp", p.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, _ = io.Copy(io.Discard, conn) // Only the next connection can tell why this one ended.
	return nil
}

// refused reports whether an attempt to connect found nobody there. A proxy in front of a dead peer accepts, and then hangs up.
func refused(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF)
}
