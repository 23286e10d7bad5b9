package records

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const (
	newsRecords = 50
	// maxBacklog is how many offsets may wait while a follower gets all the records that it can show. Beyond that it skips them.
	maxBacklog = 1000
)

var newsBudget = budget{time: time.Second, bytes: 32 << 20}

// A Follower reads the records that a topic gets. It lasts for one request, so it can have an offset for every partition.
type Follower struct {
	browser *Browser
	query   Query
	next    []ledger.Offset
	first   int // The partition to begin with, so that each gets its turn.
}

// News is what a Follower found in one look.
type News struct {
	Records []Record      // The oldest is first.
	Skipped ledger.Offset // How many offsets were passed over, because records came faster than they can be shown.
	Behind  ledger.Offset // How many are still to be read.
}

// Follow returns a Follower that begins at the topic's end. It ignores the query's From and Limit.
func (b *Browser) Follow(topic []Partition, q Query) *Follower {
	q.Limit = newsRecords
	f := &Follower{browser: b, query: q}
	for _, p := range topic {
		f.next = append(f.next, p.Log.Head)
	}
	return f
}

// Look reads on, given the topic as it is now. After an error the news is still right, and the next look tries the rest again.
func (f *Follower) Look(ctx context.Context, topic []Partition) (news News, err error) {
	f.next = append(f.next, make([]ledger.Offset, max(len(topic)-len(f.next), 0))...)
	var lanes []*lane
	for n := range topic {
		p := topic[(f.first+n)%len(topic)]
		at := max(f.next[p.Index], p.Log.Start)
		if at < p.Log.Head && (f.query.Partition == AllPartitions || f.query.Partition == p.Index) {
			lanes = append(lanes, newLane(p, at, p.Log.Head, false))
		}
	}
	w := f.browser.newWalk(f.query, newsBudget)
	for band := range slices.Chunk(lanes, BandWidth) {
		if err != nil || w.full() || w.spent() {
			break
		}
		err, f.first = w.merge(ctx, band), band[len(band)-1].Index+1
	}
	news.Records = w.found
	for _, l := range lanes {
		f.next[l.Index] = l.cut()
		news.Behind += ledger.Distance(l.cut(), l.Log.Head)
	}
	if w.full() && news.Behind > maxBacklog {
		news.Skipped, news.Behind = news.Behind, 0
		for _, l := range lanes {
			f.next[l.Index] = l.Log.Head
		}
	}
	return news, err
}
