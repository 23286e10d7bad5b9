package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/silt/silt/gateway/internal/console/records"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/journal"
)

const (
	// Pages of records have turns of their own, because a search takes seconds and would hold up every other page.
	maxSearches  = 4
	maxFollowers = 8
	maxDownloads = 2
	// maxAbsent is how many partitions a page names as having no record on it.
	maxAbsent = 20
)

var recordAssets = []string{"records.css", "records.js"}

func (c *console) routeRecords(mux *http.ServeMux) {
	c.browser = records.NewBrowser(c.Reader, c.Store.Index)
	downloads := semaphore.NewWeighted(maxDownloads)
	mux.Handle("/topics/{name}/records", c.serveIn(semaphore.NewWeighted(maxSearches), "topics", c.records))
	mux.Handle("/topics/{name}/records/bytes", c.stream(downloads, "downloads", c.downloadBytes))
	mux.Handle("/topics/{name}/records/lines", c.stream(downloads, "downloads", c.downloadLines))
	mux.Handle("/topics/{name}/records/follow", c.stream(semaphore.NewWeighted(maxFollowers), "followers", c.follow))
}

// An openTopic is a topic with its partitions' confirmed logs.
type openTopic struct {
	Name       string
	partitions []records.Partition
}

func newOpenTopic(topic *journal.Topic, logs []ledger.Log) openTopic {
	t := openTopic{Name: topic.Name, partitions: make([]records.Partition, len(logs))}
	for i, p := range topic.Partitions {
		t.partitions[i] = records.Partition{Partition: p, Index: i, Log: logs[i]}
	}
	return t
}

func (c *console) openTopic(ctx context.Context, r request) (openTopic, error) {
	topic, err := c.namedTopic(ctx, r)
	if err != nil {
		return openTopic{}, err
	}
	logs, err := c.logs(ctx, r, topic.Partitions)
	if err != nil {
		return openTopic{}, err
	}
	return newOpenTopic(topic, logs), nil
}

// ID tells the topic from others that had or will have its name.
func (t openTopic) ID() string { return strconv.FormatInt(int64(t.partitions[0].ID), 10) }

// Path is that of the topic's records. Links begin with it, because a relative one would break on a page whose path ends in a slash.
func (t openTopic) Path() string { return "/topics/" + t.Name + "/records" }

// LastPartition is the highest index of a partition.
func (t openTopic) LastPartition() int { return len(t.partitions) - 1 }

type recordTable struct {
	Topic   openTopic
	Records []records.Record
}

type recordsPage struct {
	recordTable
	Form    recordForm
	Mistake string // If it is set, the page has no records.
	Notice  string

	// These are for a list.
	Page            *records.Page
	Searches        bool
	Log             *ledger.Log // That of the partition, if only one is read.
	Links           []link
	Continue, Lines string
	Follow          string
	AbsentOf        int // How many partitions have no record on a first page. Page.Absent has the first few.

	Single *singleRecord
}

// records builds the record browser. With ?only it shows a single record, and much more of that record's bytes.
func (c *console) records(ctx context.Context, r request) (page, error) {
	topic, err := c.openTopic(ctx, r)
	if err != nil {
		return page{}, err
	}
	body := &recordsPage{recordTable: recordTable{Topic: topic}, Form: newRecordForm(r)}
	q, err := body.Form.query(topic, r.arrived)
	switch {
	case err != nil:
	case r.query.Has("only"):
		err = c.showRecord(ctx, r, q, body)
	default:
		err = c.listRecords(ctx, r, q, body)
	}
	p := page{template: "records", assets: recordAssets, Title: topic.Name, Body: body}
	if err != nil { // The form stays, with what was typed.
		m := c.mistakeOf(r, err)
		p.status, body.Mistake = m.status, m.text
	}
	return p, nil
}

// mistakeOf returns what a visitor is told of an error.
func (c *console) mistakeOf(r request, err error) mistake {
	if errors.Is(err, records.ErrBadLink) {
		return mistake{http.StatusBadRequest, "This link is damaged, or is for another search, or for a topic of this name that was deleted."}
	}
	p := c.explain(r, err)
	text, _ := p.Body.(string)
	return mistake{p.status, text}
}

func (c *console) listRecords(ctx context.Context, r request, q records.Query, body *recordsPage) error {
	step := records.Step{Cursor: cmp.Or(r.field("before"), r.field("after")), Older: r.field("before") != ""}
	decoding := c.newDecoding()
	q.View = q.View.Decoding(decoding)
	found, err := c.browser.Read(ctx, body.Topic.partitions, q, step)
	if err != nil {
		return err
	}
	found.Err = cmp.Or(found.Err, decoding.Failure)
	if found.Err != nil {
		c.warn(r.Request, found.Err)
	}
	body.Page, body.Records, body.Searches = &found, found.Records, q.Filter.Searches()
	if q.Partition != records.AllPartitions {
		body.Log = &body.Topic.partitions[q.Partition].Log
	}
	if step.Cursor == "" && !body.Searches {
		body.Notice = body.skippedStart()
		found.Absent, body.AbsentOf = found.Absent[:min(len(found.Absent), maxAbsent)], len(found.Absent)
	}
	body.addLinks(q)
	return nil
}

// skippedStart says so if the visitor asked for an offset of one partition, and the list begins at a later one.
func (p *recordsPage) skippedStart() string {
	offset, isOffset := p.Form.offset()
	if !isOffset || p.Log == nil || len(p.Records) == 0 || p.Records[0].Offset == offset {
		return ""
	}
	return whyMissing(p.Records[0].Partition, *p.Log, offset).Error() + " The list begins at the next record."
}

func (p *recordsPage) addLinks(q records.Query) {
	fields := p.Form.values()
	if q.From != nil && q.From.Time != nil { // A time such as "15m" would move from page to page.
		fields.Set("from", q.From.Time.UTC().Truncate(time.Millisecond).Format(time.RFC3339Nano))
	}
	to := func(text, cursor, field, value string) link {
		if cursor == "" {
			return link{Text: text}
		}
		changed := maps.Clone(fields)
		changed.Set(field, value)
		return link{Text: text, Address: "?" + changed.Encode()}
	}
	older, newer := to("Older", p.Page.Older, "before", p.Page.Older), to("Newer", p.Page.Newer, "after", p.Page.Newer)
	p.Links = []link{to("Oldest", p.Page.Older, "from", "start"), older, newer, to("Newest", p.Page.Newer, "from", "")}
	if q.From == nil {
		slices.Reverse(p.Links)
	}
	p.Continue = newer.Address
	if p.Page.Backward {
		p.Continue = older.Address
	}
	p.Follow = p.Topic.Path() + "/follow?" + fields.Encode()
	if token := records.Select(p.Topic.partitions, p.Records); token != "" {
		p.Lines = p.Topic.Path() + "/lines?" + url.Values{"records": {token}}.Encode()
	}
}

// BandWidth is how many partitions are read together.
func (*recordsPage) BandWidth() int { return records.BandWidth }
