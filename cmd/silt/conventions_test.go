package main

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/silt/silt/cmd/internal/cli"
)

// neitherListNorDestroy are the only commands that may lack both --json and --dry-run.
var neitherListNorDestroy = []string{
	"dev", "gateway", "compactor", "mirror run", "migrate", "node-zone", "help", "completion",
	"topics create", "topics undelete", "users create",
}

var (
	lists    = regexp.MustCompile(`^(List|Show) `)
	destroys = regexp.MustCompile(`^(Delete|Remove|Abort|Give up|Move|Revoke) `)
)

func takes(command *kong.Node, flag string) bool {
	return slices.ContainsFunc(slices.Concat(command.AllFlags(false)...), func(f *kong.Flag) bool { return f.Name == flag })
}

func TestWhatListsTakesJSONAndWhatDestroysTakesDryRun(t *testing.T) {
	for _, command := range commands(newParser(new(commandLine)).Model.Node) {
		if !command.Leaf() {
			continue
		}
		name := strings.TrimPrefix(command.FullPath(), "silt ")
		json, dryRun := takes(command, "json"), takes(command, "dry-run")
		switch {
		case !dryRun && (destroys.MatchString(command.Help) || takes(command, "yes")):
			t.Errorf("silt %s has no --dry-run: embed cli.ConsentFlag or cli.DryRunFlag", name)
		case !json && lists.MatchString(command.Help):
			t.Errorf("silt %s has no --json: embed cli.JSONFlag", name)
		case !json && !dryRun && !slices.Contains(neitherListNorDestroy, name):
			t.Errorf("silt %s has neither --json nor --dry-run: give it one, or add it to neitherListNorDestroy", name)
		}
	}
}

var (
	namesDuration = regexp.MustCompile(`(^|-)(duration|interval|timeout|window|grace|delay|lifetime|linger|age|ms|seconds)$`)
	namesSize     = regexp.MustCompile(`(^|-)(bytes|size)$`)
)

func TestEveryDurationTakesDaysAndEverySizeTakesUnits(t *testing.T) {
	for _, command := range commands(newParser(new(commandLine)).Model.Node) {
		for _, f := range command.Flags {
			var typed string
			var want int64
			switch kind := f.Target.Type(); {
			case kind == reflect.TypeFor[time.Duration](), namesDuration.MatchString(f.Name):
				typed, want = " 7d\r\n", int64(7*24*time.Hour)
			case kind == reflect.TypeFor[cli.ByteSize](), namesSize.MatchString(f.Name):
				typed, want = "10 GiB", 10<<30
			default:
				continue
			}
			err := f.Parse(kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: typed}), f.Target)
			if got := reflect.Indirect(f.Target); err != nil || !got.CanInt() || got.Int() != want {
				t.Errorf("%s --%s=%q is %v, %v: make it a time.Duration or a cli.ByteSize", command.FullPath(), f.Name, typed, got, err)
			}
		}
	}
}
