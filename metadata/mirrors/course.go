package mirrors

import (
	"time"

	"github.com/silt/silt/metadata/journal"
)

const (
	// staleAfter is how old an observation may be before it no longer tells the lag.
	staleAfter = 30 * time.Second
	// closeEnough is how old the copy of a topic that is being written may be, and still count as caught up.
	closeEnough = 10 * time.Second
)

// A Course sums up a topic's state and progress for people. Once a topic no longer follows, it is the text of its [journal.MirrorState].
type Course string

// The courses of a topic that follows its source.
const (
	Waiting    Course = "waiting" // No mirror has seen the source lately, so the lag is not known.
	CaughtUp   Course = "caught up"
	CatchingUp Course = "catching up"
	Behind     Course = "behind" // It has lag, which is not shrinking.
)

// Course says how the topic is doing.
func (t TopicStatus) Course() Course {
	age, ageKnown := t.Age()
	_, gaining := t.TimeLeft()
	switch {
	case t.Mirror.State != journal.Following:
		return Course(t.Mirror.State)
	case !t.LagKnown():
		return Waiting
	case t.Lag() == 0, ageKnown && age <= closeEnough:
		return CaughtUp
	case gaining:
		return CatchingUp
	}
	return Behind
}

// LagKnown reports whether the topic follows its source, and a mirror has lately seen all its partitions there.
func (t TopicStatus) LagKnown() bool {
	return t.Mirror.State == journal.Following && t.Now.Sub(t.SeenAt()) <= staleAfter
}

// Age is how long ago the source last had nothing that Silt lacks now. It reports false until every partition has caught up once.
func (t TopicStatus) Age() (age time.Duration, known bool) {
	for _, p := range t.Progress {
		if p.CaughtUpAt.IsZero() {
			return 0, false
		}
		age = max(age, t.Now.Sub(p.CaughtUpAt))
	}
	return age, len(t.Progress) > 0
}

// Skipped is how many offsets the source has deleted before they could be copied, since copying began.
func (t TopicStatus) Skipped() (skipped int64) {
	for _, p := range t.Progress {
		skipped += p.Skipped
	}
	return skipped
}
