//go:build chaos && linux

package chaos

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/segment"
	"github.com/silt/silt/internal/testkit/history"
)

const (
	bulkTopic = "bulk"
	// soakGrowth is how much the last third of a soak may lie above the one before.
	soakGrowth = 1.1
	// What the bucket holds wanders by a third over minutes, so it may grow by more. A single leaked object shows in the oldest's age.
	bucketGrowth = 1.5
	oldestObject = "seconds since the oldest object was written"
)

// TestSoak has no faults, since a restart would hide a leak, and checks no history, since retention takes it.
func TestSoak(t *testing.T) {
	seed := cmp.Or(*seedFlag, 1)
	c := startCluster(t, build(t), startReplicated(t), seed)
	w := startWorkload(c, seed)
	w.hire(&w.writers, "topics", 1, (*worker).churnTopics)
	_, err := w.admin.CreateTopic(t.Context(), 64, -1, nil, bulkTopic)
	must(t, err)
	minute := []kadm.AlterConfig{{Name: "retention.ms", Value: new(fmt.Sprint(time.Minute.Milliseconds()))}}
	altered, err := w.admin.AlterTopicConfigs(t.Context(), minute, quorumTopic, objectTopic, copyTopic, bulkTopic)
	must(t, err)
	for _, topic := range altered {
		must(t, topic.Err)
	}
	w.hire(&w.writers, bulkTopic, 1, (*worker).produceBulk)

	series, store := map[string][]float64{}, c.openBucket()
	for began := time.Now(); time.Since(began) < *lengthFlag && c.sound(); time.Sleep(*lengthFlag / 180) {
		w.awaitProgress(time.Now().Add(setupTimeout))
		for name, value := range c.measure(store) {
			series[name] = append(series[name], value)
		}
	}
	if !c.sound() {
		t.Fatal("a client was stuck or refused")
	}
	for _, name := range slices.Sorted(maps.Keys(series)) {
		thirds, growth := means(series[name], 3), soakGrowth
		if strings.HasSuffix(name, "in the bucket") {
			growth = bucketGrowth
		}
		t.Logf("%s, the mean of each third: %.1f, and tenth: %.0f", name, thirds, means(series[name], 10))
		if thirds[2] > thirds[1]*growth {
			t.Errorf("%s: it has not levelled off", name)
		}
	}
	c.note("done by each workload: %v", w.progress())
}

func means(series []float64, parts int) []float64 {
	each, n := make([]float64, parts), len(series)/parts
	for i, value := range series[:parts*n] {
		each[i/n] += value / float64(n)
	}
	return each
}

// produceBulk writes about 1 MiB a second through one client.
func (w *worker) produceBulk() {
	client := w.client(w.name)
	defer client.Close()
	for w.rest(50 * time.Millisecond) {
		records := make([]*kgo.Record, 16)
		for i := range records {
			records[i] = &kgo.Record{Topic: bulkTopic, Partition: w.luck.Int32N(64), Value: make([]byte, 4<<10)}
			rand.Read(records[i].Value)
		}
		if err := client.ProduceSync(w.lasting, records...).FirstErr(); err != nil && w.lasting.Err() == nil {
			w.anomaly(history.ClientError, "%s failed: %v", w.name, err)
		}
		w.done.Add(int64(len(records)))
	}
}

func (c *cluster) openBucket() bucket.Bucket {
	c.store.Setenv(c.t)
	location, err := bucket.Parse(c.store.MinIOURL(c.bucket))
	must(c.t, err)
	store, err := bucket.Open(c.t.Context(), location, bucket.Options{})
	must(c.t, err)
	return store
}

func (c *cluster) measure(store bucket.Bucket) map[string]float64 {
	const mib = 1 << 20
	figures := map[string]float64{}
	for _, m := range c.members() {
		var goroutines, resident float64
		must(c.t, m.Scrape(c.t.Context(), map[string]*float64{"go_goroutines ": &goroutines, "process_resident_memory_bytes ": &resident}))
		role := "gateways"
		if m.spool == "" {
			role = "compactors"
		}
		figures["goroutines of the "+role] += goroutines
		figures["MiB of memory of the "+role] += resident / mib
	}
	var size float64
	must(c.t, c.db.Scan(&size, `SELECT pg_database_size(current_database())::float8`))
	figures["MiB in Postgres"] = size / mib
	for object, err := range store.List(c.t.Context(), segment.Folder) {
		must(c.t, err)
		figures["objects in the bucket"]++
		figures["MiB in the bucket"] += float64(object.Size) / mib
		figures[oldestObject] = max(figures[oldestObject], time.Since(object.Modified).Seconds())
	}
	return figures
}
