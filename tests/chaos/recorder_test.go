//go:build chaos && linux

package chaos

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"sync"
	"time"
	"unique"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/history"
)

// A recorder is the history as it is being made.
type recorder struct {
	began   time.Time
	journal io.Writer

	mu        sync.Mutex
	history   *history.History
	anomalies history.Anomalies
	counts    map[string]int // Of what the faults did, and of the errors that they excuse.
}

func newRecorder(journal io.Writer) *recorder {
	return &recorder{began: time.Now(), journal: journal, history: history.New(), anomalies: history.Anomalies{}, counts: map[string]int{}}
}

func (r *recorder) now() time.Duration { return time.Since(r.began) }

// note has the time of day too, by which the processes log.
func (r *recorder) note(format string, args ...any) {
	_, _ = fmt.Fprintf(r.journal, "%s %7.1fs %s\n", time.Now().UTC().Format("15:04:05.000"), r.now().Seconds(), fmt.Sprintf(format, args...))
}

func (r *recorder) record(change func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.history)
}

func (r *recorder) anomaly(kind history.Kind, format string, args ...any) {
	r.note("ANOMALY "+string(kind)+": "+format, args...)
	r.record(func(*history.History) { r.anomalies.Add(kind, format, args...) })
}

func (r *recorder) count(what string) { r.record(func(*history.History) { r.counts[what]++ }) }

// inexcusable matches the errors that no fault explains, as franz-go and Java name them.
var inexcusable = regexp.MustCompile(`(?i)out_?of_?order_?sequence|unknown_?server|corrupt|invalid_?(record|request\b|producer_id_mapping|pidmapping)|` +
	`unknown_?producer_?id|offset_?out_?of_?range|unsupported|authoriz`)

var errorName = regexp.MustCompile(`\b[A-Z]+(_[A-Z]+)+\b|\w+Exception`)

// excuse is for an error that ends a transaction or a member, as faults may. It reports whether there was none.
func (r *recorder) excuse(who string, err error) (none bool) {
	switch {
	case err == nil:
	case inexcusable.MatchString(err.Error()):
		r.anomaly(history.ClientError, "%s failed: %v", who, err)
	default:
		r.count("excused: " + cmp.Or(errorName.FindString(err.Error()), "timeouts and the like"))
	}
	return err == nil
}

func (r *recorder) sound() (ok bool) {
	r.record(func(*history.History) { ok = len(r.anomalies) == 0 })
	return ok
}

// valueOf repeats a record's id, to a size that follows from it.
func valueOf(id history.ID) []byte { return bytes.Repeat([]byte(id.String()+" "), 1+id.Number*7%61) }

// entryOf gives a record whose bytes have changed an id that nobody wrote.
func entryOf(record *kgo.Record) history.Entry {
	e := history.Entry{Offset: record.Offset}
	if record.Attrs.IsControl() {
		return e
	}
	word, _, _ := bytes.Cut(record.Value, []byte(" "))
	producer, number, _ := bytes.Cut(word, []byte("/"))
	e.ID.Producer = unique.Make(string(producer)).Value()
	if e.ID.Number, _ = strconv.Atoi(string(number)); !bytes.Equal(record.Value, valueOf(e.ID)) {
		e.ID.Producer = fmt.Sprintf("garbled %.40q", record.Value)
	}
	return e
}

func partitionOf(record *kgo.Record) history.Partition {
	return history.Partition{Topic: record.Topic, Index: record.Partition}
}
