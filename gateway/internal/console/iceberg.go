package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/silt/silt/gateway/internal/iceberg"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
	"github.com/silt/silt/metadata/journal"
)

// An icebergRow is a table of the catalog, or one that a topic asks for and no process has made yet.
type icebergRow struct {
	catalog.Table
	Lag ledger.Offset
}

// Status sums up how the table is doing.
func (t *icebergRow) Status() string {
	switch {
	case t.State != catalog.On:
		return string(t.State)
	case t.Problem != "":
		return "failing"
	case !t.Attended:
		return "no writer"
	}
	return "on"
}

// Troubled reports whether the table should be getting its topic's records, and is not.
func (t *icebergRow) Troubled() bool {
	return t.State == catalog.On && (t.Problem != "" || !t.Attended)
}

// HasTopic reports whether the table's topic exists.
func (t *icebergRow) HasTopic() bool { return t.State == catalog.On || t.State == catalog.Off }

func unmadeTable(t *journal.Topic) catalog.Table {
	return catalog.Table{Name: topicconfig.NameKey(t.Name), TopicID: t.ID, Topic: t.Name, Mode: t.Settings.TableMode, State: catalog.On}
}

// icebergRows returns the tables with their lags.
func (c *console) icebergRows(ctx context.Context, r request, tables ...catalog.Table) (rows []*icebergRow, _ error) {
	for _, t := range tables {
		row := &icebergRow{Table: t}
		if topic := c.Store.Topics.ByID(t.TopicID); topic != nil {
			logs, err := c.logs(ctx, r, topic.Partitions)
			if err != nil {
				return nil, err
			}
			row.Lag = t.Lag(logs)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

var icebergColumns = []column[*icebergRow]{
	textColumn("Table", func(t *icebergRow) string { return t.Name }),
	textColumn("Mode", func(t *icebergRow) string { return string(t.Mode) }).searched(nil),
	textColumn("State", (*icebergRow).Status),
	numberColumn("Rows", func(t *icebergRow) int64 { return t.Rows }),
	numberColumn("Lag", func(t *icebergRow) ledger.Offset { return t.Lag }),
	numberColumn("Undecodable", func(t *icebergRow) int64 { return t.Undecodable }),
	numberColumn("Expired", func(t *icebergRow) int64 { return t.Expired }),
	numberColumn("Last commit", func(t *icebergRow) int64 { return t.CommittedAt.UnixMilli() }),
}

func (c *console) icebergTables(ctx context.Context, r request) (page, error) {
	if err := c.Store.Topics.Confirm(ctx, r.arrived); err != nil {
		return page{}, err
	}
	tables, err := c.Store.Catalog.All(ctx)
	if err != nil {
		return page{}, err
	}
	tables = slices.DeleteFunc(tables, func(t catalog.Table) bool { return t.State == catalog.Dropped })
	made := map[[16]byte]bool{}
	for _, t := range tables {
		made[t.TopicID] = made[t.TopicID] || t.State == catalog.On
	}
	for _, topic := range c.visibleTopics() {
		if topic.Settings.TableMode != topicconfig.NoTable && !made[topic.ID] {
			tables = append(tables, unmadeTable(topic))
		}
	}
	rows, err := c.icebergRows(ctx, r, tables...)
	body := newTable(r, listing{noun: "tables", order: "table"}, rows, icebergColumns...)
	return page{template: "iceberg tables", Title: "Tables", Refresh: true, Body: body}, err
}

type icebergPage struct {
	*icebergRow
	SQL            string
	Remote, Logins bool
}

func (c *console) icebergTable(ctx context.Context, r request) (page, error) {
	if err := c.Store.Topics.Confirm(ctx, r.arrived); err != nil {
		return page{}, err
	}
	name := topicconfig.NameKey(r.PathValue("name"))
	t, err := c.Store.Catalog.ByName(ctx, name)
	if errors.Is(err, metadata.ErrNotFound) {
		topics := c.visibleTopics()
		i := slices.IndexFunc(topics, func(t *journal.Topic) bool {
			return t.Settings.TableMode != topicconfig.NoTable && topicconfig.NameKey(t.Name) == name
		})
		if i < 0 {
			return page{}, notFound("There is no table %q.", name)
		}
		t = unmadeTable(topics[i])
	} else if err != nil {
		return page{}, err
	}
	rows, err := c.icebergRows(ctx, r, t)
	if err != nil {
		return page{}, err
	}
	body := icebergPage{icebergRow: rows[0], Remote: !c.Location.IsFolder(), Logins: c.Store.Policy.Current().Secured()}
	body.SQL = c.duckDBSecret() + duckDBAttach(r, body.Logins) + fmt.Sprintf(`SELECT * FROM lake.%s."%s" LIMIT 10;`, catalog.Namespace, t.Name)
	return page{template: "iceberg table", Title: t.Name, Refresh: true, Body: body}, nil
}

// duckDBSecret returns the line that lets DuckDB read the bucket, if it needs one.
func (c *console) duckDBSecret() string {
	service, remote := c.Location.Service()
	if !remote {
		return ""
	}
	options := "TYPE s3, KEY_ID 'ACCESS_KEY', SECRET 'SECRET_KEY'"
	if service.Region != "" {
		options += ", REGION " + sqlText(service.Region)
	}
	if u, err := url.Parse(service.Endpoint); err == nil && u.Host != "" {
		options += fmt.Sprintf(",\n    ENDPOINT %s, URL_STYLE 'path', USE_SSL %t", sqlText(u.Host+strings.TrimRight(u.Path, "/")), u.Scheme == "https")
	}
	return "CREATE SECRET (" + options + ");\n"
}

// duckDBAttach returns the line that attaches the catalog, at the address by which the visitor has come.
func duckDBAttach(r request, logins bool) string {
	endpoint := url.URL{Scheme: "http", Host: r.Host, Path: iceberg.Prefix}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		endpoint.Scheme = "https"
	}
	login := "AUTHORIZATION_TYPE 'none'"
	if user, _, _ := r.BasicAuth(); logins {
		login = "CLIENT_ID " + sqlText(cmp.Or(user, access.Admin)) + ", CLIENT_SECRET 'PASSWORD'"
	}
	return fmt.Sprintf("ATTACH '' AS lake (TYPE iceberg, ENDPOINT %s,\n    %s);\n", sqlText(endpoint.String()), login)
}

func sqlText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
