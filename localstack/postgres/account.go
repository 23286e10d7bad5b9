package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// An account is who Postgres runs as. The zero account is the current user.
type account struct {
	credential *syscall.Credential
}

// accountFor chooses the account that runs Postgres on folder, and makes sure that it owns the folder. That is the current user,
// unless the current user is root, as which Postgres refuses to run. Root uses the folder's owner, or a stand-in account if root
// owns the folder.
func accountFor(folder string) (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	if runtime.GOOS != "linux" {
		return account{}, errors.New("it refuses to run as root: run this as an ordinary user")
	}
	info, err := os.Stat(folder)
	if err != nil {
		return account{}, err
	}
	if owner := info.Sys().(*syscall.Stat_t); owner.Uid != 0 {
		return account{&syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}, nil
	}
	standIn, err := standInForRoot()
	if err != nil {
		return account{}, err
	}
	return standIn, standIn.own(folder)
}

func standInForRoot() (account, error) {
	for _, name := range []string{"postgres", "nobody"} {
		if found, err := user.Lookup(name); err == nil {
			uid, uidErr := strconv.ParseUint(found.Uid, 10, 32)
			gid, gidErr := strconv.ParseUint(found.Gid, 10, 32)
			return account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, errors.Join(uidErr, gidErr)
		}
	}
	return account{}, errors.New("it refuses to run as root, and there is no account named postgres or nobody")
}

func (a account) String() string {
	if a.credential == nil {
		return "this user"
	}
	return fmt.Sprintf("root's unprivileged stand-in, uid %d,", a.credential.Uid)
}

// own makes the account the owner of path and of everything under it.
func (a account) own(path string) error {
	if a.credential == nil {
		return nil
	}
	return filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(a.credential.Uid), int(a.credential.Gid))
	})
}

func (a account) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/" // The account may be unable to enter this process's working directory.
	// Pass on almost none of the environment: it may hold secrets, and PG* variables would override the settings made here. LC_ALL=C
	// keeps Postgres's messages in English, since this package parses them.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"), "LC_ALL=C"}
	// Setsid detaches Postgres from the terminal, so that Ctrl-C does not stop it while its clients are still draining.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: a.credential}
	return cmd
}
