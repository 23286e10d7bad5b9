package console

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/metadata/reports"
)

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

func (t *topicRow) add(partitions []partitionRow) {
	for _, p := range partitions {
		t.Offsets, t.Bytes = t.Offsets+p.Offsets(), t.Bytes+p.Bytes
	}
}

// Durability says what a write to the topic waits for.
func (t topicRow) Durability() string {
	if t.Settings.Copies > 0 {
		return "quorum"
	}
	return "object"
}

// Cleanup is the topic's cleanup.policy.
func (t topicRow) Cleanup() string {
	switch {
	case t.Settings.OnlyCompacted:
		return "compact"
	case t.Settings.Compacted:
		return "compact, delete"
	}
	return "delete"
}

func (c *console) visibleTopics() []*journal.Topic {
	return slices.DeleteFunc(c.Store.Topics.All(), func(t *journal.Topic) bool { return t.Name == topicconfig.OffsetsTopic })
}

type topicsPage struct {
	Topics       table[*topicRow]
	Deleted      table[reports.KeptTopic]
	DeletedBytes int64
}

var topicColumns = []column[*topicRow]{
	textColumn("Topic", func(t *topicRow) string { return t.Name }),
	numberColumn("Partitions", func(t *topicRow) int { return len(t.Partitions) }),
	numberColumn("Offsets", func(t *topicRow) ledger.Offset { return t.Offsets }),
	numberColumn("Size", func(t *topicRow) int64 { return t.Bytes }),
	// The filter leaves these out, or a part of a name such as "ob" would match most topics.
	textColumn("Durability", (*topicRow).Durability).searched(nil),
	textColumn("Cleanup", (*topicRow).Cleanup).searched(nil),
}

var deletedColumns = []column[reports.KeptTopic]{
	textColumn("Topic", func(t reports.KeptTopic) string { return t.Name }),
	numberColumn("Partitions", func(t reports.KeptTopic) int { return t.Partitions }),
	numberColumn("Size", func(t reports.KeptTopic) int64 { return t.Bytes }),
	numberColumn("Deleted", func(t reports.KeptTopic) int64 { return t.Since }),
	numberColumn("Kept until", func(t reports.KeptTopic) int64 { return t.Until.UnixMilli() }),
}

func (c *console) topics(ctx context.Context, r request) (page, error) {
	if err := c.Store.Topics.Confirm(ctx, r.arrived); err != nil {
		return page{}, err
	}
	var rows []*topicRow
	for _, t := range c.visibleTopics() {
		rows = append(rows, &topicRow{Topic: t})
	}
	list := listing{noun: "topics", order: "topic"}
	if list.sortsBy(r, "Offsets", "Size") {
		if err := c.measureTopics(ctx, r, rows); err != nil {
			return page{}, err
		}
	}
	body := topicsPage{Topics: newTable(r, list, rows, topicColumns...)}
	if !list.sortsBy(r, "Offsets", "Size") {
		if err := c.measureTopics(ctx, r, body.Topics.Rows); err != nil {
			return page{}, err
		}
	}
	kept, err := c.Store.Reports.KeptTopics(ctx)
	for _, t := range kept {
		body.DeletedBytes += t.Bytes
	}
	body.Deleted = newTable(r, listing{name: "deleted", noun: "deleted topics", order: "-deleted"}, kept, deletedColumns...)
	return page{template: "topics", Title: "Topics", Refresh: true, Body: body}, err
}

// measureTopics fills in the topics' offsets and sizes.
func (c *console) measureTopics(ctx context.Context, r request, topics []*topicRow) error {
	var all []ledger.Partition
	for _, t := range topics {
		all = append(all, t.Partitions...)
	}
	rows, _, err := c.measure(ctx, r, all)
	if err != nil {
		return err
	}
	for _, t := range topics {
		t.add(rows[:len(t.Partitions)])
		rows = rows[len(t.Partitions):]
	}
	return nil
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
	Copy          *mirrorRow // Nil in an ordinary topic.
	Newest        newestRecords
	Unreadable    bool
	Table         table[partitionRow]
	Set, Defaults []configdef.Entry
}

var partitionColumns = []column[partitionRow]{
	numberColumn("Partition", func(p partitionRow) int { return p.Index }).searched(func(p partitionRow) string { return strconv.Itoa(p.Index) }),
	numberColumn("Gateway", func(p partitionRow) int32 { return p.Gateway }),
	numberColumn("Start", func(p partitionRow) ledger.Offset { return p.Start }),
	numberColumn("Stable", func(p partitionRow) ledger.Offset { return p.Stable() }),
	numberColumn("End", func(p partitionRow) ledger.Offset { return p.Head }),
	numberColumn("Offsets", partitionRow.Offsets),
	numberColumn("Size", func(p partitionRow) int64 { return p.Bytes }),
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
	body := topicPage{topicRow: topicRow{Topic: topic}}
	if body.Copy, err = c.mirrorOf(ctx, topic); err != nil {
		return page{}, err
	}
	body.add(rows)
	body.Table = newTable(r, listing{noun: "partitions", order: "partition"}, rows, partitionColumns...)
	for _, entry := range topic.Configs.Describe() {
		if entry.Source == kmsg.ConfigSourceDefaultConfig {
			body.Defaults = append(body.Defaults, entry)
		} else {
			body.Set = append(body.Set, entry)
		}
	}
	// Show the page even if the records cannot be read. The rest of it is most useful just when the bucket is down.
	body.Newest, err = c.newest(ctx, topic, logs)
	body.Unreadable = err != nil
	if body.Unreadable {
		c.warn(r.Request, err)
	}
	return page{template: "topic", assets: recordAssets, Title: topic.Name, Refresh: true, Body: body}, nil
}
