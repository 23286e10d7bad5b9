package mirroring

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/mirrors"
)

type statusCommand struct {
	cli.PostgresFlag
	Promoted bool `env:"-" help:"Also list the topics that have been promoted."`
	cli.JSONFlag
}

// A topicStatus is what is printed of one topic. A figure that is not known is nil.
type topicStatus struct {
	Topic         string         `json:"topic"`
	State         mirrors.Course `json:"state"`
	Partitions    int            `json:"partitions"`
	Lag           *int64         `json:"lag"`
	AgeSeconds    *float64       `json:"age_seconds"`
	SecondsLeft   *float64       `json:"seconds_left"`
	Skipped       int64          `json:"skipped"`
	SourceCluster string         `json:"source_cluster"`
	Reason        string         `json:"reason,omitempty"`
}

func newTopicStatus(t mirrors.TopicStatus) topicStatus {
	s := topicStatus{
		Topic: t.Name, State: t.Course(), Partitions: len(t.Partitions), AgeSeconds: wholeSeconds(t.Age()),
		Skipped: t.Skipped(), SourceCluster: t.Mirror.Cluster, Reason: t.Mirror.Reason,
	}
	if t.LagKnown() {
		s.Lag = new(t.Lag())
	}
	if s.State == mirrors.CatchingUp {
		s.SecondsLeft = wholeSeconds(t.TimeLeft())
	}
	return s
}

func wholeSeconds(d time.Duration, known bool) *float64 {
	if !known {
		return nil
	}
	return new(d.Round(time.Second).Seconds())
}

func secondsCell(seconds *float64) string {
	if seconds == nil {
		return "-"
	}
	return (time.Duration(*seconds) * time.Second).String()
}

// Run lists the mirrored topics. It reads only Postgres, so it also works while no mirror runs.
func (c *statusCommand) Run(ctx context.Context) error {
	store, err := metadata.OpenForOperator(ctx, c.Database())
	if err != nil {
		return err
	}
	defer store.Close()
	topics, err := store.Mirrors.Status(ctx)
	if err != nil {
		return fmt.Errorf("read the mirrored topics: %w", err)
	}
	var list []topicStatus
	table := show.NewTable("TOPIC", "STATE", "PARTITIONS", "LAG", "AGE", "TIME-LEFT")
	for _, t := range topics {
		if c.Promoted || t.Mirror.State != journal.Promoted {
			s := newTopicStatus(t)
			list = append(list, s)
			table.Row(s.Topic, strings.ReplaceAll(string(s.State), " ", "-"), s.Partitions, s.Lag, secondsCell(s.AgeSeconds), secondsCell(s.SecondsLeft))
		}
	}
	if err := cli.PrintList(c.JSONFlag, list, table, "No topic is being mirrored."); err != nil || c.JSON {
		return err
	}
	printRemarks(list)
	return nil
}

// printRemarks says what the table has no room for. It writes to standard error, so that a script reads only the table.
func printRemarks(list []topicStatus) {
	for _, s := range list {
		if s.Reason != "" {
			fmt.Fprintf(os.Stderr, "Topic %s has stopped: %s\n", s.Topic, show.Line(s.Reason))
		}
		if s.Skipped > 0 {
			fmt.Fprintf(os.Stderr, "The source deleted %s of topic %s before they were copied.\n", cli.Count(s.Skipped, "offset"), s.Topic)
		}
	}
	if slices.ContainsFunc(list, func(s topicStatus) bool { return s.State == mirrors.Waiting }) {
		fmt.Fprintln(os.Stderr, "No mirror has lately seen the source of the topics that are waiting. Start silt mirror, or read its log.")
	}
}
