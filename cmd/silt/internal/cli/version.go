package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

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
