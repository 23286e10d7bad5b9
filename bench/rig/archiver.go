package rig

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/repo"
)

const (
	// The archiver has a role of its own, which tells its connections from the others.
	archiverRole = "archiver"

	selectArchiverBackends = `SELECT array_agg(pid) FROM pg_stat_activity WHERE usename = $1`
	selectHolder           = `SELECT holder FROM archive`

	// A function has no row until a backend has reported a call of it, which can take ten seconds.
	selectFunctionSeconds = `
SELECT coalesce(sum(total_time) FILTER (WHERE funcname LIKE 'note\_%'), 0) / 1000,
       coalesce(sum(total_time) FILTER (WHERE funcname = 'check_pass'), 0) / 1000
FROM pg_stat_user_functions`
)

var archiverReady = regexp.MustCompile(`archiving\n`)

// A loneArchiver is a process that does nothing but archive. It starts first, so it holds the lease in place of a gateway.
type loneArchiver struct {
	process *child.Process
	holder  int64 // Of its lease.
	// backends has the CPU seconds of each of its Postgres processes when last seen. One ends only after half a minute without work.
	backends map[int]float64
}

func (f *Fleet) startArchiver(ctx context.Context, dir string) error {
	root, err := repo.Root()
	if err != nil {
		return err
	}
	binary := filepath.Join(dir, "archiver")
	if out, err := exec.Command("go", "build", "-C", root, "-o", binary, "./bench/archiver").CombinedOutput(); err != nil {
		return fmt.Errorf("build the archiver: %w\n%s", err, out)
	}
	// Postgres times its functions by the clock. That is close to their CPU time if no other process can interrupt them.
	if out, err := exec.Command("chrt", "--fifo", "--pid", "1", strconv.Itoa(f.db.PID())).CombinedOutput(); err != nil {
		log.Printf("cannot raise Postgres's priority, so the times of its functions will include waits for a core: %v: %s", err, out)
	}
	address, err := url.Parse(f.db.URL())
	if err != nil {
		return err
	}
	password, _ := address.User.Password()
	address.User = url.UserPassword(archiverRole, password)
	sql, err := pgx.Connect(ctx, f.db.URL())
	if err != nil {
		return err
	}
	defer sql.Close(ctx)
	setUp := fmt.Sprintf(`CREATE ROLE %s SUPERUSER LOGIN PASSWORD '%s'; ALTER ROLE CURRENT_USER SET track_functions = 'pl'`, archiverRole, password)
	if _, err := sql.Exec(ctx, setUp); err != nil {
		return err
	}
	process, err := child.Start(exec.Command(binary, address.String(), f.Config.Bucket))
	if err != nil {
		return err
	}
	f.archiver = &loneArchiver{process: process, backends: map[int]float64{}}
	if _, err := process.AwaitLog(ctx, archiverReady); err != nil {
		return fmt.Errorf("start the archiver: %w", err)
	}
	return sql.QueryRow(ctx, selectHolder).Scan(&f.archiver.holder)
}

// ArchiveTimes says how many seconds archiving has taken so far.
type ArchiveTimes struct {
	Archiver, Backends float64 // The CPU time of the archiver, and of the Postgres processes that serve it.
	// Postgres times its functions by the clock, so these two include any wait for a core or a lock.
	Triggers, PassChecks float64
	Machine              float64 // The CPU time of everything that runs here.
}

// ArchiveTimes reads the times of a fleet with LoneArchiver.
func (f *Fleet) ArchiveTimes(ctx context.Context) (t ArchiveTimes, _ error) {
	sql, err := pgx.Connect(ctx, f.db.URL())
	if err != nil {
		return t, err
	}
	defer sql.Close(ctx)
	a := f.archiver
	var holder int64
	var backends []int
	err = errors.Join(
		sql.QueryRow(ctx, selectHolder).Scan(&holder),
		sql.QueryRow(ctx, selectArchiverBackends, archiverRole).Scan(&backends),
		sql.QueryRow(ctx, selectFunctionSeconds).Scan(&t.Triggers, &t.PassChecks))
	if err != nil {
		return t, err
	}
	if holder != a.holder {
		return t, fmt.Errorf("the archiver has lost its lease:\n%s", a.process.Log())
	}
	for _, pid := range backends {
		if used, err := cpuSeconds(pid); err == nil { // Otherwise it has just ended.
			a.backends[pid] = used
		}
	}
	for _, used := range a.backends {
		t.Backends += used
	}
	if t.Archiver, err = cpuSeconds(a.process.PID()); err != nil {
		return t, err
	}
	t.Machine, err = machineCPUSeconds()
	return t, err
}

func cpuSeconds(pid int) (float64, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := p.Stat()
	return stat.CPUTime(), err
}

func machineCPUSeconds() (float64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := proc.Stat()
	used := stat.CPUTotal
	return used.User + used.Nice + used.System + used.IRQ + used.SoftIRQ, err
}
