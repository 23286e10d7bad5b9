package deadletter

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/journal"
)

func TestLettersThatTheirTopicsCodecEnlargesAreWrittenSinglyAndWhole(t *testing.T) {
	const size = 200_000
	noise, source := rand.NewChaCha8([32]byte{}), originals{records: map[ledger.Offset]kmsg.Record{}, through: 2}
	for offset := range source.through {
		value := make([]byte, size)
		_, _ = noise.Read(value)
		source.records[offset] = kmsg.Record{Value: value}
	}
	l := Letters{Source: &journal.Topic{}, Copy: true, Runs: []sharestate.Run{{Range: sharestate.Range{To: 2}}}}
	plain, _, err := l.fit(source, batch.Rules{MaxBytes: maxBytes, MaxDecompressedBytes: math.MaxInt32})
	if err != nil || plain.Count() != 2 {
		t.Fatal("the letters do not share a batch:", err)
	}
	b, offsets, err := l.fit(source, batch.Rules{MaxBytes: len(plain), MaxDecompressedBytes: math.MaxInt32, Recompress: true, Codec: batch.LZ4})
	if err != nil || len(offsets) != 1 || len(b) < size {
		t.Fatalf("got %d bytes for %v, and %v", len(b), offsets, err)
	}
}

func TestAMirroredTopicTakesNoLettersUntilItIsPromoted(t *testing.T) {
	for state, takes := range map[journal.MirrorState]bool{
		journal.Following: false, journal.Stopped: false, journal.Promoting: false, journal.Promoted: true,
	} {
		topic := &journal.Topic{Mirror: journal.Mirror{State: state}}
		topic.Settings.TakesDeadLetters = true
		if err := checkDestination("dlq.jobs", topic); (err == nil) != takes {
			t.Errorf("a topic that is %s: %v", state, err)
		}
	}
}
