package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// What Config.Dir holds:
//
//	log                 the output of the latest run
//	cluster/            the only part that belongs to the account that Postgres runs as
//	cluster/password
//	cluster/data.new/   initdb's work, renamed once it is whole
//	cluster/data/
const (
	logName      = "log"
	clusterName  = "cluster"
	passwordName = "password"
	newDataName  = "data.new"
	dataName     = "data"
)

var complaint = regexp.MustCompile(`(FATAL|PANIC|error): .*`)

// A cluster is the files of one Postgres server, which this process has locked.
type cluster struct {
	// dir is Config.Dir. Only this process holds its lock, which makes a second Start fail.
	dir *os.File
	// folder is the cluster folder inside dir. Every Postgres process inherits its lock, so the lock comes free only when the last
	// process of an earlier run has gone.
	folder  *os.File
	log     *os.File
	account account
}

func openCluster(ctx context.Context, dir string) (*cluster, error) {
	if dir == "" {
		return nil, errors.New("no folder was given for its data")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := new(cluster)
	if c.dir, err = lockFolder(dir); err != nil {
		return nil, err
	}
	if c.folder, err = awaitFolder(ctx, filepath.Join(dir, clusterName)); err != nil {
		c.close()
		return nil, err
	}
	if c.log, err = os.Create(filepath.Join(dir, logName)); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) close() {
	_ = c.log.Close()
	_ = c.folder.Close() // Close the folder without unlocking it, since the backends of a killed postmaster may still be running.
	unlockFolder(c.dir)
}

// prepare creates the data if there is none, and returns the folder of the programs that can serve it.
func (c *cluster) prepare(ctx context.Context) (bin string, err error) {
	if c.account, err = accountFor(c.path()); err != nil {
		return "", err
	}
	if _, err := os.Lstat(c.path(dataName)); errors.Is(err, fs.ErrNotExist) {
		if bin, err = findPrograms(ctx, c.account, anyMajor); err != nil {
			return "", err
		}
		return bin, c.initialize(ctx, bin)
	}
	major, err := c.major()
	if err != nil {
		return "", err
	}
	return findPrograms(ctx, c.account, major)
}

func (c *cluster) initialize(ctx context.Context, bin string) error {
	// An interrupted initdb leaves its unfinished data and its password file behind.
	if err := errors.Join(os.RemoveAll(c.path(newDataName)), os.RemoveAll(c.path(passwordName))); err != nil {
		return err
	}
	if err := c.writePassword(); err != nil {
		return err
	}
	initdb := c.command(ctx, filepath.Join(bin, "initdb"),
		"--pgdata", c.childPath(newDataName),
		"--username", superuser, "--pwfile", c.childPath(passwordName), "--auth", "scram-sha-256",
		"--encoding", "UTF8", "--locale", "C")
	if err := initdb.Run(); err != nil {
		return cmp.Or(ctx.Err(), c.explain("initdb", err))
	}
	if err := os.Rename(c.path(newDataName), c.path(dataName)); err != nil {
		return err
	}
	// Make the rename durable. If a power loss undid it, the next start would discard real data as unfinished.
	return errors.Join(c.folder.Sync(), c.dir.Sync())
}

func (c *cluster) writePassword() error {
	file, err := os.OpenFile(c.path(passwordName), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(rand.Text())
	return errors.Join(err, file.Close(), c.account.own(file.Name()))
}

func (c *cluster) password() (string, error) {
	text, err := os.ReadFile(c.path(passwordName))
	return strings.TrimSpace(string(text)), err
}

// major returns the version of Postgres that wrote the data.
func (c *cluster) major() (int, error) {
	path := c.path(dataName, "PG_VERSION")
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", path, err)
	}
	return major, nil
}

func (c *cluster) path(names ...string) string {
	return filepath.Join(c.folder.Name(), filepath.Join(names...))
}

// childPath is like path, but for use by a child process. On Linux the path goes through the folder's inherited file descriptor.
// That works even under a home folder that the account cannot enter, and when the real path is longer than the 1,024 bytes that
// Postgres allows.
func (c *cluster) childPath(name string) string {
	if runtime.GOOS == "linux" {
		return filepath.Join("/proc/self/fd/3", name)
	}
	return c.path(name)
}

func (c *cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := c.account.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = c.log, c.log
	cmd.ExtraFiles = []*os.File{c.folder}
	return cmd
}

// explain returns an error with a program's exit status and the last error message in the log.
func (c *cluster) explain(program string, exit error) error {
	text, _ := os.ReadFile(c.log.Name()) // If the log cannot be read, the exit status has to do.
	if found := complaint.FindAllString(string(text), -1); found != nil {
		exit = fmt.Errorf("%w: %s", exit, found[len(found)-1])
	}
	return fmt.Errorf("%s: %w (see %s)", program, exit, c.log.Name())
}
