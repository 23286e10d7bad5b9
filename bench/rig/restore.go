package rig

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/s3test"
	"github.com/silt/silt/internal/testkit/silttest"
)

const (
	requestArchive = `UPDATE archive SET wanted = started + 1 RETURNING started`
	archivedAfter  = `SELECT finished > $1 FROM archive`

	restorePoll = 20 * time.Millisecond
)

// A Restored is what one run of silt restore took.
type Restored struct {
	Elapsed time.Duration
	PeakMiB float64
	Output  string
}

// RestoreCopy kills the gateway once all is archived, and runs silt restore on a new database of the given name and a copy of the
// bucket. The copy is behind the model of S3's delays. The cluster then goes on with a new gateway.
func (c *Cluster) RestoreCopy(ctx context.Context, name string) (r Restored, err error) {
	var started int64
	if err := c.SQL.QueryRow(ctx, requestArchive).Scan(&started); err != nil {
		return r, err
	}
	if err := c.Until(ctx, archivedAfter, started); err != nil {
		return r, err
	}
	c.Gateway.Kill()

	dir := filepath.Join(filepath.Dir(c.BucketDir), name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return r, err
	}
	server, stop, err := s3test.StartMinIO(ctx, dir)
	if err != nil {
		return r, err
	}
	defer stop()
	if err := server.MakeBucket(ctx, name); err != nil {
		return r, err
	}
	if err := upload(ctx, c.BucketDir, server, name); err != nil {
		return r, err
	}
	slow := s3test.StartSlow(server.Addr(), 1)
	defer slow.Close()
	database, err := c.NewDatabase(ctx, name)
	if err != nil {
		return r, err
	}
	cmd := exec.CommandContext(ctx, c.Config.Binary, "restore", "--postgres", database, "--bucket", slow.URL(server.S3URL(name)))
	cmd.Env = slices.Concat(os.Environ(), server.Env())
	if r, err = meterRestore(ctx, cmd); err != nil {
		return r, err
	}
	fresh, err := silttest.StartGateway(ctx, c.Config)
	if err == nil {
		c.Gateway = fresh
	}
	return r, err
}

// upload copies a folder into a bucket. It sets the server's keys in this process's environment, which is where a bucket reads them.
func upload(ctx context.Context, dir string, server *s3test.Server, name string) error {
	for _, variable := range server.Env() {
		key, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(key, value); err != nil {
			return err
		}
	}
	location, err := bucket.Parse(server.MinIOURL(name))
	if err != nil {
		return err
	}
	b, err := bucket.Open(ctx, location, bucket.Options{})
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, key))
		if err != nil {
			return err
		}
		return b.Put(ctx, key, content)
	})
}

// meterRestore reads the peak memory while the process runs, since the figure that its exit gives includes its parent's.
func meterRestore(ctx context.Context, cmd *exec.Cmd) (r Restored, err error) {
	began := time.Now()
	process, err := child.Start(cmd)
	if err != nil {
		return r, err
	}
	defer process.Kill()
	for !process.Ended() {
		if self, err := procfs.NewProc(process.PID()); err == nil {
			status, _ := self.NewStatus() // It is empty once the process has ended.
			r.PeakMiB = max(r.PeakMiB, float64(status.VmHWM)/(1<<20))
		}
		if err := Sleep(ctx, restorePoll); err != nil {
			return r, err
		}
	}
	r.Elapsed, r.Output = time.Since(began), process.Log()
	if err := process.Stop(time.Second); err != nil {
		return r, fmt.Errorf("silt restore: %w", err)
	}
	return r, nil
}
