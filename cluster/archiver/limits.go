package archiver

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/archive"
)

const defaultInterval = 2 * time.Second

// limits are an Archiver's times and sizes. The comments give the times for the default interval.
type limits struct {
	interval time.Duration // From one round to the next, unless a change is urgent.
	poll     time.Duration // How often the lease and urgent changes are looked for: 250 ms.

	// Increments are written at most at this rate, 0.55 a second, and parts of a checkpoint that is not urgent every 20 seconds.
	// Together that is 0.6 PUTs a second. The rate is a little above one for each interval, so that a spent burst comes back.
	incrementRate  rate.Limit
	incrementBurst int
	partPause      time.Duration

	// patience is how long the holder of the lease may fail before it lets another process try: 10 seconds.
	patience time.Duration
	// trust is how long an archiver relies on knowing the newest increment, without listing the archive: 30 seconds. Obsolete objects
	// are deleted only after that time, so that a key that is free within it has never been taken.
	trust time.Duration

	// When more has changed than an increment may hold, the changes are given up for a checkpoint.
	backlog        int64
	incrementBytes int
	// A backlog above this is also given up if Postgres fails twice in a row to read it, as when that takes too long.
	largeBacklog int64

	partBytes     int
	checkpointDue func(archive.Backlog) bool
}

func limitsFor(interval time.Duration) limits {
	return limits{
		interval: interval, poll: interval / 8,
		incrementRate: 1.1 * rate.Every(interval), incrementBurst: 4, partPause: 10 * interval,
		patience: 5 * interval, trust: 15 * interval,
		backlog: 1_000_000, incrementBytes: 64 << 20, largeBacklog: 50_000,
		partBytes: archive.PartBytes, checkpointDue: archive.Backlog.CheckpointDue,
	}
}
