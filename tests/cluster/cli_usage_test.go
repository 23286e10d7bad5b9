package cluster

import (
	"strings"
	"testing"
)

func TestAWrongCommandLineSaysWhatFitsAndEchoesNoArgument(t *testing.T) {
	t.Parallel()
	for _, c := range [][]string{
		{"silt topics has no such command; it has list, create, describe, configs, alter, grow, trim, delete, undelete and purge", "topics", secret},
		{"silt groups has no such command; it has list, lag, reset, configs, alter and delete", "groups", secret, "billing"},
		{"silt segments has no such command; it has list and abandon", "segments", secret},
		{"silt has no such command; it has dev, gateway,", secret},
		{"give either --postgres or", "segments", "--postgres=postgres://127.0.0.1:1/silt", "--postgres-file=absent"},
		{"put quotes", "topics", "--password", "my", secret},
		{"see silt topics list --help", "topics", "list", secret},
		{"see silt consume --help", "consume", "orders", secret},
		{"give either --postgres or --postgres-file", "segments"},
		{"give either --postgres or --postgres-file", "migrate", "--postgres", secret, "--postgres-file", secret},
		{"the name of a file", "topics", "--client-key", "-----BEGIN PRIVATE KEY-----\n" + secret},
	} {
		cmd := silt(t.Context(), nil, c[1:]...)
		out, _ := cmd.CombinedOutput()
		wantText(t, string(out), c[0])
		wantNoSecret(t, string(out), secret)
		want(t, "advice on quotes in "+string(out), strings.Contains(string(out), "quotes"), c[0] == "put quotes" || strings.HasPrefix(c[0], "see "))
		want(t, "the exit status", cmd.ProcessState.ExitCode(), 80)
	}
}

func TestHelpAndVersionAreBothCommandsAndFlags(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}
	sh.wantOutput(sh.run("--help"), "help")
	sh.wantOutput(sh.run("topics", "grow", "--help"), "help", "topics", "grow")
	sh.wantOutput(sh.run("version"), "--version")
	sh.wantOutput(sh.run("version"), "gateway", "--version")
	sh.wantFailure(`did you mean "consume"?`, "help", "consum")
}
