package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// keyed returns a record for each KEY=VALUE. One without a value is a tombstone.
func keyed(pairs ...string) (records []*kgo.Record) {
	for _, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		r := &kgo.Record{Key: []byte(key), Timestamp: time.UnixMilli(someTime)}
		if hasValue {
			r.Value = []byte(value)
		}
		records = append(records, r)
	}
	return records
}

// transact writes records in one transaction, and ends it.
func (g gateway) transact(topic string, end kgo.TransactionEndTry, records ...*kgo.Record) {
	g.t.Helper()
	producer := g.newFranz(kgo.TransactionalID("of "+topic), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(g.t, producer.BeginTransaction())
	must(g.t, producer.ProduceSync(g.t.Context(), records...).FirstErr())
	must(g.t, producer.EndTransaction(g.t.Context(), end))
}

func TestVerifyNamesEachKindOfDifference(t *testing.T) {
	c := newCluster(t)
	source, target := c.another().start(), c.start()
	for _, g := range []gateway{source, target} {
		for _, topic := range []string{"same", "changed", "short", "aborted"} {
			g.connect().createTopic(topic, 1)
		}
		g.store("same", keyed("a=1", "b")...)
		g.store("short", keyed("a=1")...)
	}
	source.connect().createTopic("absent", 1)
	source.store("short", keyed("b=2")...)
	target.store("same", keyed("written=later")...)
	source.transact("aborted", kgo.TryCommit, keyed("a=1")...)
	target.transact("aborted", kgo.TryAbort, keyed("a=1")...)
	source.store("changed", keyed("a=1", "b=2", "c=", "d=4", "e=5")...)
	changed := keyed("a=1", "x=2", "c", "d=4", "e=5")
	changed[3].Headers, changed[4].Timestamp = []kgo.RecordHeader{{Key: "h"}}, time.UnixMilli(someTime+1)
	target.store("changed", changed...)

	target.shell().run("topics", "trim", "same", "--before=1", "--yes")
	sh := target.shell("SILT_FROM=" + source.Addr())
	wantText(t, sh.run("mirror", "verify", "--topics=same", "--promoted"), "No difference found.", "1 offset of same beyond the source's end")
	out := c.operate(1, "mirror", "verify", "--from", source.Addr(), "-b", target.Addr(), "--topics=.*", "--wait=0s")
	wantRow(t, out, "changed", "1", "0", "4")
	wantText(t, out, "absent: Silt has no such topic", "short: partition 0: committed records end at offset 1 on Silt, and at 2 on the source",
		"offset 1: the keys differ", "offset 2: the values differ", "offset 3: the headers differ", "offset 4: the timestamps differ",
		"offset 0: the record is aborted on one side only", "offset 1: the transactions' markers differ",
		"same: partition 0 starts at offset 1 on Silt", "same: partition 0 goes on to offset 3 on Silt", "differ in 10 places")
	sh.wantFailure("no topic of the source matches", "mirror", "verify", "--topics=sam")
	sh.wantFailure("the same cluster", "mirror", "verify", "--topics=same", "--from", target.Addr())
	sh.wantFailure("--from takes HOST:PORT", "mirror", "verify", "--topics=same", "--from=ssl://"+source.Addr())
}

func TestVerifyAllowsOnlyWhatCompactionExplains(t *testing.T) {
	c := newCluster(t)
	from := c.another()
	source, target := from.start(), c.start()
	for _, g := range []gateway{source, target} {
		for _, topic := range []string{"equal", "lost"} {
			g.shell().run("topics", "create", topic, "--config=cleanup.policy=compact;min.cleanable.dirty.ratio=0;retention.ms=-1")
		}
		g.store("equal", keyed("a=1", "b=1", "a=2", "b", "c=1")...)
	}
	source.store("lost", keyed("a=1", "a=2")...)
	target.store("lost", keyed("b=1", "a=2")...)
	for _, g := range []gateway{source, target} {
		for _, topic := range []string{"equal", "lost"} {
			g.store(topic, keyed("the last batch=is never compacted")...)
		}
	}
	from.startEagerCompactor()
	eventually(t, "key compaction", func() bool {
		return source.records("equal", 1)[0].Offset == 2 && source.records("lost", 1)[0].Offset == 1
	})
	out := c.operate(1, "mirror", "verify", "--from", source.Addr(), "-b", target.Addr(), "--topics=.*")
	wantRow(t, out, "equal", "4", "2", "0")
	wantText(t, out, "lost: partition 0, offset 0: only Silt has a record")
}
