package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/show"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
)

// TablesCommand is silt tables.
type TablesCommand struct {
	cli.PostgresFlag
	Bucket string `placeholder:"URL" help:"The cluster's bucket. Only drop needs it."`

	List listTablesCommand `cmd:"" default:"withargs" help:"List the tables, with their rows and lag."`
	Drop dropTableCommand  `cmd:"" help:"Delete a table and all its files. Its topic is not changed."`
}

// Validate checks that drop has a bucket. It hides the embedded PostgresFlag's Validate, so it calls that too.
func (c *TablesCommand) Validate(parsed *kong.Context) error {
	if command := parsed.Selected(); command != nil && command.Name == "drop" && strings.TrimSpace(c.Bucket) == "" {
		return errors.New("drop needs --bucket, to delete the table's files")
	}
	return c.PostgresFlag.Validate()
}

type listTablesCommand struct{ cli.JSONFlag }

type listedTable struct {
	Table       string         `json:"table"`
	Topic       string         `json:"topic"`
	Mode        string         `json:"mode"`
	State       catalog.State  `json:"state"`
	HasWriter   bool           `json:"has_writer"`
	Rows        int64          `json:"rows"`
	Lag         *ledger.Offset `json:"lag"` // Nil once the topic is deleted.
	Undecodable int64          `json:"undecodable"`
	Expired     int64          `json:"expired"`
	Committed   time.Time      `json:"committed,omitzero"`
	Metadata    string         `json:"metadata_location"`
	Problem     string         `json:"problem,omitempty"`
}

func (c *listTablesCommand) Run(ctx context.Context, parent *TablesCommand) error {
	store, err := metadata.OpenForOperator(ctx, parent.Database())
	if err != nil {
		return err
	}
	defer store.Close()
	tables, err := store.Catalog.All(ctx)
	if err != nil {
		return fmt.Errorf("list the tables: %w", err)
	}
	logs, err := store.Catalog.Logs(ctx, tables)
	if err != nil {
		return fmt.Errorf("read the tables' topics: %w", err)
	}
	var list []listedTable
	text := show.NewTable("TABLE", "TOPIC", "MODE", "STATE", "ROWS", "LAG", "UNDECODABLE", "EXPIRED", "PROBLEM")
	for _, t := range tables {
		l := listedTable{
			Table: t.Name, Topic: t.Topic, Mode: string(t.Mode), State: t.State, HasWriter: t.Attended, Rows: t.Rows,
			Undecodable: t.Undecodable, Expired: t.Expired, Committed: t.CommittedAt.UTC(), Metadata: t.Location,
		}
		lag := "-"
		if partitions, live := logs[t.TopicID]; live {
			l.Lag = new(t.Lag(partitions))
			lag = fmt.Sprint(*l.Lag)
		}
		if t.State == catalog.On {
			l.Problem = t.Problem
		}
		if t.State == catalog.On && !t.Attended {
			l.Problem = cmp.Or(l.Problem, "no silt-tables is writing it")
		}
		list = append(list, l)
		text.Row(l.Table, l.Topic, l.Mode, string(l.State), l.Rows, lag, l.Undecodable, l.Expired, cmp.Or(l.Problem, "-"))
	}
	return cli.PrintList(c.JSONFlag, list, text, "There is no table. silt-tables makes one for each topic whose iceberg.mode is raw or schema.")
}
