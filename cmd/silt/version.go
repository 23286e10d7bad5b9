package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

type versionCommand struct{ jsonFlag }

func (c *versionCommand) Run() error {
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
		return c.print(map[string]string{"version": version, "commit": commit, "go": runtime.Version(), "platform": platform})
	}
	if commit != "" {
		version += fmt.Sprintf(", commit %.12s", commit)
	}
	fmt.Printf("silt %s, %s, %s\n", version, runtime.Version(), platform)
	return nil
}
