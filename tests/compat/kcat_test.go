//go:build compat

package compat

import (
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/wire"
)

// wantCodecKept checks that kcat really uses a codec. librdkafka drops one, with only a notice, if it doubts the broker.
func (c *cluster) wantCodecKept(codec wire.Codec) {
	c.t.Helper()
	// It also sends a batch uncompressed if that is smaller, so each record is worth compressing alone.
	text := strings.Repeat(strings.Repeat("again and ", 100)+"again\n", 100)
	g := c.start()
	_, notices := c.run(c.kcat(g.Addr(), "-P", "-t", "echoes", "-d", "feature", "-X", "compression.codec="+codec.String()), text)

	for _, b := range c.storedBatches(g, "echoes", 0) {
		if b.CodecID() != codec.ID() {
			c.t.Fatalf("a batch has codec %d, want %d; kcat said:\n%s", b.CodecID(), codec.ID(), notices)
		}
	}
	got, _ := c.run(c.kcat(g.Addr(), "-C", "-e", "-t", "echoes"), "")
	wantSame(c.t, got, text)
}

func TestKcatStoresAndReadsEachCodec(t *testing.T) {
	t.Parallel()
	for _, codec := range []wire.Codec{wire.Uncompressed, wire.Gzip, wire.Snappy, wire.LZ4, wire.Zstd} {
		t.Run(codec.String(), func(t *testing.T) { newCluster(t).wantCodecKept(codec) })
	}
}

func TestKcatKeepsHeadersAndTellsNullFromEmpty(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	produce := func(input string, args ...string) {
		c.run(c.kcat(g.Addr(), append([]string{"-P", "-t", "mixed", "-K", ":"}, args...)...), input)
	}
	produce("key:value\n", "-H", "colour=red", "-H", "colour=blue", "-H", "null")
	produce("no key\ntombstone:\n", "-Z")
	produce("empty:\n")

	got, _ := c.run(c.kcat(g.Addr(), "-C", "-e", "-t", "mixed", "-f", `%o %K:%k %S:%s [%h]\n`), "")
	wantSame(t, got, `0 3:key 5:value [colour=red,colour=blue,null=NULL]
1 -1: 6:no key []
2 9:tombstone -1: []
3 5:empty 0: []
`)
}
