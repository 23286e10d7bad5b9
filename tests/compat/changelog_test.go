//go:build compat

package compat

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/silt/silt/internal/testkit/kafkatest"
)

func TestKafkaStreamsRestoresItsStoreExactlyFromACompactedChangelog(t *testing.T) {
	c := newCluster(t)
	p := newPipeline(c, c.wordCount(kafkatest.Current), c.startAll(2))
	// The input repeats after 21 records, so a round adds to every count.
	round := func() {
		for p.feed(); p.fed%21 != 0; {
			p.feed()
		}
		p.drain()
	}
	changelog := func() (records, markers int) {
		for partition := range int32(pipelinePartitions) {
			for _, r := range c.storedRecords(p.gateways[0], "wordcount-counts-changelog", partition) {
				if r.isMarker {
					markers++
				} else {
					records++
				}
			}
		}
		return records, markers
	}

	const rounds = 5
	first := p.startInstance("first instance")
	for range rounds {
		round()
	}
	p.awaitOpenTransactions(1)
	first.Kill()
	written, markersWritten := changelog()
	if written < rounds*len(p.want) {
		t.Fatalf("the changelog has only %d records for %d counts", written, len(p.want))
	}

	c.startCompactor()
	c.eventually("the last transaction to time out", func() bool {
		open, err := kadm.NewClient(p.writer).ListTransactions(c.ctx, nil, []string{"Ongoing"})
		must(t, err)
		return len(open) == 0
	})
	c.eventually("one record for each count, and most markers gone", func() bool {
		records, markers := changelog()
		if records < len(p.want) {
			t.Fatalf("the changelog has only %d records left for %d counts", records, len(p.want))
		}
		return records == len(p.want) && markers <= markersWritten/2
	})
	t.Logf("the changelog went from %d records to %d", written, len(p.want))

	second := p.startInstance("second instance")
	round()
	_ = second.Stop(waitTimeout) // A JVM exits 143 on SIGTERM.
	p.count(p.reader.toEnd())
	wantSame(t, p.got.String(), p.want.String())
}
