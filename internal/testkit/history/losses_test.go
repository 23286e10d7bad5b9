package history

import (
	"maps"
	"slices"
	"testing"
)

var (
	a3, p2 = ID{"a", 3}, ID{"plain", 2}
	n1, n2 = ID{"new", 1}, ID{"new", 2}
	named  = Identity{Producer: 7, Epoch: 3}
)

// recovered returns a sound history in which Postgres was lost at time 100, with what it had decided since time 80.
// Four records have moved behind a jump, a confirmed transaction is aborted and named, a group's offset went back, and a new
// topic's records came back in another topic.
func recovered() *History {
	h := New()
	h.Losses = []Loss{{Safe: 80, At: 100, Quiet: 110, Aborted: []Identity{named}}}
	fresh := Partition{"fresh", 0}
	h.Writes = map[ID]*Write{
		a1: {Place: Place{in, 0}, Idempotent: true, Sent: 10, Answered: 11},
		t1: {Place: Place{in, 1}, Idempotent: true, Sent: 70, Answered: 71, Transaction: 1},
		t2: {Place: Place{in, 2}, Idempotent: true, Sent: 81, Answered: 82, Transaction: 1},
		a2: {Place: Place{in, 4}, Idempotent: true, Sent: 85, Answered: 86},
		a3: {Place: Place{in, 5}, Idempotent: true, Sent: 87, Answered: 88},
		p1: {Place: Place{in, 6}, Once: true, Sent: 89, Answered: 90},
		p2: {Place: Place{in, 7}, Once: true, Sent: 99, Answered: 101},
		n1: {Place: Place{fresh, 0}, Once: true, Sent: 92, Answered: 93},
		n2: {Place: Place{fresh, 1}, Once: true, Sent: 94, Answered: 95},
	}
	for _, w := range h.Writes {
		w.Acknowledged = true
	}
	h.Transactions[1], h.Timelines[1] = Committed, &Transaction{Identity: named, Began: 70, Confirmed: 84}
	h.Topics[fresh.Topic], h.Strays = &Topic{Began: 90, Confirmed: 91, Created: "id"}, []ID{n1, n2}
	setLog(h, a2, a3, p1, p2)
	h.Tenures = []*Tenure{
		{Group: "g", Member: "x", Partition: in, Reads: []Entry{{0, a1}, {1, t1}, {2, t2}, {4, a2}}, Commits: []Exchange{{1, 20, 21}, {5, 90, 91}}},
		{Group: "g", Member: "y", Partition: in, Reads: slices.Clone(h.Logs[in].Committed[1:]), Commits: []Exchange{{Jump + 7, 130, 131}}},
	}
	h.Fetched[Cursor{"g", in}] = []Exchange{{5, 95, 96}, {1, 120, 121}}
	return h
}

// setLog makes a log in which a jump and an abort marker are followed by the given records.
func setLog(h *History, ids ...ID) {
	log := &Log{End: Jump + 3, All: []Entry{{0, a1}, {1, t1}, {Jump + 2, ID{}}}, Committed: []Entry{{0, a1}}}
	for _, id := range ids {
		log.All, log.Committed, log.End = append(log.All, Entry{log.End, id}), append(log.Committed, Entry{log.End, id}), log.End+1
	}
	h.Logs[in] = log
}

func TestALossExcusesWhatWasPromisedAndNoMore(t *testing.T) {
	unread := func(h *History) *History {
		h.Tenures = nil
		return h
	}
	copied := func(ids ...ID) func(*History) {
		return func(h *History) {
			log := &Log{End: int64(len(ids))}
			for i, id := range ids {
				log.All, log.Committed = append(log.All, Entry{int64(i), id}), append(log.Committed, Entry{int64(i), id})
			}
			h.Logs[out], h.Copies[out.Topic] = log, in.Topic
		}
	}
	for name, c := range map[string]struct {
		spoil func(*History)
		want  []Kind
	}{
		"nothing":                     {func(*History) {}, nil},
		"no loss":                     {func(h *History) { h.Losses = nil }, []Kind{WentBack, Gap, Lost}},
		"every gateway survived":      {func(h *History) { h.Losses[0].Remembered = true }, []Kind{WentBack, Gap, Lost}},
		"a recent record is gone":     {func(h *History) { setLog(unread(h), a2, a3, p1) }, []Kind{Lost}},
		"an old record has moved":     {func(h *History) { h.Writes[a2].Answered = 79 }, []Kind{Lost}},
		"a later record has moved":    {func(h *History) { h.Writes[p2].Sent = 100 }, []Kind{Lost}},
		"a late answer is untrue":     {func(h *History) { h.Writes[p2].Answered = 111 }, []Kind{Lost}},
		"a retry gets the new offset": {func(h *History) { h.Writes[a3].Offset, h.Writes[a3].Answered = Jump+4, 125 }, nil},
		"a record that was only read": {func(h *History) {
			h.Writes[a2].Acknowledged, h.Tenures = false, h.Tenures[:1]
			setLog(h, a3, p1, p2)
		}, []Kind{Lost}},
		"an idempotent record twice":  {func(h *History) { setLog(unread(h), a2, a3, a3, p1, p2) }, []Kind{Duplicated}},
		"a record sent once, twice":   {func(h *History) { setLog(unread(h), a2, a3, p1, p1, p2) }, []Kind{Duplicated}},
		"idempotent records swapped":  {func(h *History) { setLog(unread(h), a3, a2, p1, p2) }, []Kind{Reordered}},
		"plain records swapped":       {func(h *History) { setLog(unread(h), a2, a3, p2, p1) }, []Kind{Reordered}},
		"an offset is given again":    {func(h *History) { h.Writes[ID{"b", 1}] = &Write{Place: Place{in, 4}, Acknowledged: true} }, []Kind{Lost, TwoValues}},
		"a jump of another length":    {func(h *History) { h.Logs[in].All[2].Offset-- }, []Kind{Gap}},
		"an old offset is in the gap": {func(h *History) { h.Writes[t2].Answered = 79 }, []Kind{Lost}},

		"late spools reorder and repeat":   {func(h *History) { h.Losses[0].Searched = 120; setLog(unread(h), a3, a2, a3, p2, p1) }, nil},
		"late spools lose a record":        {func(h *History) { h.Losses[0].Searched = 120; setLog(unread(h), a3, p1, p2) }, []Kind{Lost}},
		"late spools repeat an old record": {func(h *History) { h.Losses[0].Searched = 120; setLog(unread(h), a1, a2, a3, p1, p2) }, []Kind{Duplicated}},
		"late spools repeat a plain one":   {func(h *History) { h.Losses[0].Searched = 120; setLog(unread(h), a2, a3, p1, p1, p2) }, []Kind{Duplicated}},

		"a transaction is not named":     {func(h *History) { h.Losses[0].Aborted = []Identity{{7, 2}} }, []Kind{Lost}},
		"an old transaction is lost":     {func(h *History) { h.Timelines[1].Confirmed = 79 }, []Kind{Lost}},
		"confirmed after it was aborted": {func(h *History) { h.Timelines[1].Confirmed = 111 }, []Kind{Lost}},
		"read, in doubt and not named":   {func(h *History) { h.Transactions[1], h.Losses[0].Aborted = Unknown, nil }, []Kind{AbortedRead}},
		"half a transaction is left": {func(h *History) {
			unread(h).Logs[in].Committed = slices.Insert(h.Logs[in].Committed, 1, Entry{1, t1})
		}, []Kind{Torn}},

		"an old commit is forgotten":      {func(h *History) { h.Fetched[Cursor{"g", in}][1].Offset = 0 }, []Kind{WentBack}},
		"an offset goes back before":      {func(h *History) { h.Fetched[Cursor{"g", in}][0].Offset = 1 }, []Kind{WentBack}},
		"an offset goes back afterwards":  {func(h *History) { h.Fetched[Cursor{"g", in}][1] = Exchange{1, 140, 141} }, []Kind{WentBack}},
		"a group reads every record":      {func(h *History) { h.Subscriptions["g"] = []string{"in"} }, nil},
		"a group skips a salvaged record": {func(h *History) { h.Subscriptions["g"], h.Tenures[1].Reads = []string{"in"}, h.Tenures[1].Reads[2:] }, []Kind{Gap}},
		"an exact copy":                   {copied(a1, a2, a3, p1, p2), nil},
		"a copy of both old and new":      {copied(a1, a2, a2, a3, p1, p2), []Kind{Duplicated}},
		"a copy of an aborted record":     {copied(a1, t1, a2, a3, p1, p2), []Kind{Duplicated}},

		"an old topic is gone":     {func(h *History) { h.Topics["fresh"].Confirmed = 79 }, []Kind{Lost}},
		"a topic has another id":   {func(h *History) { h.Topics["fresh"].Found = "other" }, []Kind{Lost}},
		"a topic's record is gone": {func(h *History) { h.Strays = []ID{n1} }, []Kind{Lost}},
		"a stray record twice":     {func(h *History) { h.Strays = []ID{n1, n2, n2} }, []Kind{Duplicated}},
		"a stray record came late": {func(h *History) { h.Losses[0].Searched, h.Strays = 120, []ID{n2, n1} }, nil},
		"stray records swapped":    {func(h *History) { h.Strays = []ID{n2, n1} }, []Kind{Reordered}},
	} {
		h, found := recovered(), Anomalies{}
		c.spoil(h)
		h.Check(found)
		if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, c.want) {
			t.Errorf("%s: found %q, want %q\n%s", name, got, c.want, found)
		}
	}
}

func TestAReaderMayHaveMissedOnlyWhatCompactionCouldRemoveBeforeALoss(t *testing.T) {
	for name, c := range map[string]struct {
		newer Write
		gap   bool
	}{
		"its key was written before the loss": {Write{Key: "k", Sent: 90}, false},
		"its key was written after the loss":  {Write{Key: "k", Sent: 110}, true},
		"another key was written":             {Write{Key: "other", Sent: 90}, true},
	} {
		h, found := New(), Anomalies{}
		h.Losses = []Loss{{Safe: 80, At: 100, Quiet: 110, Remembered: true}}
		c.newer.Place, c.newer.Acknowledged = Place{keyed, 2}, true
		h.Writes = map[ID]*Write{
			a1: {Place: Place{keyed, 0}, Key: "first", Acknowledged: true},
			a2: {Place: Place{keyed, 1}, Key: "k", Acknowledged: true},
			a3: &c.newer,
		}
		all := []Entry{{0, a1}, {1, a2}, {2, a3}}
		h.Logs[keyed] = &Log{End: 3, Compacted: true, All: all, Committed: all}
		h.Tenures = []*Tenure{{Group: "g", Member: "x", Partition: keyed, Reads: []Entry{all[0], all[2]}}}
		if h.Check(found); (found[Gap] != nil) != c.gap {
			t.Errorf("%s: found %s", name, found)
		}
	}
}
