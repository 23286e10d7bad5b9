package topicconfig

import (
	"slices"
	"strconv"
	"time"

	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/configdef"
)

// A TableMode says whether a topic is also an Iceberg table, and what that table's columns are.
type TableMode string

// The values of iceberg.mode.
const (
	NoTable     TableMode = "off"
	RawTable    TableMode = "raw"    // The value is one column of bytes.
	SchemaTable TableMode = "schema" // The value's fields are the columns.
)

// Settings are the configs that Silt obeys.
type Settings struct {
	MaxMessageBytes      int // The limit on a batch, compressed.
	MaxDecompressedBytes int // The limit on one record in a compressed batch.

	Copies int // How many spools must have a write that is answered before the bucket has it. 0 means that writes wait for the bucket.

	Recompress bool // Batches are stored in Codec, whichever codec their producer used.
	Codec      batch.Codec

	Compacted     bool
	OnlyCompacted bool // The topic's records are not deleted by age or on request.
	LogAppendTime bool

	TakesDeadLetters bool // Share groups may write their dead letters to the topic.

	TimestampBeforeMaxMs, TimestampAfterMaxMs int64

	// A negative value means no limit. Both are negative unless cleanup.policy includes "delete".
	RetentionMs, RetentionBytes int64
	// A record is not removed for its age until SegmentMs has passed since its commit, or RetentionMs if that is less.
	SegmentMs int64

	DeleteRetentionMs                      int64
	MinCompactionLagMs, MaxCompactionLagMs int64
	MinDirtyRatio                          float64

	TableMode           TableMode
	TableCommitInterval time.Duration
}

// BatchRules returns what the topic demands of a batch that arrives now. It leaves out the rules that depend on the request.
func (s Settings) BatchRules(now time.Time) batch.Rules {
	return batch.Rules{
		MaxBytes: s.MaxMessageBytes, MaxDecompressedBytes: s.MaxDecompressedBytes, Recompress: s.Recompress, Codec: s.Codec,
		RequireKeys: s.Compacted, LogAppendTime: s.LogAppendTime,
		Now: now.UnixMilli(), BeforeMaxMs: s.TimestampBeforeMaxMs, AfterMaxMs: s.TimestampAfterMaxMs,
	}
}

// Settings parses the overrides on every call, so callers should keep the result with the topic.
func (o Overrides) Settings() Settings {
	policy := configdef.SplitList(schema.Value(o, cleanupPolicy))
	s := Settings{
		MaxMessageBytes:      int(schema.Number(o, maxMessageBytes)),
		MaxDecompressedBytes: int(schema.Number(o, maxDecompressedBytes)),
		Compacted:            slices.Contains(policy, compact),
		OnlyCompacted:        slices.Equal(policy, []string{compact}),
		LogAppendTime:        schema.Value(o, timestampType) == logAppendTime,
		TakesDeadLetters:     schema.Value(o, takesDeadLetters) == "true",
		TimestampBeforeMaxMs: schema.Number(o, timestampBeforeMaxMs),
		TimestampAfterMaxMs:  schema.Number(o, timestampAfterMaxMs),
		RetentionMs:          -1,
		RetentionBytes:       -1,
		SegmentMs:            schema.Number(o, segmentMs),
		DeleteRetentionMs:    schema.Number(o, deleteRetentionMs),
		MinCompactionLagMs:   schema.Number(o, minCompactionLagMs),
		MaxCompactionLagMs:   schema.Number(o, maxCompactionLagMs),
		TableMode:            TableMode(schema.Value(o, icebergMode)),
		TableCommitInterval:  time.Duration(schema.Number(o, icebergCommitMs)) * time.Millisecond,
	}
	if slices.Contains(policy, "delete") {
		s.RetentionMs, s.RetentionBytes = schema.Number(o, retentionMs), schema.Number(o, retentionBytes)
	}
	if schema.Value(o, durability) == quorum {
		s.Copies = max(2, int(schema.Number(o, minInsyncReplicas)))
	}
	s.Codec, s.Recompress = batch.CodecNamed(schema.Value(o, compressionType))
	s.MinDirtyRatio, _ = strconv.ParseFloat(schema.Value(o, minDirtyRatio), 64) // A value in normal form always parses.
	return s
}
