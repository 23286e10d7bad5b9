// Package cluster tests what one gateway cannot show: several real silt processes on one Postgres and
// one bucket, which are stopped, killed, paused and cut off while clients use them.
package cluster

import (
	"flag"
	"log"
	"testing"

	"github.com/silt/silt/internal/testkit/silttest"
)

// parallelTests replaces the default of one test per core. These tests mostly wait for leases and
// timeouts, and what limits them is the connections of their one Postgres.
const parallelTests = "6"

var binary string

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", parallelTests); err != nil {
		log.Fatal(err)
	}
	silttest.Main(m, &binary)
}
