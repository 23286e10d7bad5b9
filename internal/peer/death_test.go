package peer

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
)

// watchPort watches a port that takes or refuses one connection after another, and hangs up on those that it takes. It reports
// whether the watcher took it for dead, and did not connect once more.
func watchPort(t *testing.T, takes ...bool) (dead bool) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	ctx, cancel := context.WithCancel(t.Context())
	config := tlsOf(t, 1)
	go func() {
		defer cancel()
		for nth := 0; ; nth++ {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			if nth == len(takes) {
				t.Cleanup(func() { _ = conn.Close() })
				return
			}
			if takes[nth] {
				_ = tls.Server(conn, config).Handshake() // If it fails, the test does.
			}
			_ = conn.Close()
		}
	}()
	return NewClient(config, "", nil).At(l.Addr().String(), "", 0).AwaitDeath(ctx)
}

func TestAPeerIsDeadOnceItRefusesAfterHavingBeenReached(t *testing.T) {
	if !watchPort(t, false, true, false) {
		t.Error("the peer was not taken for dead")
	}
}

func TestAPeerThatEndsIdleConnectionsIsNotDead(t *testing.T) {
	if watchPort(t, true, true) {
		t.Error("the peer was taken for dead")
	}
}

func TestAPeerThatWasNeverReachedIsNotDead(t *testing.T) {
	if watchPort(t, false, false) {
		t.Error("the peer was taken for dead")
	}
}
