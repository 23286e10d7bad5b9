// Package deadletter writes a record to a share group's dead-letter topic for each record that the group has given up.
package deadletter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/internal/batch"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/internal/sharestate"
	"github.com/silt/silt/metadata/journal"
	"github.com/silt/silt/segmenter"
)

const (
	topicPrefix  = "dlq."
	headerPrefix = "__dlq.errors."
	tooLarge     = "The key and value are too large for this topic."

	// maxBytes bounds what one call of Write reads, and what it writes. The first batch and the first letter may be larger.
	maxBytes = 1 << 20
	timeout  = 9 * time.Second
)

// reasons are the words that Kafka uses, since consumers of dead letters may look for them.
var reasons = map[sharestate.Status]string{
	sharestate.Rejected:  "Offset rejected by client.",
	sharestate.Exhausted: "Offset delivery count exceeded the threshold.",
}

var errNothingRead = errors.New("the records could not be read")

// A Writer writes dead letters.
type Writer struct {
	Topics    *journal.Topics
	Reader    *reader.Reader
	Segmenter *segmenter.Segmenter
}

// Letters names the records that a group has given up in one partition, and says where their letters go.
type Letters struct {
	Group     string
	Source    *journal.Topic
	Partition int32
	Runs      []sharestate.Run // In order. There is at least one.

	Topic string
	Copy  bool // Each letter has its record's key and value.
}

// Write writes the first of the letters, as many as fit in one batch. It returns the offsets whose letters are durable.
func (w *Writer) Write(ctx context.Context, l Letters) ([]sharestate.Range, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := w.Topics.Confirm(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	topic := w.Topics.ByName(l.Topic)
	if err := checkDestination(l.Topic, topic); err != nil {
		return nil, err
	}
	source := originals{through: math.MaxInt64}
	if l.Copy {
		if source, err = w.read(ctx, l); err != nil {
			return nil, fmt.Errorf("read topic %s partition %d: %w", l.Source.Name, l.Partition, err)
		}
	}
	now := time.Now()
	b, written, err := l.fit(source, topic.Settings.BatchRules(now))
	if err != nil {
		return nil, fmt.Errorf("the letter for topic %s partition %d offset %d: %w", l.Source.Name, l.Partition, l.Runs[0].From, err)
	}
	results := w.Segmenter.Submit(ctx, segmenter.Request{
		Connection: &segmenter.Connection{}, Client: segmenter.Client{ID: "dead letters"}, Deadline: now.Add(timeout), Release: func() {},
		Batches: []segmenter.Batch{{Partition: topic.Partitions[int(l.Partition)%len(topic.Partitions)], Data: b, Copies: topic.Settings.Copies}},
	}).Wait()
	if results[0].Err != nil {
		return nil, results[0].Err
	}
	return written, nil
}

// checkDestination says why a topic, which may be nil, takes no letters. They are written without an ACL, so it must itself allow them.
func checkDestination(name string, topic *journal.Topic) error {
	switch {
	case !strings.HasPrefix(name, topicPrefix):
		return fmt.Errorf("the name of a dead-letter topic must begin with %q", topicPrefix)
	case topic == nil:
		return errors.New("the dead-letter topic does not exist")
	case topic.Mirrored():
		return fmt.Errorf("the dead-letter topic %w", journal.ErrMirrored)
	case !topic.Settings.TakesDeadLetters:
		return errors.New("the dead-letter topic needs errors.deadletterqueue.group.enable=true")
	}
	return nil
}

// originals are the keys and values of given-up records. One before through that is missing is no longer in the log.
type originals struct {
	records map[ledger.Offset]kmsg.Record
	through ledger.Offset
	omitted string // Why the keys and values are left out, although the group copies them.
}

func (w *Writer) read(ctx context.Context, l Letters) (originals, error) {
	want := reader.Want{
		Partition: l.Source.Partitions[l.Partition], Offset: l.Runs[0].From, Until: l.Runs[len(l.Runs)-1].To, MaxBytes: maxBytes,
	}
	results, release := w.Reader.Fetch(ctx, reader.Fetch{Wants: []reader.Want{want}, Arrived: time.Now(), MaxBytes: maxBytes})
	defer release()
	found, read := originals{records: map[ledger.Offset]kmsg.Record{}}, results[0]
	switch {
	case errors.Is(read.Err, reader.ErrOutOfRange) && want.Offset < read.Start:
		return originals{through: read.Start}, nil
	case read.Err != nil:
		return found, read.Err
	case len(read.Batches) == 0:
		return found, errNothingRead
	}
	runs, bytes := l.Runs, 0
	for _, b := range read.Batches {
		found.through = b.End()
		err := b.EachContents(func(c batch.Contents) {
			offset := b.Base + ledger.Offset(c.OffsetDelta)
			for len(runs) > 0 && runs[0].To <= offset {
				runs = runs[1:]
			}
			switch {
			case len(runs) == 0 || offset < runs[0].From || b.Control():
			case bytes >= maxBytes:
				found.through = min(found.through, offset)
			default:
				found.records[offset] = kmsg.Record{Key: slices.Clone(c.Key), Value: slices.Clone(c.Value)}
				bytes += len(c.Key) + len(c.Value)
			}
		})
		if err != nil || bytes >= maxBytes {
			return found, err
		}
	}
	return found, nil
}

// fit returns a batch of the first letters that a topic with these rules accepts, and their offsets. If it refuses even the first
// letter by itself, that goes without its record's key and value. Otherwise one large record would stall its partition for good.
func (l Letters) fit(source originals, rules batch.Rules) (b batch.Batch, offsets []sharestate.Range, err error) {
	rules.ProduceVersion = math.MaxInt16 // Every codec is allowed.
	b, offsets, err = l.compose(source, rules, min(maxBytes, rules.MaxBytes))
	if err != nil && len(offsets) > 1 { // The topic's codec can make a full batch larger.
		b, offsets, err = l.compose(source, rules, 0)
	}
	if err != nil && l.Copy {
		return l.compose(originals{through: source.through, omitted: tooLarge}, rules, 0)
	}
	return b, offsets, err
}

// compose makes a batch of the letters that fit in limit bytes, or of the first if it does not fit. It returns their offsets even
// if the rules refuse the batch.
func (l Letters) compose(source originals, rules batch.Rules, limit int) (_ batch.Batch, offsets []sharestate.Range, _ error) {
	var letters batch.Builder
filling:
	for _, run := range l.Runs {
		for offset := run.From; offset < run.To; offset++ {
			if offset >= source.through || !letters.Add(l.letter(source, run, offset, rules.RequireKeys), limit) {
				break filling
			}
			offsets = append(offsets, sharestate.Range{From: offset, To: offset + 1})
		}
	}
	b, err := batch.Accept(letters.Batch(rules.Now), rules)
	return b, offsets, err
}

// letter makes one letter. A compacted topic would refuse one without a key, and take one without a value for a tombstone.
func (l Letters) letter(source originals, run sharestate.Run, offset ledger.Offset, compacted bool) kmsg.Record {
	letter := source.records[offset]
	letter.Headers = l.headers(run, offset)
	if source.omitted != "" {
		letter.Headers = append(letter.Headers, header("omitted", source.omitted))
	}
	if compacted && letter.Key == nil {
		letter.Key = fmt.Appendf(nil, "%s/%d/%d/%s", l.Source.Name, l.Partition, offset, l.Group)
	}
	if compacted && letter.Value == nil {
		letter.Value = []byte{}
	}
	return letter
}

func header(name, value string) kmsg.Header {
	return kmsg.Header{Key: headerPrefix + name, Value: []byte(value)}
}

func (l Letters) headers(run sharestate.Run, offset ledger.Offset) []kmsg.Header {
	return []kmsg.Header{
		header("topic", l.Source.Name),
		header("partition", strconv.Itoa(int(l.Partition))),
		header("offset", strconv.FormatInt(int64(offset), 10)),
		header("group", l.Group),
		header("delivery.count", strconv.Itoa(int(run.Deliveries))),
		header("message", reasons[run.Status]),
	}
}
