package history

import (
	"cmp"
	"maps"
	"slices"
)

// Check adds all that is wrong with a history to found.
func (h *History) Check(found Anomalies) {
	c := checker{
		History: h, Anomalies: found, values: map[Place]ID{}, visible: map[ID]bool{}, offsets: map[ID][]int64{}, latest: map[key]int64{},
	}
	for p, log := range h.Logs {
		c.checkLog(p, log)
	}
	c.checkTopics()
	c.checkTombstones()
	c.checkWrites()
	c.checkExpiries()
	c.checkTransactions()
	for to, from := range h.Copies {
		c.checkCopy(from, to)
	}
	c.checkTenures()
	c.checkCursors()
	c.checkQueue()
}

type checker struct {
	*History
	Anomalies
	values  map[Place]ID
	visible map[ID]bool    // To read_committed, where it was written.
	offsets map[ID][]int64 // Where it is visible. Only a history with losses has these.
	latest  map[key]int64  // The last committed offset of each key of a compacted log.
}

type key struct {
	Partition
	key string
}

// A stream is one producer's records in one partition.
type stream struct {
	Partition
	producer string
}

// saw checks that everyone agrees on what an offset holds.
func (c *checker) saw(who string, at Place, id ID) {
	if known, ok := c.values[at]; !ok {
		c.values[at] = id
	} else if known != id {
		c.Add(TwoValues, "%s has %s, and %s got %s", at, known, who, id)
	}
}

// sawCommitted is saw for a reader at read_committed.
func (c *checker) sawCommitted(who string, at Place, id ID) {
	c.saw(who, at, id)
	switch w := c.Writes[id]; {
	case w == nil || w.Partition != at.Partition && c.Copies[at.Topic] != w.Topic:
		c.Add(Invented, "%s got %s at %s, where nobody wrote it", who, id, at)
	case w.Transaction != 0 && c.Transactions[w.Transaction] == Aborted:
		c.Add(AbortedRead, "%s got %s at %s", who, id, at)
	}
}

func (c *checker) checkLog(p Partition, log *Log) {
	next := log.Start
	for _, e := range slices.Concat(log.All, []Entry{{Offset: log.End}}) {
		if e.Offset < next || e.Offset > next && !log.Compacted && !c.isJump(e.Offset-next) {
			c.Add(Gap, "%s is followed by offset %d", Place{p, next - 1}, e.Offset)
		}
		next = e.Offset + 1
		if e.Offset != log.End {
			c.saw("the last reader", Place{p, e.Offset}, e.ID)
		}
	}
	last := map[string]int{}
	for _, e := range log.Committed {
		at := Place{p, e.Offset}
		c.sawCommitted("the last reader", at, e.ID)
		w := c.Writes[e.ID]
		if w == nil || w.Partition != p {
			continue
		}
		switch {
		case !w.Idempotent && !w.Once, w.Idempotent && w.Transaction == 0 && c.mayStraggle(w):
		case c.visible[e.ID]:
			c.Add(Duplicated, "%s is also at %s", e.ID, at)
		case w.Idempotent && e.ID.Number < last[e.ID.Producer]:
			c.Add(Reordered, "%s is at %s, after number %d", e.ID, at, last[e.ID.Producer])
		}
		c.visible[e.ID], last[e.ID.Producer] = true, max(e.ID.Number, last[e.ID.Producer])
		if len(c.Losses) > 0 {
			c.offsets[e.ID] = append(c.offsets[e.ID], e.Offset)
		}
		if log.Compacted {
			c.latest[key{p, w.Key}] = e.Offset
		}
	}
}

// holds reports whether a committed record is still at its place, or compaction has replaced it by a later one with its key.
func (c *checker) holds(at Place, id ID) bool {
	log := c.Logs[at.Partition]
	if log == nil {
		return false
	}
	if at.Offset < log.Start {
		return true
	}
	if i, there := search(log.Committed, at.Offset); there {
		return log.Committed[i].ID == id
	}
	latest, compacted := c.latest[key{at.Partition, c.Writes[id].Key}]
	return compacted && latest > at.Offset
}

func search(entries []Entry, offset int64) (int, bool) {
	return slices.BinarySearchFunc(entries, offset, func(e Entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
}

func (c *checker) checkWrites() {
	acknowledged, final := map[stream]int64{}, map[stream]int64{}
	for _, id := range slices.SortedFunc(maps.Keys(c.Writes), func(a, b ID) int { return cmp.Compare(a.Number, b.Number) }) {
		w := c.Writes[id]
		if !w.Acknowledged {
			continue
		}
		s := stream{w.Partition, id.Producer}
		if w.Offset < 0 && !c.locate(id, w, acknowledged[s]) {
			continue
		}
		c.saw("its producer", w.Place, id)
		if !c.owed(id) {
			c.checkUnjumped(id, w)
		} else if !c.kept(w.Place, id, c.mayBelie(w.request())) {
			c.Add(Lost, "%s was acknowledged at %s at %v, and is now at %v", id, w.Place, w.Answered, c.offsets[id])
		}
		if c.mayStraggle(w) {
			continue
		}
		if before, ok := acknowledged[s]; ok && w.Offset <= before {
			c.Add(Reordered, "%s was acknowledged at %s, and the one before it at %d", id, w.Place, before)
		}
		acknowledged[s] = w.Offset
		if offset, known := c.finalOffset(id, w, final[s]); known && !w.Idempotent { // checkLog checks an idempotent producer's order.
			if offset < final[s] {
				c.Add(Reordered, "%s is now at %s, and the one before it at %d", id, Place{w.Partition, offset}, final[s])
			}
			final[s] = offset
		}
	}
}

// owed reports whether an acknowledged write must be visible to read_committed.
func (c *checker) owed(id ID) bool {
	w := c.Writes[id]
	return w.Transaction == 0 || c.Transactions[w.Transaction] == Committed && !c.forfeited(id)
}

// locate finds the offset of a write that was acknowledged without one, and reports whether the write is in the log. A
// missing write is lost, unless its transaction did not commit or compaction can have removed it. For that, a record with
// its key must come after previous, the offset of the producer's previous write.
func (c *checker) locate(id ID, w *Write, previous int64) bool {
	if log := c.Logs[w.Partition]; log != nil {
		if i := slices.IndexFunc(log.All, func(e Entry) bool { return e.ID == id }); i >= 0 {
			w.Offset = log.All[i].Offset
			return true
		}
	}
	replaced := c.latest[key{w.Partition, w.Key}] > previous
	if !replaced && c.owed(id) {
		c.Add(Lost, "%s was acknowledged without an offset", id)
	}
	return false
}

// checkTransactions reports transactions of which only some records are visible. A record that
// compaction may have removed counts as neither present nor absent.
func (c *checker) checkTransactions() {
	present, absent := map[int]ID{}, map[int]ID{}
	for id, w := range c.Writes {
		switch {
		case w.Transaction == 0:
		case c.visible[id]:
			present[w.Transaction] = id
		case !c.holds(w.Place, id):
			absent[w.Transaction] = id
		}
	}
	for transaction, id := range present {
		if other, torn := absent[transaction]; torn {
			c.Add(Torn, "%s is committed and %s is not", id, other)
		}
	}
}

// checkCopy expects each partition of a copy to have the records of the original's, once and in order.
func (c *checker) checkCopy(from, to string) {
	for p, original := range c.Logs {
		if p.Topic != from {
			continue
		}
		owed := map[ID]int{}
		for _, e := range original.Committed {
			owed[e.ID]++
		}
		copied := cmp.Or(c.Logs[Partition{to, p.Index}], &Log{}).Committed
		for _, e := range copied {
			if owed[e.ID]--; owed[e.ID] < 0 {
				c.Add(Duplicated, "%s was copied once too often, to %s[%d]@%d", e.ID, to, p.Index, e.Offset)
			}
		}
		even := true
		for id, n := range owed {
			even = even && n == 0
			if n > 0 {
				c.Add(Lost, "%s was never copied to %s", id, to)
			}
		}
		if even && !slices.EqualFunc(original.Committed, copied, func(a, b Entry) bool { return a.ID == b.ID }) {
			c.Add(Reordered, "%s[%d] has its original's records in another order", to, p.Index)
		}
	}
}
