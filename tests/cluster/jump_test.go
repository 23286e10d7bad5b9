package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// jump kills the gateway, restores its archive into an empty database, and starts a gateway on that at the same address.
func (c *cluster) jump(g gateway) (*cluster, gateway) {
	c.t.Helper()
	g.Kill()
	restored := c.onEmptyDatabase()
	restored.runRestore()
	return restored, restored.start("--listen=" + g.Addr())
}

func TestClientsThatStayConnectedGoOnAcrossAJump(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	for _, topic := range []string{"orders", "idle"} {
		g.connect().createTopic(topic, 1)
	}
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	send := func(producer *kgo.Client, value string) error {
		return producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte(value)}).FirstErr()
	}
	idempotent, transactional := g.newFranz(), g.newFranz(kgo.TransactionalID("billing"))
	transact := func(value string) {
		must(t, transactional.BeginTransaction())
		must(t, send(transactional, value))
		must(t, transactional.EndTransaction(ctx, kgo.TryCommit))
	}
	consumers := map[string]*kgo.Client{}
	for group, opts := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		consumers[group] = g.newFranz(append(opts, kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders", "idle"), kgo.DisableAutoCommit(),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.HeartbeatInterval(heartbeatInterval), kgo.WithContext(t.Context()))...)
	}
	// readUntil returns what a consumer reads from now on, up to the given value.
	readUntil := func(group, last string) (values []string, records []*kgo.Record) {
		for !slices.Contains(values, last) {
			must(t, ctx.Err())
			for _, r := range consumers[group].PollFetches(ctx).Records() {
				values, records = append(values, string(r.Value)), append(records, r)
			}
		}
		return values, records
	}

	must(t, send(idempotent, "archived"))
	transact("committed")
	for group, consumer := range consumers {
		readUntil(group, "committed")
		must(t, consumer.CommitUncommittedOffsets(ctx))
	}
	c.stopArchiving()
	transact("end unknown")
	must(t, send(idempotent, "salvaged"))
	for group := range consumers {
		readUntil(group, "salvaged")
	}
	must(t, transactional.BeginTransaction())
	must(t, send(transactional, "first half"))
	_, g = c.jump(g)

	if err := transactional.EndTransaction(ctx, kgo.TryCommit); err == nil {
		t.Fatal("a transaction was committed without its records")
	}
	must(t, transactional.EndTransaction(ctx, kgo.TryAbort))
	transact("again")
	must(t, send(idempotent, "new"))
	values, _ := g.committedAt("orders", "new")
	want(t, "the records", values, []string{"archived", "committed", "salvaged", "again", "new"})
	g.shell().wantOutput("", "consume", "idle")

	for group, consumer := range consumers {
		values, records := readUntil(group, "new")
		want(t, "the last records of "+group, values[len(values)-3:], []string{"salvaged", "again", "new"})
		want(t, "the lag of "+group, decoded[shownLag](g.shell(), "groups", "lag", group).Lag < 10, true)
		eventually(t, "a commit of "+group, func() bool { return consumer.CommitRecords(ctx, records...) == nil })
		series := fmt.Sprintf(`silt_group_lag{group=%q,topic="orders"} 0`, group)
		eventually(t, series, func() bool { return g.hasSeries(series) })
	}
}

func TestGapSurvivesMergesKeyCompactionAndRetention(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	admin := g.connect()
	p, idle := admin.createTopic("prices", 1), admin.createTopic("idle", 1)
	price := func(key, value string) *kgo.Record { return &kgo.Record{Key: []byte(key), Value: []byte(value)} }
	g.store("prices", price("tea", "1"), price("rice", "2"))
	g.store("idle", price("salt", "3"))
	c.stopArchiving()
	g.store("prices", price("milk", "4"))
	c, g = c.jump(g)
	g.store("prices", price("tea", "5"))
	g.store("prices", price("oats", "6"))

	admin, db := g.connect(), c.connectPostgres()
	wantPrices := func(values string, offsets ...int64) {
		t.Helper()
		_, got := g.committedAt("prices", "6")
		want(t, "the offsets", got, offsets)
		g.shell().wantOutput(values, "consume", "prices")
		g.shell().wantOutput("3\n", "consume", "idle")
		newest, err := kadm.NewClient(g.newFranz()).ListMaxTimestampOffsets(t.Context(), "idle")
		must(t, err)
		want(t, "the idle partition's newest record", newest["idle"][0].Offset, 0)
		_, page := g.get("/topics/idle")
		wantText(t, page, "salt")
		wantText(t, c.operate(0, "check", "--deep"), "No damage found.")
	}
	wantPrices("1\n2\n4\n5\n6\n", 0, 1, restoreGap+2, restoreGap+3, restoreGap+4)

	admin.configureTopic("prices", "min.cleanable.dirty.ratio", "0")
	admin.configureTopic("prices", "cleanup.policy", "compact")
	c.startCompactor()
	eventually(t, "merges and a pass over the keys", func() bool {
		return holds(t, db, "SELECT EXISTS (SELECT FROM cleanings WHERE clean_to > $1) AND (SELECT bool_and(tier > 0) FROM slices)", restoreGap+3)
	})
	wantPrices("2\n4\n5\n6\n", 1, restoreGap+2, restoreGap+3, restoreGap+4)

	admin.configureTopic("prices", "cleanup.policy", "delete")
	for _, expiring := range []partition{p, idle} {
		admin.configureTopic(expiring.topic, "retention.ms", "1")
		eventually(t, "the end of "+expiring.topic, func() bool { return int(admin.listOffset(expiring, -2).Offset) == admin.head(expiring) })
	}
}

func TestSpoolThatReturnsAfterARestoreLosesNothing(t *testing.T) {
	q := newQuorum(t)
	writer, l := q.leaveOnlyInASpool()
	c := q.onEmptyDatabase()
	c.operate(0, "restore")

	// While the records cannot be committed, the spool keeps them. The keeper makes a pass every second.
	db := c.connectPostgres()
	_, err := db.Exec(t.Context(), "ALTER TABLE salvaged_chunks ADD CONSTRAINT refuse CHECK (false) NOT VALID")
	must(t, err)
	returned := holder{c.start("--spool", writer.dir), writer.dir}
	throughout(5*time.Second, func() { want(t, "copies with the last record", len(returned.copiesWith(l.values[2])), 1) })
	_, err = db.Exec(t.Context(), "ALTER TABLE salvaged_chunks DROP CONSTRAINT refuse")
	must(t, err)

	eventually(t, "an empty spool", func() bool { return len(returned.copiesWith(l.values[2])) == 0 })
	returned.lose()
	again := q.onEmptyDatabase()
	again.operate(0, "restore")
	values, _ := again.start().committedAt("orders", l.values[2])
	want(t, "the records", values, l.values)
}
