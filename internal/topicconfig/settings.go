package topicconfig

import (
	"slices"
	"strconv"
)

// Settings are the configs that the write path obeys.
type Settings struct {
	MaxMessageBytes      int // Of a batch, compressed.
	MaxDecompressedBytes int // Of one record in a compressed batch.

	Compacted     bool
	LogAppendTime bool

	TimestampBeforeMaxMs, TimestampAfterMaxMs int64
}

// Settings parses the values each time, so keep the result with the topic.
func (o Overrides) Settings() Settings {
	return Settings{
		MaxMessageBytes:      int(o.number(maxMessageBytes)),
		MaxDecompressedBytes: int(o.number(maxDecompressedBytes)),
		Compacted:            slices.Contains(splitList(o.value(cleanupPolicy)), compact),
		LogAppendTime:        o.value(timestampType) == logAppendTime,
		TimestampBeforeMaxMs: o.number(timestampBeforeMaxMs),
		TimestampAfterMaxMs:  o.number(timestampAfterMaxMs),
	}
}

func (o Overrides) number(name string) int64 {
	n, _ := strconv.ParseInt(o.value(name), 10, 64) // A value in normal form always parses.
	return n
}
