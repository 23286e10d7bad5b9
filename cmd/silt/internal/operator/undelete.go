package operator

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/reports"
)

// ListDeletedTopics is silt topics --deleted.
func ListDeletedTopics(ctx context.Context, database metadata.Config, output cli.JSONFlag) error {
	store, err := metadata.OpenForOperator(ctx, database)
	if err != nil {
		return err
	}
	defer store.Close()
	kept, err := store.Reports.KeptTopics(ctx)
	if err != nil {
		return fmt.Errorf("list the deleted topics: %w", err)
	}
	type listed struct {
		Topic      string    `json:"topic"`
		ID         string    `json:"id"`
		Partitions int       `json:"partitions"`
		Bytes      int64     `json:"bytes"`
		Deleted    time.Time `json:"deleted"`
		KeptUntil  time.Time `json:"kept_until"`
	}
	list, table := []listed{}, show.NewTable("TOPIC", "ID", "PARTITIONS", "SIZE", "DELETED", "KEPT-UNTIL")
	for _, t := range kept {
		l := listed{t.Name, idOf(t), t.Partitions, t.Bytes, time.UnixMilli(t.Since).UTC(), t.Until.UTC().Round(time.Millisecond)}
		list = append(list, l)
		size := strings.ReplaceAll(humanize.IBytes(uint64(l.Bytes)), " ", "") // A cell with a space would be quoted.
		table.Row(l.Topic, l.ID, l.Partitions, size, l.Deleted.Format(time.RFC3339), l.KeptUntil.Format(time.RFC3339))
	}
	return cli.PrintList(output, list, table, "No deleted topic is kept.")
}

// idOf returns a topic's id as Kafka's tools print it.
func idOf(t reports.KeptTopic) string { return base64.RawURLEncoding.EncodeToString(t.ID[:]) }

// deletedTopicFlags name one deleted topic.
type deletedTopicFlags struct {
	Topic string `arg:"" help:"The name that the topic had."`
	ID    string `name:"id" env:"-" placeholder:"ID" help:"Which one, if several deleted topics had that name. silt topics --deleted shows their ids."`
	cli.PostgresFlag
}

// with calls do with the one kept topic that the flags name.
func (f deletedTopicFlags) with(ctx context.Context, do func(*metadata.Store, reports.KeptTopic) error) error {
	store, err := metadata.OpenForOperator(ctx, f.Database())
	if err != nil {
		return err
	}
	defer store.Close()
	kept, err := store.Reports.KeptTopics(ctx)
	if err != nil {
		return fmt.Errorf("list the deleted topics: %w", err)
	}
	kept = slices.DeleteFunc(kept, func(t reports.KeptTopic) bool { return t.Name != f.Topic || f.ID != "" && idOf(t) != f.ID })
	switch {
	case len(kept) == 0 && f.ID != "":
		return fmt.Errorf("no deleted topic %q with the id %q is kept; silt topics --deleted lists those that are", f.Topic, f.ID)
	case len(kept) == 0:
		return fmt.Errorf("no deleted topic %q is kept; silt topics --deleted lists those that are", f.Topic)
	case len(kept) > 1:
		text := fmt.Sprintf("%d deleted topics had the name %q; choose one:", len(kept), f.Topic)
		for _, t := range kept {
			text += fmt.Sprintf("\n  --id=%s  deleted at %s, with %s", idOf(t), time.UnixMilli(t.Since).UTC().Format(time.RFC3339), contents(t))
		}
		return errors.New(text)
	}
	err = do(store, kept[0])
	if errors.Is(err, metadata.ErrNotFound) {
		return fmt.Errorf("deleted topic %q has just been purged or undeleted", f.Topic)
	}
	return err
}

func contents(t reports.KeptTopic) string {
	return fmt.Sprintf("%s in %s", humanize.IBytes(uint64(t.Bytes)), cli.Count(int64(t.Partitions), "partition"))
}

// UndeleteCommand is silt topics undelete.
type UndeleteCommand struct {
	deletedTopicFlags
	As *string `env:"-" placeholder:"NEW" help:"Give it this name, as when its own is taken."`
}

// Run brings a deleted topic back.
func (c *UndeleteCommand) Run(ctx context.Context) error {
	name := *cmp.Or(c.As, &c.Topic)
	if err := topicconfig.CheckName(name); err != nil {
		return err
	}
	if topicconfig.NameKey(name) == topicconfig.OffsetsTopic {
		return fmt.Errorf("the name %s is reserved", name)
	}
	return c.with(ctx, func(store *metadata.Store, t reports.KeptTopic) error {
		err := store.Topics.ChangeOne(ctx, journal.Undeletion(t.ID, name))
		if errors.Is(err, journal.ErrTopicExists) || errors.Is(err, journal.ErrNameCollides) {
			return fmt.Errorf("%w; give the deleted topic another name with --as", err)
		} else if err != nil {
			return fmt.Errorf("undelete topic %q: %w", t.Name, err)
		}
		fmt.Printf("Topic %s is back, with %s.\n", name, contents(t))
		warnUnlessArchived(ctx, store)
		return nil
	})
}

// archiveWait is how long silt topics undelete waits for the archive.
const archiveWait = 10 * time.Second

// warnUnlessArchived waits until the archive has an undeletion. No gateway remembers what this process commits, so until then a
// failover of Postgres could undo it, and the topic would be purged after all.
func warnUnlessArchived(ctx context.Context, store *metadata.Store) {
	ctx, cancel := context.WithTimeout(ctx, archiveWait)
	defer cancel()
	if store.Snapshots.Await(ctx) != nil {
		fmt.Fprintln(os.Stderr, "The archive does not have this change yet, as when no gateway runs or the bucket is down. "+
			"If Postgres fails over or is restored meanwhile, undelete the topic again.")
	}
}

// PurgeCommand is silt topics purge.
type PurgeCommand struct {
	deletedTopicFlags
	cli.ConsentFlag
}

// Run gives up a deleted topic before its window has passed.
func (c *PurgeCommand) Run(ctx context.Context) error {
	return c.with(ctx, func(store *metadata.Store, t reports.KeptTopic) error {
		fmt.Printf("Deleted topic %s has %s. Purging it cannot be undone.\n", t.Name, contents(t))
		if err := c.Confirm(ctx, "purge it"); err != nil {
			return fmt.Errorf("the topic is still kept: %w", err)
		}
		if err := store.Topics.ChangeOne(ctx, journal.Purge(t.ID, t.Since)); err != nil {
			return fmt.Errorf("purge topic %q: %w", t.Name, err)
		}
		fmt.Printf("Purged topic %s. The compactor will delete its bytes.\n", t.Name)
		return nil
	})
}
