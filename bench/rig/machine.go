package rig

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
)

const unknown = "(unknown)"

var cpuModelLine = regexp.MustCompile(`model name\s*: (.+)`)

// DescribeMachine names the hardware, and the versions of Go and of the Kafka client. These are the same for every system.
func DescribeMachine() string {
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo") // Without it the model is unknown.
	return fmt.Sprintf("%s, %d cores; %s; franz-go %s", find(cpuModelLine, string(cpuInfo)),
		runtime.NumCPU(), runtime.Version(), moduleVersion("github.com/twmb/franz-go"))
}

func moduleVersion(path string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == path {
				return module.Version
			}
		}
	}
	return unknown
}

// find returns what the pattern's group matches in text.
func find(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return unknown
}
