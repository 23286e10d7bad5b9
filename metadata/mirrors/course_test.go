package mirrors

import (
	"testing"
	"time"

	"github.com/silt/silt/metadata/journal"
)

func TestATopicIsCaughtUpOnlyIfAMirrorHasLatelySeenAllOfItSo(t *testing.T) {
	now := time.Now()
	level := Progress{Head: 5, SourceEnd: 5, SeenAt: now, CaughtUpAt: now}
	for name, c := range map[string]struct {
		state journal.MirrorState
		other Progress
		want  Course
	}{
		"level":                {journal.Following, level, CaughtUp},
		"never seen":           {journal.Following, Progress{}, Waiting},
		"level a while ago":    {journal.Following, Progress{SeenAt: now.Add(-time.Minute), CaughtUpAt: now.Add(-time.Minute)}, Waiting},
		"under steady writes":  {journal.Following, Progress{SourceEnd: 9, SeenAt: now, CaughtUpAt: now.Add(-time.Second)}, CaughtUp},
		"in its first copy":    {journal.Following, Progress{SourceEnd: 9, SeenAt: now, CopyRate: 3, GrowthRate: 1}, CatchingUp},
		"slower than its feed": {journal.Following, Progress{SourceEnd: 9, SeenAt: now, CaughtUpAt: now.Add(-time.Hour), CopyRate: 1, GrowthRate: 3}, Behind},
		"stopped":              {journal.Stopped, level, "stopped"},
	} {
		status := TopicStatus{Topic: &journal.Topic{Mirror: journal.Mirror{State: c.state}}, Progress: []Progress{level, c.other}, Now: now}
		if got := status.Course(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
