package rig

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/localstack/postgres"
)

func (b *backend) backupDir() string { return b.postgresDir + "-backup" }

// BackUp copies the running Postgres, for the next Rewind.
func (b *backend) BackUp(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, b.db.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var programs string
	if err := conn.QueryRow(ctx, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`).Scan(&programs); err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, filepath.Join(programs, "pg_basebackup"), "--checkpoint=fast", "--wal-method=fetch",
		"--no-manifest", "--pgdata", b.backupDir(), "--dbname", b.db.URL()).CombinedOutput()
	if err != nil {
		return fmt.Errorf("pg_basebackup: %w: %s", err, out)
	}
	return os.WriteFile(filepath.Join(b.backupDir(), "recovery.signal"), nil, 0o600)
}

// CrashPostgres ends Postgres without a shutdown.
func (b *backend) CrashPostgres() error {
	if err := syscall.Kill(b.db.PID(), syscall.SIGQUIT); err != nil {
		return err
	}
	<-b.db.Done()
	return nil
}

// Rewind starts the latest backup in the place of a Postgres that has crashed, on a new timeline.
func (b *backend) Rewind(ctx context.Context) error {
	address, err := url.Parse(b.db.URL())
	if err != nil {
		return err
	}
	port, err := strconv.Atoi(address.Port())
	if err != nil {
		return err
	}
	data := filepath.Join(b.postgresDir, "cluster", "data")
	if err := os.RemoveAll(data); err != nil {
		return err
	}
	if err := os.Rename(b.backupDir(), data); err != nil {
		return err
	}
	// The backup belongs to this user. If that is root, Start gives it to the server's account, provided that root owns the folder too.
	if err := os.Chown(filepath.Dir(data), os.Getuid(), os.Getgid()); err != nil {
		return err
	}
	db, err := postgres.Start(ctx, postgres.Config{
		Dir: b.postgresDir, Port: port, Settings: map[string]string{"restore_command": "false", "hot_standby": "off"},
	})
	if err == nil {
		b.db = db
	}
	return err
}
