//go:build chaos && linux

package chaos

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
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

// note prints a line. It includes the time of day, so that it can be matched with the processes' logs.
func (r *recorder) note(format string, args ...any) {
	_, _ = fmt.Fprintf(r.journal, "%s %7.1fs %s\n", time.Now().UTC().Format("15:04:05.000"), r.now().Seconds(), fmt.Sprintf(format, args...))
}

func (r *recorder) record(change func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(r.history)
}

func (r *recorder) anomaly(kind history.Kind, format string, args ...any) {
	r.record(func(*history.History) {
		r.anomalies.Add(kind, format, args...)
		if found := r.anomalies[kind]; found.Count == len(found.Examples) { // A client may repeat one error many times a second.
			r.note("ANOMALY "+string(kind)+": "+format, args...)
		}
	})
}

func (r *recorder) count(what string) { r.record(func(*history.History) { r.counts[what]++ }) }

// awaitsSpools reports whether a recovery has had to do without several spools, and not all of them have been searched since.
func (r *recorder) awaitsSpools() (awaits bool) {
	r.record(func(h *history.History) { awaits = len(h.Losses) > 0 && r.now() < h.Losses[len(h.Losses)-1].Searched })
	return awaits
}

// inexcusable matches the errors that no fault explains, as franz-go and Java name them.
var inexcusable = regexp.MustCompile(`(?i)out_?of_?order_?sequence|unknown_?server|corrupt|invalid_?(record(\b|exception)|request\b|producer_id_mapping|pidmapping)|` +
	`unknown_?producer_?id|offset_?out_?of_?range|unsupported|authoriz`)

// unknownProducer is how a transactional producer learns that a recovery has fenced it.
var unknownProducer = regexp.MustCompile(`(?i)unknown_?producer_?id`)

var errorName = regexp.MustCompile(`\b[A-Z]+(_[A-Z]+)+\b|\w+Exception`)

// excuse counts an error that faults may cause, and makes any other an anomaly. It reports whether err was nil.
func (r *recorder) excuse(who string, err error) (none bool) {
	switch {
	case err == nil:
	case inexcusable.MatchString(err.Error()) && (!unknownProducer.MatchString(err.Error()) || !r.justForgot()):
		r.anomaly(history.ClientError, "%s failed: %v", who, err)
	default:
		r.count("excused: " + cmp.Or(errorName.FindString(err.Error()), "timeouts and the like"))
	}
	return err == nil
}

// justForgot reports whether clients may still be recovering from a loss of commits that no gateway remembered.
func (r *recorder) justForgot() (lately bool) {
	r.record(func(h *history.History) {
		lately = slices.ContainsFunc(h.Losses, func(l history.Loss) bool { return !l.Remembered && r.now() < l.At+2*recovery })
	})
	return lately
}

func (r *recorder) sound() (ok bool) {
	r.record(func(*history.History) { ok = len(r.anomalies) == 0 })
	return ok
}

// valueOf repeats a record's id, to a size that follows from it.
func valueOf(id history.ID) []byte { return bytes.Repeat([]byte(id.String()+" "), 1+id.Number*7%61) }

// entryOf reads a record's id. If the record's bytes have changed, it gets an id that nobody wrote.
func entryOf(record *kgo.Record) history.Entry {
	e := history.Entry{Offset: record.Offset}
	if record.Attrs.IsControl() {
		return e
	}
	value := record.Value
	if value == nil && len(record.Headers) > 0 { // A tombstone has its id in a header.
		value = record.Headers[0].Value
	}
	word, _, _ := bytes.Cut(value, []byte(" "))
	producer, number, _ := bytes.Cut(word, []byte("/"))
	e.ID.Producer = unique.Make(string(producer)).Value()
	e.ID.Number, _ = strconv.Atoi(string(number))
	if !bytes.Equal(value, valueOf(e.ID)) {
		e.ID.Producer = fmt.Sprintf("garbled %.40q", value)
	}
	return e
}

func partitionOf(record *kgo.Record) history.Partition {
	return history.Partition{Topic: record.Topic, Index: record.Partition}
}
