package operator

import (
	"time"

	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/internal/archive"
)

// checkResult is what silt check --json prints.
type checkResult struct {
	Finished bool     `json:"finished"`
	Deep     bool     `json:"deep"`
	Findings int64    `json:"findings"`
	Damage   []string `json:"damage"` // The findings that are named, which may be fewer.

	Partitions int64 `json:"partitions"`
	Slices     int64 `json:"slices"`
	Bytes      int64 `json:"bytes"`
	Segments   int64 `json:"segments"`
	Overtaken  int64 `json:"overtaken"`

	Spooled   tally `json:"spooled"`
	Abandoned tally `json:"abandoned"`
	Dead      tally `json:"dead"`
	Orphans   tally `json:"orphans"`
	Foreign   tally `json:"foreign"`

	Archive *checkedArchive `json:"archive"`
}

type tally struct {
	Count int64    `json:"count"`
	Bytes int64    `json:"bytes"`
	First []string `json:"first"`
}

type checkedArchive struct {
	Increment   int64     `json:"increment"`
	Time        time.Time `json:"time,omitzero"`
	Checkpoints int       `json:"checkpoints"`
	Bytes       int64     `json:"bytes"`
}

func newTally(t audit.Tally) tally { return tally{t.Count, t.Bytes, append([]string{}, t.First...)} }

// fill copies the figures from a report.
func (c *checkResult) fill(r audit.Report) {
	c.Findings, c.Partitions, c.Slices, c.Bytes, c.Segments, c.Overtaken = r.Findings, r.Partitions, r.Slices, r.Bytes, r.Segments, r.Overtaken
	c.Spooled, c.Abandoned = newTally(r.Spooled), newTally(r.Abandoned)
	c.Dead, c.Orphans, c.Foreign = newTally(r.Dead), newTally(r.Orphans), newTally(r.Foreign)
	if a := r.Archive; a.Newest() != 0 {
		c.Archive = &checkedArchive{int64(a.Last.Number), a.Last.Time, a.Checkpoints, archive.Bytes(a.Increments) + archive.Bytes(a.Parts)}
	}
}
