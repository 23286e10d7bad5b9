package gateway

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/pgtest"
)

func TestASpoolOnTmpfsStopsStartUpUnlessThePeerIsOnLoopback(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "silt-test-")
	check(t, err)
	defer os.RemoveAll(dir)
	cfg := Config{
		Postgres: pgtest.Database(t), Bucket: bucket.Folder(t.TempDir()), Spool: dir,
		Listen: []string{"127.0.0.1:0"}, HTTP: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	}
	runUntilReady := func(peerAdvertise string) error {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		cfg.PeerAdvertise, cfg.Ready = peerAdvertise, func(Info) { stop() }
		return Run(ctx, cfg)
	}
	if err := runUntilReady("gateway.invalid:9091"); err == nil || !strings.Contains(err.Error(), "tmpfs") {
		t.Errorf("got %v, want a refusal that names tmpfs", err)
	}
	check(t, runUntilReady(""))
}
