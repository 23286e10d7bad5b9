package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/silt/silt/cluster/audit"
	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
)

// dropWait is how long a drop waits for the archive, and for the table's writer to let go.
const dropWait = 30 * time.Second

type dropTableCommand struct {
	Table string `arg:"" help:"The table's name, as silt tables lists it."`
	cli.ConsentFlag
}

func (c *dropTableCommand) Run(ctx context.Context, parent *TablesCommand) error {
	cl, err := audit.Open(ctx, parent.Database(), parent.Bucket)
	if err != nil {
		return err
	}
	defer cl.Store.Close()
	t, err := c.find(ctx, cl.Store)
	if err != nil {
		return err
	}
	keys, bytes, err := filesOf(ctx, cl.Bucket, t)
	if err != nil {
		return err
	}
	fmt.Printf("Table %s has %s, and %s (%s). Dropping it cannot be undone.\n",
		t.Name, cli.Count(t.Rows, "row"), cli.Count(int64(len(keys)), "file"), humanize.IBytes(uint64(bytes)))
	switch t.State {
	case catalog.On:
		fmt.Printf("Topic %s still has iceberg.mode=%s, so a new table will start from the oldest record that it has kept.\n", t.Topic, t.Mode)
	case catalog.Dropped:
		fmt.Println("An earlier drop took it from its readers, and did not finish deleting the files.")
	}
	if err := c.Confirm(ctx, "drop it"); err != nil {
		return fmt.Errorf("nothing was deleted: %w", err)
	}
	if err := cl.Store.Catalog.Drop(ctx, t.ID); err != nil {
		return fmt.Errorf("drop table %s: %w", t.Name, err)
	}
	if err := deleteDropped(ctx, cl.Store, parent.Bucket, t); err != nil {
		return fmt.Errorf("table %s is dropped, but not all its files are deleted; run this again while a gateway or a compactor runs: %w", t.Name, err)
	}
	fmt.Printf("Dropped table %s.\n", t.Name)
	return nil
}

// find prefers a table whose drop did not finish. So to run the command again does not drop the new table that has taken its name.
func (c *dropTableCommand) find(ctx context.Context, store *metadata.Store) (catalog.Table, error) {
	tables, err := store.Catalog.All(ctx)
	if err != nil {
		return catalog.Table{}, fmt.Errorf("list the tables: %w", err)
	}
	name := topicconfig.NameKey(show.Trim(c.Table))
	tables = slices.DeleteFunc(tables, func(t catalog.Table) bool { return t.Name != name })
	if len(tables) == 0 {
		return catalog.Table{}, fmt.Errorf("there is no table %q; silt tables lists them", c.Table)
	}
	return tables[max(0, slices.IndexFunc(tables, func(t catalog.Table) bool { return t.State == catalog.Dropped }))], nil
}

func filesOf(ctx context.Context, b bucket.Bucket, t catalog.Table) (keys []string, bytes int64, _ error) {
	for object, err := range b.List(ctx, t.Folder) {
		if err != nil {
			return nil, 0, fmt.Errorf("list the files of table %s: %w", t.Name, err)
		}
		keys, bytes = append(keys, object.Key), bytes+object.Size
	}
	return keys, bytes, nil
}

func deleteDropped(ctx context.Context, store *metadata.Store, bucketURL string, t catalog.Table) error {
	if err := awaitDropped(ctx, store, t); err != nil {
		return err
	}
	location, err := bucket.Parse(bucketURL)
	if err != nil {
		return err
	}
	b, err := bucket.Open(ctx, location, bucket.Options{})
	if err != nil {
		return err
	}
	keys, _, err := filesOf(ctx, b, t)
	if err != nil {
		return err
	}
	if _, err := b.Delete(ctx, keys); err != nil {
		return err
	}
	return store.Catalog.Forget(ctx, t.ID)
}

// awaitDropped returns once no restore can bring a dropped table back, and its writer has stopped adding files.
func awaitDropped(ctx context.Context, store *metadata.Store, t catalog.Table) error {
	ctx, cancel := context.WithTimeout(ctx, dropWait)
	defer cancel()
	if err := store.Snapshots.AwaitToDelete(ctx); err != nil {
		return fmt.Errorf("wait for the archive: %w", err)
	}
	for {
		switch now, err := store.Catalog.ByID(ctx, t.ID); {
		case errors.Is(err, metadata.ErrNotFound):
			return nil // A silt-tables has finished the drop.
		case err != nil:
			return err
		case now.State != catalog.Dropped:
			return errors.New("postgres has lost the drop in a failover")
		case !now.Leased:
			return nil
		}
		if !pause.For(ctx, 200*time.Millisecond) {
			return fmt.Errorf("wait for the table's writer: %w", ctx.Err())
		}
	}
}
