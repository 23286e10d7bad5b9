package console

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/reports"
)

// maxDeletedRows bounds the deleted topics that the page of topics shows.
const maxDeletedRows = 50

type partitionRow struct {
	ledger.Log
	Index   int
	Gateway int32
	Bytes   int64
}

// Offsets is the number of offsets in the log. It includes markers, and records that key compaction has removed.
func (p partitionRow) Offsets() ledger.Offset { return ledger.Distance(p.Start, p.Head) }

type topicRow struct {
	*journal.Topic
	Offsets ledger.Offset
	Bytes   int64
}

func sumUp(topic *journal.Topic, partitions []partitionRow) topicRow {
	row := topicRow{Topic: topic}
	for _, p := range partitions {
		row.Offsets, row.Bytes = row.Offsets+p.Offsets(), row.Bytes+p.Bytes
	}
	return row
}

func (c *console) visibleTopics(containing string) []*journal.Topic {
	return slices.DeleteFunc(c.Store.Topics.All(), func(t *journal.Topic) bool {
		return t.Name == topicconfig.OffsetsTopic || !nameHas(t.Name, containing)
	})
}

func nameHas(name, text string) bool {
	return strings.Contains(strings.ToLower(name), strings.ToLower(text))
}

// deletedTopics sums up the deleted topics that are kept, and has rows for those that were deleted last.
type deletedTopics struct {
	Count int
	Bytes int64
	Rows  []reports.KeptTopic
}

func (c *console) deletedTopics(ctx context.Context, containing string) (d deletedTopics, _ error) {
	kept, err := c.Store.Reports.KeptTopics(ctx)
	kept = slices.DeleteFunc(kept, func(t reports.KeptTopic) bool { return !nameHas(t.Name, containing) })
	for _, t := range kept {
		d.Bytes += t.Bytes
	}
	d.Count, d.Rows = len(kept), kept[:min(len(kept), maxDeletedRows)]
	return d, err
}

type topicsPage struct {
	Filter  string
	Rows    []topicRow
	Pager   pager
	Deleted deletedTopics
}

func (c *console) topics(ctx context.Context, r request) (page, error) {
	if err := c.Store.Topics.Confirm(ctx, r.arrived); err != nil {
		return page{}, err
	}
	body := topicsPage{Filter: r.field("q"), Pager: r.pager("page")}
	topics := cut(&body.Pager, c.visibleTopics(body.Filter))
	var all []ledger.Partition
	for _, t := range topics {
		all = append(all, t.Partitions...)
	}
	rows, _, err := c.measure(ctx, r, all)
	if err != nil {
		return page{}, err
	}
	for _, t := range topics {
		body.Rows, rows = append(body.Rows, sumUp(t, rows[:len(t.Partitions)])), rows[len(t.Partitions):]
	}
	body.Deleted, err = c.deletedTopics(ctx, body.Filter)
	return page{template: "topics", Title: "Topics", Body: body}, err
}

// logs returns the partitions' logs. A partition that has just been deleted gets an empty one.
func (c *console) logs(ctx context.Context, r request, partitions []ledger.Partition) ([]ledger.Log, error) {
	states, err := c.Reader.Logs(ctx, partitions, r.arrived)
	logs := make([]ledger.Log, len(states))
	for i, state := range states {
		logs[i] = state.Log
		if errors.Is(state.Err, metadata.ErrUnavailable) {
			err = state.Err
		}
	}
	return logs, err
}

func (c *console) measure(ctx context.Context, r request, partitions []ledger.Partition) ([]partitionRow, []ledger.Log, error) {
	logs, err := c.logs(ctx, r, partitions)
	if err != nil {
		return nil, nil, err
	}
	sizes, err := c.Store.Index.Sizes(ctx, partitions, logs)
	rows, routes := make([]partitionRow, len(sizes)), c.Routes()
	for i, size := range sizes {
		rows[i] = partitionRow{Log: logs[i], Index: i, Gateway: routes.Leader(partitions[i].Shard), Bytes: size}
	}
	return rows, logs, err
}

func (c *console) namedTopic(ctx context.Context, r request) (*journal.Topic, error) {
	if err := c.Store.Topics.Confirm(ctx, r.arrived); err != nil {
		return nil, err
	}
	topic := c.Store.Topics.ByName(r.PathValue("name"))
	if topic == nil {
		return nil, notFound("There is no topic %q.", r.PathValue("name"))
	}
	return topic, nil
}

type topicPage struct {
	topicRow
	Newest        recordTable
	Unreadable    bool
	Rows          []partitionRow
	Pager         pager
	Set, Defaults []configdef.Entry
}

func (c *console) topic(ctx context.Context, r request) (page, error) {
	topic, err := c.namedTopic(ctx, r)
	if err != nil {
		return page{}, err
	}
	rows, logs, err := c.measure(ctx, r, topic.Partitions)
	if err != nil {
		return page{}, err
	}
	body := topicPage{topicRow: sumUp(topic, rows), Pager: r.pager("page"), Newest: recordTable{Topic: topic.Name}}
	body.Rows = cut(&body.Pager, rows)
	for _, entry := range topic.Configs.Describe() {
		if entry.Source == kmsg.ConfigSourceDefaultConfig {
			body.Defaults = append(body.Defaults, entry)
		} else {
			body.Set = append(body.Set, entry)
		}
	}
	// Show the page even if the records cannot be read. The rest of it is most useful just when the bucket is down.
	body.Newest.Records, err = c.newest(ctx, r, topic, logs)
	body.Unreadable = err != nil
	if body.Unreadable {
		c.warn(r.Request, err)
	}
	return page{template: "topic", Title: topic.Name, Body: body}, nil
}
