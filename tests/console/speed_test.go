//go:build compat

package console

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// BenchmarkPages loads the pages of a cluster with 10,000 topics, each with a record. One group has an offset in all of them, and
// 200 more have an offset in one.
func BenchmarkPages(b *testing.B) {
	c := newCluster(b, "a")
	admin := kadm.NewClient(c.client())
	var names []string
	var records []*kgo.Record
	var all kadm.Offsets
	for n := range 10_000 {
		name := fmt.Sprintf("topic-%d", n)
		names, records = append(names, name), append(records, &kgo.Record{Topic: name, Value: bytes.Repeat([]byte("x"), 100)})
		all.AddOffset(name, 0, 0, -1)
	}
	for some := range slices.Chunk(names, 1000) {
		created, err := admin.CreateTopics(b.Context(), 1, -1, nil, some...)
		must(b, err)
		must(b, created.Error())
	}
	c.produce(c.client(), records...)
	must(b, admin.CommitAllOffsets(b.Context(), "all", all))
	for _, name := range names[:200] {
		must(b, admin.CommitAllOffsets(b.Context(), name, kadm.Offsets{name: all[name]}))
	}
	for _, path := range []string{
		"/", "/traffic", "/topics", "/topics?sort=-size", "/topics?q=99", "/topics/topic-1", "/topics/topic-1/records",
		"/topics/topic-1/records?text=x&from=1h",
		"/groups", "/groups?id=all", "/transactions", "/bucket", "/users", "/acls", "/quotas", "/connect",
	} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				_, err := c.gateways[0].Get(b.Context(), path)
				must(b, err)
			}
		})
	}
}
