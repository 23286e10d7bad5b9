package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/testkit/wire"
)

type apiVersion struct {
	key     kmsg.Key
	version int16
}

// answered holds what the cases sent and got an answer to.
var (
	answered   = map[apiVersion]bool{}
	answeredMu sync.Mutex
)

// checkCoverage fails unless the cases reached both ends of every API that Silt advertises.
func checkCoverage(ctx context.Context) error {
	if broker.isKafka {
		required := map[kmsg.Key]versionRange{}
		for key := range apis {
			required[key] = servedVersions(key)
		}
		return uncovered(required, answered)
	}
	conn, err := wire.Dial(ctx, broker.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, conn)
	if err != nil {
		return err
	}
	return uncovered(advertisedVersions(resp), answered)
}

func uncovered(required map[kmsg.Key]versionRange, answered map[apiVersion]bool) error {
	var gaps []error
	for _, key := range slices.Sorted(maps.Keys(required)) {
		for _, version := range slices.Compact([]int16{required[key].min, required[key].max}) {
			if !answered[apiVersion{key, version}] {
				gaps = append(gaps, fmt.Errorf("%s v%d is advertised and has no case", key.Name(), version))
			}
		}
	}
	return errors.Join(gaps...)
}

// selectingFlags are the flags of `go test` that leave cases out.
var selectingFlags = []string{"test.run", "test.skip", "test.list"}

func isFullRun(flags *flag.FlagSet) bool {
	return !slices.ContainsFunc(selectingFlags, func(name string) bool { return flags.Lookup(name).Value.String() != "" })
}

func TestCoverageGuardNamesEachEndWithoutACase(t *testing.T) {
	required := map[kmsg.Key]versionRange{kmsg.Fetch: {4, 18}, kmsg.Metadata: {0, 13}}
	cases := map[apiVersion]bool{{kmsg.Fetch, 4}: true, {kmsg.Fetch, 17}: true, {kmsg.Metadata, 13}: true}
	want(t, "gaps", fmt.Sprint(uncovered(required, cases)),
		"Fetch v18 is advertised and has no case\nMetadata v0 is advertised and has no case")

	cases[apiVersion{kmsg.Fetch, 18}], cases[apiVersion{kmsg.Metadata, 0}] = true, true
	must(t, uncovered(required, cases))
}

func TestCoverageGuardJudgesOnlyFullRuns(t *testing.T) {
	for _, selecting := range selectingFlags {
		var flags flag.FlagSet
		for _, name := range selectingFlags {
			flags.String(name, "", "")
		}
		want(t, "a full run with no flag", isFullRun(&flags), true)
		must(t, flags.Set(selecting, "Fetch"))
		want(t, "a full run with "+selecting, isFullRun(&flags), false)
	}
}
