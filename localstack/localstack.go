// Package localstack runs the whole of Silt on one machine, with no Docker.
package localstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/compactor"
	"github.com/silt/silt/gateway"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/localstack/postgres"
)

// connectionsEach is the most connections that a gateway or a compactor opens to Postgres. Run allows that many for each of them,
// and as many again for Config.Beside, and for people and tools.
const connectionsEach = 16

// Config says how the local cluster runs.
type Config struct {
	Dir      string // Holds Postgres's data, the bucket and the spools, and keeps them between runs.
	Gateways int
	// Gateway is the first gateway's config, without Postgres, Bucket and Spool. Each further one takes the next ports and node id.
	Gateway gateway.Config
	// Compactor is the compactor's config, without Postgres and Bucket.
	Compactor compactor.Config
	// Prepare, if set, is called once Postgres runs and before anything connects to it, with the URLs of the database and the bucket,
	// and the spools that earlier runs have left. An error stops Run.
	Prepare func(ctx context.Context, postgres, bucket string, spools []string) error
	// Beside, if set, runs once every gateway serves, with the URLs of the database and the bucket. It must return when ctx ends.
	// An error stops Run.
	Beside func(ctx context.Context, postgres, bucket string) error
	// Ready is called once every gateway serves.
	Ready func([]gateway.Info)
}

// Run starts Postgres, a compactor and the gateways. When ctx ends it stops the gateways and the compactor, and then Postgres.
func Run(ctx context.Context, cfg Config) (err error) {
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return err
	}
	gateways := max(cfg.Gateways, 1)
	if err := checkIdleSpools(dir, gateways); err != nil {
		return err
	}
	db, err := postgres.Start(ctx, postgres.Config{
		Dir:      filepath.Join(dir, "postgres"),
		Settings: map[string]string{"max_connections": strconv.Itoa(connectionsEach * (gateways + 3))},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Stop()) }()
	// Postgres has a new port in every run, so this file is how commands such as silt check find it.
	urlFile := filepath.Join(dir, "postgres.url")
	if err := os.WriteFile(urlFile, []byte(db.URL()+"\n"), 0o600); err != nil {
		return err
	}
	defer func() { _ = os.Remove(urlFile) }() // The next run replaces one that stays.
	cfg.Gateway.Postgres, cfg.Gateway.Bucket = db.URL(), bucket.Folder(filepath.Join(dir, "bucket"))
	if cfg.Prepare != nil {
		if err := cfg.Prepare(ctx, cfg.Gateway.Postgres, cfg.Gateway.Bucket, usedSpools(dir, gateways)); err != nil {
			return err
		}
	}

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		select {
		case <-db.Done():
			return errors.New("postgres stopped")
		case <-ctx.Done():
			return nil
		}
	})
	compacting := make(chan struct{})
	cfg.Compactor.Postgres, cfg.Compactor.Bucket = cfg.Gateway.Postgres, cfg.Gateway.Bucket
	cfg.Compactor.Ready = func(compactor.Info) { close(compacting) }
	g.Go(func() error { return compactor.Run(ctx, cfg.Compactor) })
	select {
	case <-compacting:
	case <-ctx.Done():
		return g.Wait()
	}
	var infos []gateway.Info
	for i := range gateways {
		ready := make(chan gateway.Info, 1)
		nth := nthGateway(cfg.Gateway, i)
		nth.Spool = spoolOf(dir, i)
		nth.Ready = func(info gateway.Info) { ready <- info }
		g.Go(func() error { return gateway.Run(ctx, nth) })
		select {
		case info := <-ready:
			infos = append(infos, info)
		case <-ctx.Done():
			return g.Wait()
		}
	}
	if cfg.Beside != nil {
		g.Go(func() error { return cfg.Beside(ctx, cfg.Gateway.Postgres, cfg.Gateway.Bucket) })
	}
	if cfg.Ready != nil {
		cfg.Ready(infos)
	}
	return g.Wait()
}

func nthGateway(cfg gateway.Config, n int) gateway.Config {
	shiftAll := func(addresses []string) (shifted []string) {
		for _, address := range addresses {
			shifted = append(shifted, shiftPort(address, n))
		}
		return shifted
	}
	cfg.NodeID = cmp.Or(cfg.NodeID, 1) + int32(n)
	cfg.Listen, cfg.Advertise, cfg.HTTP = shiftAll(cfg.Listen), shiftAll(cfg.Advertise), shiftPort(cfg.HTTP, n)
	cfg.Web, cfg.Peer, cfg.PeerAdvertise = shiftPort(cfg.Web, n), shiftPort(cfg.Peer, n), shiftPort(cfg.PeerAdvertise, n)
	return cfg
}

func spoolOf(dir string, n int) string { return filepath.Join(dir, "spool-"+strconv.Itoa(n+1)) }

// usedSpools returns the folders of those gateways that have had a spool in an earlier run.
func usedSpools(dir string, gateways int) (spools []string) {
	for n := range gateways {
		if found, _ := fs.Glob(os.DirFS(spoolOf(dir, n)), "silt-v*"); len(found) > 0 { // The pattern is valid.
			spools = append(spools, spoolOf(dir, n))
		}
	}
	return spools
}

// checkIdleSpools fails if an earlier run had more gateways, and the spool of one that would now be left out still holds segments.
// That spool may have the only copy of some records.
func checkIdleSpools(dir string, gateways int) error {
	needed := gateways
	for n := gateways; ; n++ {
		copies, err := fs.Glob(os.DirFS(spoolOf(dir, n)), "silt-*/*-*")
		if len(copies) > 0 {
			needed = n + 1
		}
		if _, absent := os.Stat(spoolOf(dir, n)); err != nil || absent != nil {
			break
		}
	}
	if needed > gateways {
		return fmt.Errorf("the last run ended with records in %s that the bucket may lack; run once with --gateways %d",
			spoolOf(dir, needed-1), needed)
	}
	return nil
}

// shiftPort adds to the port of an address. It leaves a port of 0 alone, and also a malformed address, which the gateway will
// refuse.
func shiftPort(address string, by int) string {
	address = strings.TrimSpace(address)
	colon := strings.LastIndexByte(address, ':') + 1
	port, err := strconv.Atoi(address[colon:])
	if err != nil || port == 0 {
		return address
	}
	return address[:colon] + strconv.Itoa(port+by)
}
