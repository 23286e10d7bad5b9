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
	"testing"
	"time"
)

const (
	startTimeout  = time.Minute
	startAttempts = 3 // Another process may take the port between our choosing it and MinIO's binding it.

	// untilStdinCloses runs its arguments and kills them when standard input closes, which the kernel
	// sees to however the test process ends. Unlike a parent-death signal, this works on macOS too.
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

// startMinIO returns the address of a MinIO that is ready.
func startMinIO(tb testing.TB, program string) (addr string) {
	tb.Helper()
	var err error
	for range startAttempts {
		if addr, err = freeAddr(tb.Context()); err != nil {
			break
		}
		if err = runMinIO(tb, program, addr); err == nil {
			return addr
		}
	}
	tb.Fatalf("start %s: %v", program, err)
	return ""
}

func freeAddr(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func runMinIO(tb testing.TB, program, addr string) error {
	tb.Helper()
	home := tb.TempDir()
	log, err := os.Create(filepath.Join(home, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	// Not the test's context, which ends before the cleanups of those who still use the server.
	cmd := exec.CommandContext(context.Background(), "sh", "-c", untilStdinCloses, "sh",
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
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	running, exited := context.WithCancelCause(context.Background())
	go func() { exited(errors.Join(errors.New("it exited"), cmd.Wait())) }()
	tb.Cleanup(func() {
		_ = stdin.Close()
		<-running.Done()
	})

	if err := awaitReady(running, addr); err != nil {
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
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
		select {
		case <-time.After(25 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
