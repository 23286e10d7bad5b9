package topicconfig

import (
	"slices"

	"github.com/silt/silt/internal/configdef"
)

// Settings are the configs that the write path obeys.
type Settings struct {
	MaxMessageBytes      int // Of a batch, compressed.
	MaxDecompressedBytes int // Of one record in a compressed batch.

	Compacted     bool
	OnlyCompacted bool // Its records are not deleted by age or on request.
	LogAppendTime bool

	TimestampBeforeMaxMs, TimestampAfterMaxMs int64
}

// Settings parses the values each time, so keep the result with the topic.
func (o Overrides) Settings() Settings {
	policy := configdef.SplitList(schema.Value(o, cleanupPolicy))
	return Settings{
		MaxMessageBytes:      int(schema.Number(o, maxMessageBytes)),
		MaxDecompressedBytes: int(schema.Number(o, maxDecompressedBytes)),
		Compacted:            slices.Contains(policy, compact),
		OnlyCompacted:        slices.Equal(policy, []string{compact}),
		LogAppendTime:        schema.Value(o, timestampType) == logAppendTime,
		TimestampBeforeMaxMs: schema.Number(o, timestampBeforeMaxMs),
		TimestampAfterMaxMs:  schema.Number(o, timestampAfterMaxMs),
	}
}
