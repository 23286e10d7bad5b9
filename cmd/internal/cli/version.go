package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// VersionFlag is --version.
type VersionFlag bool

// BeforeReset prints the version and exits. Kong calls it if the flag is given, before it checks the rest of the command line.
func (VersionFlag) BeforeReset(parser *kong.Kong) error {
	parser.FatalIfErrorf(new(VersionCommand).Run())
	parser.Exit(0)
	return nil
}

// VersionCommand is silt version.
type VersionCommand struct{ JSONFlag }

// Run prints the version and the commit that Go recorded in the binary.
func (c *VersionCommand) Run() error {
	var version, commit string
	if build, ok := debug.ReadBuildInfo(); ok {
		version = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				commit = setting.Value
			}
		}
	}
	version, platform := cmp.Or(version, "(devel)"), runtime.GOOS+"/"+runtime.GOARCH
	if c.JSON {
		return c.Print(map[string]string{"version": version, "commit": commit, "go": runtime.Version(), "platform": platform})
	}
	if commit != "" {
		version += fmt.Sprintf(", commit %.12s", commit)
	}
	fmt.Printf("silt %s, %s, %s\n", version, runtime.Version(), platform)
	return nil
}
