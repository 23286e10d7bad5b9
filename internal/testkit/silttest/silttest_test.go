package silttest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const announce = `echo 'level=INFO msg="gateway ready" node=7 kafka=127.0.0.1:1 http=127.0.0.1:2' >&2`

// startScript starts a shell script in the place of the silt binary.
func startScript(t *testing.T, script string, args ...string) (*Gateway, error) {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "silt")
	if err := os.WriteFile(binary, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	gateway, err := StartGateway(t.Context(), Config{Binary: binary, Postgres: "P", Bucket: "B", Args: args})
	if err == nil {
		t.Cleanup(gateway.Kill)
	}
	return gateway, err
}

func TestArgsReplaceDefaultsAndTheReadyLineGivesTheAddresses(t *testing.T) {
	gateway, err := startScript(t, `echo "$@"; `+announce, "--listen", "L", "--http=H")
	if err != nil {
		t.Fatal(err)
	}
	if want := "gateway --postgres P --bucket B --listen L --http=H\n"; !strings.HasPrefix(gateway.Log(), want) {
		t.Errorf("the log is %q, want it to start with %q", gateway.Log(), want)
	}
	if gateway.NodeID() != 7 || gateway.Addr() != "127.0.0.1:1" || gateway.HTTP() != "127.0.0.1:2" {
		t.Errorf("got node %d at %s and %s", gateway.NodeID(), gateway.Addr(), gateway.HTTP())
	}
}

func TestFailedStartQuotesTheOutput(t *testing.T) {
	if _, err := startScript(t, "echo no such bucket >&2; exit 1"); err == nil || !strings.Contains(err.Error(), "no such bucket") {
		t.Errorf("got %v, want the gateway's complaint", err)
	}
}

func TestStopReportsAnUncleanExit(t *testing.T) {
	gateway, err := startScript(t, announce+"; exec sleep 60")
	if err != nil {
		t.Fatal(err)
	}
	if err := gateway.Stop(); err == nil {
		t.Error("a gateway that died of SIGTERM counted as drained")
	}
}
