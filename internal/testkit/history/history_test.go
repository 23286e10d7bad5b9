package history

import (
	"maps"
	"slices"
	"testing"
)

var (
	in, out, keyed = Partition{"in", 0}, Partition{"out", 0}, Partition{"keyed", 0}
	a1, a2, p1     = ID{"a", 1}, ID{"a", 2}, ID{"plain", 1}
	t1, t2, t3     = ID{"t", 1}, ID{"t", 2}, ID{"t", 3}
	k1, k2         = ID{"k", 1}, ID{"k", 2}
)

// sound returns a history without anomalies. It has a plain record twice, a transaction in doubt that committed,
// one that aborted, a compacted key, and a group whose second member reads a record again.
func sound() *History {
	h := New()
	h.Writes = map[ID]*Write{
		a1: {Place: Place{in, 0}, Acknowledged: true, Idempotent: true},
		a2: {Place: Place{in, 1}, Acknowledged: true, Idempotent: true},
		p1: {Place: Place{in, 3}, Acknowledged: true},
		t1: {Place: Place{in, 4}, Acknowledged: true, Idempotent: true, Transaction: 1},
		t2: {Place: Place{in, 5}, Acknowledged: true, Idempotent: true, Transaction: 1},
		t3: {Place: Place{in, 7}, Acknowledged: true, Idempotent: true, Transaction: 2},
		k1: {Place: Place{keyed, 0}, Key: "k", Acknowledged: true, Idempotent: true},
		k2: {Place: Place{keyed, 1}, Key: "k", Acknowledged: true, Idempotent: true},
	}
	h.Transactions = map[int]Outcome{1: Unknown, 2: Aborted}
	committed := []Entry{{0, a1}, {1, a2}, {2, p1}, {3, p1}, {4, t1}, {5, t2}}
	h.Logs = map[Partition]*Log{
		in:    {End: 9, Committed: committed, All: slices.Concat(committed, []Entry{{6, ID{}}, {7, t3}, {8, ID{}}})},
		out:   {End: 6, Committed: slices.Clone(committed), All: slices.Clone(committed)},
		keyed: {End: 2, Compacted: true, Committed: []Entry{{1, k2}}, All: []Entry{{1, k2}}},
	}
	h.Tenures = []*Tenure{
		{Group: "g", Member: "x", Partition: in, Reads: slices.Clone(committed[:3]), Commits: []Exchange{{1, 10, 11}, {2, 20, 21}}},
		{Group: "g", Member: "y", Partition: in, Reads: slices.Clone(committed[2:]), Commits: []Exchange{{6, 30, 31}}},
		{Group: "g", Member: "y", Partition: keyed, Reads: []Entry{{0, k1}, {1, k2}}},
	}
	h.Fetched[Cursor{"g", in}] = []Exchange{{-1, 0, 12}, {2, 25, 35}, {6, 40, 41}}
	h.Subscriptions["g"], h.Copies["out"] = []string{"in", "keyed"}, "in"
	return h
}

func TestEachAnomalyIsFoundAndNoOther(t *testing.T) {
	// alone removes the groups and the copy from the history, and returns the one log that is left.
	alone := func(h *History) *Log {
		h.Tenures, h.Subscriptions, h.Copies = nil, nil, nil
		delete(h.Logs, out)
		return h.Logs[in]
	}
	add := func(l *Log, id ID) {
		l.All, l.Committed, l.End = append(l.All, Entry{l.End, id}), append(l.Committed, Entry{l.End, id}), l.End+1
	}
	// deleteKey makes the key's second record a tombstone, which is gone, and leaves only the given records.
	deleteKey := func(h *History, left ...Entry) {
		h.Writes[k2].Tombstone, h.Logs[keyed].All, h.Logs[keyed].Committed = true, left, left
	}
	for name, c := range map[string]struct {
		spoil func(*History)
		want  Kind
	}{
		"nothing":                     {func(*History) {}, ""},
		"an acknowledged record":      {func(h *History) { h.Writes[ID{"a", 3}] = &Write{Place: Place{in, 9}, Acknowledged: true} }, Lost},
		"no offset in the answer":     {func(h *History) { h.Writes[a1].Offset, h.Writes[k1].Offset = -1, -1 }, ""},
		"no offset, and no record":    {func(h *History) { h.Writes[ID{"a", 3}] = &Write{Place: Place{in, -1}, Acknowledged: true} }, Lost},
		"a key's last record":         {func(h *History) { h.Writes[k1].Key = "other" }, Lost},
		"a key and its tombstone":     {func(h *History) { deleteKey(h) }, ""},
		"a tombstone without its key": {func(h *History) { deleteKey(h, Entry{0, k1}) }, Undeleted},
		"an old record expires":       {func(h *History) { h.Writes[a1].Sent, h.Expiries = 5, []Expiry{{in, 1, 5}} }, ""},
		"a young record expires":      {func(h *History) { h.Writes[a1].Sent, h.Expiries = 6, []Expiry{{in, 1, 5}} }, Lost},
		"a confirmed commit":          {func(h *History) { h.Transactions[2] = Committed }, Lost},
		"a record never copied":       {func(h *History) { h.Logs[out].Committed = h.Logs[out].Committed[1:] }, Lost},
		"an idempotent record twice":  {func(h *History) { add(alone(h), a2) }, Duplicated},
		"a record copied twice":       {func(h *History) { add(h.Logs[out], a2) }, Duplicated},
		"a late idempotent record": {func(h *History) {
			h.Writes[ID{"a", 0}] = &Write{Place: Place{in, 0}, Idempotent: true}
			add(alone(h), ID{"a", 0})
		}, Reordered},
		"a reader that goes back":      {func(h *History) { h.Tenures[0].Reads = append(h.Tenures[0].Reads, Entry{1, a2}) }, Reordered},
		"a marker for a record":        {func(h *History) { h.Writes[t3].Offset = 6 }, TwoValues},
		"a hole":                       {func(h *History) { h.Logs[in].All = slices.Delete(h.Logs[in].All, 6, 7) }, Gap},
		"a short log":                  {func(h *History) { h.Logs[in].End++ }, Gap},
		"a reader that skips":          {func(h *History) { h.Subscriptions, h.Tenures[0].Reads = nil, []Entry{{0, a1}, {2, p1}} }, Gap},
		"a skip between members":       {func(h *History) { h.Tenures[1].Reads = h.Tenures[1].Reads[2:] }, Gap},
		"a record from nowhere":        {func(h *History) { add(alone(h), ID{"nobody", 1}) }, Invented},
		"an aborted record":            {func(h *History) { h.Tenures[1].Reads = append(h.Tenures[1].Reads, Entry{7, t3}) }, AbortedRead},
		"an abort that committed":      {func(h *History) { h.Transactions[1] = Aborted }, AbortedRead},
		"half a transaction":           {func(h *History) { l := alone(h); l.Committed = l.Committed[:5] }, Torn},
		"a forgotten commit":           {func(h *History) { h.Fetched[Cursor{"g", in}][2].Offset = 2 }, WentBack},
		"commits that take it in turn": {func(h *History) { h.Tenures[0].Commits = append(h.Tenures[0].Commits, Exchange{6, 50, 51}) }, TwoOwners},
	} {
		h, found := sound(), Anomalies{}
		c.spoil(h)
		h.Check(found)
		if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, slices.DeleteFunc([]Kind{c.want}, func(k Kind) bool { return k == "" })) {
			t.Errorf("%s: found %q, want %q", name, got, c.want)
		}
	}
}
