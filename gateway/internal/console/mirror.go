package console

import (
	"context"
	"time"

	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/mirrors"
)

// A mirrorRow is a topic that a mirror has made. Its durations are negative if they are not known.
type mirrorRow struct {
	Name, Reason  string
	Course        mirrors.Course
	Partitions    int
	Lag, Skipped  int64
	LagKnown      bool
	Age, TimeLeft time.Duration
}

func newMirrorRow(t mirrors.TopicStatus) mirrorRow {
	row := mirrorRow{
		Name: t.Name, Reason: t.Mirror.Reason, Course: t.Course(), Partitions: len(t.Partitions), Skipped: t.Skipped(),
		LagKnown: t.LagKnown(), Age: -1, TimeLeft: -1,
	}
	if row.LagKnown {
		row.Lag = t.Lag()
	}
	if age, known := t.Age(); known {
		row.Age = age
	}
	if row.Course == mirrors.CatchingUp {
		row.TimeLeft, _ = t.TimeLeft()
	}
	return row
}

// Tone is the class that colours the course.
func (m mirrorRow) Tone() string {
	return map[mirrors.Course]string{
		mirrors.CaughtUp: "good", mirrors.CatchingUp: "out", mirrors.Waiting: "in", mirrors.Behind: "bad", mirrors.Course(journal.Stopped): "bad",
	}[m.Course]
}

type mirrorPage struct {
	Table                                 table[mirrorRow]
	Mirrors, CaughtUp, Mirrored, Promoted int
	Lag                                   int64
}

var mirrorColumns = []column[mirrorRow]{
	textColumn("Topic", func(m mirrorRow) string { return m.Name }),
	textColumn("State", func(m mirrorRow) string { return string(m.Course) }),
	numberColumn("Partitions", func(m mirrorRow) int { return m.Partitions }),
	numberColumn("Lag", func(m mirrorRow) int64 { return m.Lag }),
	numberColumn("Age", func(m mirrorRow) time.Duration { return m.Age }),
	numberColumn("Time left", func(m mirrorRow) time.Duration { return m.TimeLeft }),
	numberColumn("Skipped", func(m mirrorRow) int64 { return m.Skipped }),
}

func (c *console) mirror(ctx context.Context, r request) (page, error) {
	topics, err := c.Store.Mirrors.Status(ctx)
	if err != nil {
		return page{}, err
	}
	var body mirrorPage
	rows := make([]mirrorRow, len(topics))
	for i, t := range topics {
		rows[i] = newMirrorRow(t)
		body.Lag += rows[i].Lag
		if rows[i].Course == mirrors.CaughtUp {
			body.CaughtUp++
		}
		if t.Mirrored() {
			body.Mirrored++
		} else {
			body.Promoted++
		}
	}
	body.Table = newTable(r, listing{noun: "topics", order: "topic"}, rows, mirrorColumns...)
	body.Mirrors, err = c.Store.Mirrors.Live(ctx)
	return page{template: "mirror", Title: "Mirror", Refresh: true, Body: body}, err
}

// mirrorOf returns nil unless the topic is mirrored, and not yet promoted.
func (c *console) mirrorOf(ctx context.Context, topic *journal.Topic) (*mirrorRow, error) {
	if !topic.Mirrored() {
		return nil, nil
	}
	status, err := c.Store.Mirrors.StatusOf(ctx, topic)
	if err != nil {
		return nil, err
	}
	return new(newMirrorRow(status[0])), nil
}
