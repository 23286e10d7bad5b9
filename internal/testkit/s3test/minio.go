package s3test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/silt/silt/internal/pause"
)

const (
	startTimeout  = time.Minute
	startAttempts = 3 // Another process may take the port between our choosing it and MinIO's binding it.

	// untilStdinCloses is a shell script that runs its arguments, and kills them when standard input closes. The kernel closes
	// that pipe however the test process ends. Unlike a parent-death signal, this works on macOS too.
	untilStdinCloses = `exec 3<&0; (read -r _ <&3; kill -9 $$) >/dev/null 2>&1 & exec "$@"`
)

// findMinIO returns the path of the program, or "".
func findMinIO() string {
	if program := os.Getenv("SILT_TEST_MINIO"); program != "" {
		return program
	}
	if program, err := exec.LookPath("minio"); err == nil {
		return program
	}
	// A test runs in its package's folder, somewhere below the repository's root.
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			program, _ := exec.LookPath(filepath.Join(dir, ".tools", "conda", "bin", "minio"))
			return program
		}
	}
	return ""
}

// StartMinIO runs real MinIO, with its files under dir, until stop is called.
func StartMinIO(ctx context.Context, dir string) (_ *Server, stop func(), err error) {
	program := findMinIO()
	if program == "" {
		return nil, nil, errors.New("MinIO was not found: put it on the PATH or name it in SILT_TEST_MINIO")
	}
	for range startAttempts {
		var s *Server
		if s, err = onFreeAddr(ctx); err != nil {
			break
		}
		if stop, err = runMinIO(ctx, program, s.addr, dir); err == nil {
			return s, stop, nil
		}
	}
	return nil, nil, fmt.Errorf("start %s: %w", program, err)
}

func onFreeAddr(ctx context.Context) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return newServer(listener.Addr().String(), true)
}

func runMinIO(ctx context.Context, program, addr, dir string) (stop func(), _ error) {
	home, err := os.MkdirTemp(dir, "minio-")
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(home, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	// The server must outlive ctx: a test's context ends before its cleanups, which may still use the server.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "sh", "-c", untilStdinCloses, "sh",
		program, "server", "--quiet", "--address", addr, filepath.Join(home, "data"))
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = []string{
		"HOME=" + home,
		"MINIO_ROOT_USER=" + accessKey,
		"MINIO_ROOT_PASSWORD=" + secretKey,
		"MINIO_UPDATE=off",
		"MINIO_BROWSER=off",
		"MINIO_CI_CD=on", // Reserves less memory.
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	running, exited := context.WithCancelCause(context.Background())
	go func() { exited(errors.Join(errors.New("it exited"), cmd.Wait())) }()
	stop = func() {
		_ = stdin.Close()
		<-running.Done()
	}

	if err := awaitReady(running, addr); err != nil {
		stop()
		output, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%w\n%s", err, output)
	}
	return stop, nil
}

func awaitReady(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/minio/health/cluster", http.NoBody)
	if err != nil {
		return err
	}
	request.Close = true
	for {
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return nil
			}
		}
		if !pause.For(ctx, 25*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}
