// Package records finds a topic's records for the console: it pages through partitions, searches them and follows them.
// It keeps nothing between pages, so any gateway can continue what another began.
package records

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

// All reading is done in rounds, each of which is one fetch. These limits are shared by every page, follower and download of a
// gateway, so that its processors, its cache and its connections to Postgres are left for its Kafka clients.
const (
	maxRounds      = 2
	roundBytes     = 8 << 20 // What one round fetches.
	bytesPerSecond = 64 << 20
	burstBytes     = batch.MaxExpandedBytes
	// roundCost is what a round counts as besides its bytes. It bounds the rate of queries.
	roundCost = 128 << 10
)

// A Partition is one of a topic's partitions, with a log that Postgres has confirmed. Nothing beyond that log's head is read.
type Partition struct {
	ledger.Partition
	Index int
	Log   ledger.Log
}

// A Browser reads records within the limits above.
type Browser struct {
	source source
	rounds *semaphore.Weighted
	pace   *rate.Limiter
	// unpacking is held while a batch is read. So a Browser keeps one processor busy at most, and has only one of the
	// decompression workspaces that producers need.
	unpacking sync.Mutex
}

// NewBrowser returns a Browser that reads as a Kafka client's fetches do.
func NewBrowser(r *reader.Reader, index *journal.Index) *Browser { return newBrowser(stored{r, index}) }

func newBrowser(s source) *Browser {
	return &Browser{source: s, rounds: semaphore.NewWeighted(maxRounds), pace: rate.NewLimiter(bytesPerSecond, burstBytes)}
}

// inTurn runs one round when the limits allow it. The next round waits for the bytes that this one says it has read.
func (b *Browser) inTurn(ctx context.Context, round func() (bytes int64, _ error)) error {
	if err := b.rounds.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.rounds.Release(1)
	if err := b.pace.WaitN(ctx, roundCost); err != nil {
		return err
	}
	bytes, err := round()
	b.pace.ReserveN(time.Now(), int(min(bytes, burstBytes)))
	return err
}

// A Label says where a record is, and what has become of it.
type Label struct {
	Partition int
	Offset    ledger.Offset
	Fate      string // "commit" or "abort" for a marker, "open" or "aborted" for a record of such a transaction, or else empty.
	Marker    bool
}

// Committed reports whether a read_committed consumer gets the record.
func (l Label) Committed() bool { return l.Fate == "" }

// A Raw is a whole record. Its bytes are valid only until the function that was given it returns, and that function must not block.
type Raw struct {
	Label
	batch.Contents
}

// commitKey is the key of a marker that commits: a version and a type.
const commitKey = "\x00\x00\x00\x01"

// unpack visits a batch's records, and returns about how many bytes they have when they are decompressed.
func (b *Browser) unpack(p placed, visit func(Raw)) (bytes int64, _ error) {
	b.unpacking.Lock()
	defer b.unpacking.Unlock()
	err := p.Stamped().EachContents(func(c batch.Contents) {
		label := Label{Partition: p.partition, Offset: p.Base + ledger.Offset(c.OffsetDelta), Fate: p.fate, Marker: p.Control()}
		if label.Marker {
			label.Fate = "abort"
			if string(c.Key) == commitKey {
				label.Fate = "commit"
			}
		}
		bytes += sizeOf(c)
		visit(Raw{label, c})
	})
	return max(bytes, int64(len(p.Batch))), err
}

// sizeOf is about the size of a record in an uncompressed batch.
func sizeOf(c batch.Contents) int64 {
	const recordFraming, headerFraming = 7, 2
	size := recordFraming + len(c.Key) + len(c.Value)
	for key, value := range c.Headers {
		size += headerFraming + len(key) + len(value)
	}
	return int64(size)
}
