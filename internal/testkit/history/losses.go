package history

import (
	"slices"
	"time"
)

// Jump is how far a partition's head moves when Postgres has lost commits that nobody remembers.
const Jump = 1_000_000_000_000

// A Loss is a moment at which Postgres lost commits. Its times count from when the run began.
type Loss struct {
	// Safe ends the time whose decisions must come back exactly.
	Safe time.Duration
	// At is when Postgres was gone. It decided no request that began later.
	At time.Duration
	// Quiet is when the last answers that it decided had reached their clients. A later answer must be true.
	Quiet time.Duration
	// Remembered says that every gateway survived and healed the database. Such a loss excuses nothing.
	Remembered bool
	// Searched is set if the recovery had to do without two spools or more. It is when the last of them had been searched.
	Searched time.Duration
	// Aborted has the transactions that a restore's report or a healer's log named.
	Aborted []Identity
}

// An Identity is the producer id and epoch that a transaction's batches carry.
type Identity struct {
	Producer int64
	Epoch    int16
}

// A Transaction is what decides whether a loss may have taken a transaction.
type Transaction struct {
	Identity
	Began, Confirmed time.Duration // Confirmed counts only if its outcome is Committed.
}

// A Topic was created shortly before a loss, and looked up after it.
type Topic struct {
	Began, Confirmed time.Duration // The request that created it.
	Created, Found   string        // Its id and configs. Found is empty if the topic is gone.
}

// A request is when something was asked for, and when the client heard that it was done.
type request struct {
	began, ended time.Duration
	answered     bool
}

func (w *Write) request() request { return request{w.Sent, w.Answered, w.Acknowledged} }

// mayForget reports whether the loss may have undone what the request did.
func (l Loss) mayForget(r request) bool {
	return !l.Remembered && r.began < l.At && (!r.answered || r.ended >= l.Safe)
}

// mayBelie reports whether the loss may also have made the request's answer untrue.
func (l Loss) mayBelie(r request) bool { return l.mayForget(r) && r.ended <= l.Quiet }

func (c *checker) mayForget(r request) bool {
	return slices.ContainsFunc(c.Losses, func(l Loss) bool { return l.mayForget(r) })
}

func (c *checker) mayBelie(r request) bool {
	return slices.ContainsFunc(c.Losses, func(l Loss) bool { return l.mayBelie(r) })
}

// mayStraggle reports whether a write may be out of order or repeated, because it or its neighbours came back late.
func (c *checker) mayStraggle(w *Write) bool {
	return slices.ContainsFunc(c.Losses, func(l Loss) bool { return w.Sent < l.Searched && (!w.Acknowledged || w.Answered >= l.Safe) })
}

// mayHaveReturned reports whether key compaction may have removed a record, in work that a loss has undone.
func (c *checker) mayHaveReturned(p Partition, e Entry) bool {
	old := c.Writes[e.ID]
	if old == nil || !c.Logs[p].Compacted || len(c.Losses) == 0 {
		return false
	}
	lastLoss := c.Losses[len(c.Losses)-1].At
	for _, w := range c.Writes {
		if w.Partition == p && w.Key == old.Key && w.Sent < lastLoss && w.Acknowledged && w.Offset > e.Offset {
			return true
		}
	}
	return false
}

// isJump reports whether losses explain a run of unused offsets.
func (c *checker) isJump(length int64) bool {
	return length%Jump == 0 && slices.ContainsFunc(c.Losses, func(l Loss) bool { return !l.Remembered })
}

// forfeited reports whether a write is invisible because a loss has aborted its transaction, and has named it.
func (c *checker) forfeited(id ID) bool {
	number := c.Writes[id].Transaction
	t := c.Timelines[number]
	if t == nil || c.visible[id] {
		return false
	}
	end := request{began: t.Began}
	if c.Transactions[number] == Committed {
		end.ended, end.answered = t.Confirmed, true
	}
	return slices.ContainsFunc(c.Losses, func(l Loss) bool { return l.mayBelie(end) && slices.Contains(l.Aborted, t.Identity) })
}

// movedFrom returns the offsets behind a jump that hold a record which is no longer at the given place.
func (c *checker) movedFrom(at Place, id ID) []int64 {
	offsets := c.offsets[id]
	if i := slices.IndexFunc(offsets, func(offset int64) bool { return offset/Jump > at.Offset/Jump }); i >= 0 && !slices.Contains(offsets, at.Offset) {
		return offsets[i:]
	}
	return nil
}

// kept is like holds, for a record that someone was told of. If excused is set, the record may instead have moved behind a jump,
// or to another topic because its own is gone.
func (c *checker) kept(at Place, id ID, excused bool) bool {
	switch {
	case c.movedFrom(at, id) != nil:
		return excused
	case c.Logs[at.Partition] == nil:
		return excused && slices.Contains(c.Strays, id)
	}
	return c.holds(at, id)
}

// checkUnjumped checks that an offset which must come back exactly has not been jumped over. For a record that is committed, kept
// checks more than that.
func (c *checker) checkUnjumped(id ID, w *Write) {
	log := c.Logs[w.Partition]
	if log == nil || log.Compacted || w.Offset < log.Start || c.mayBelie(w.request()) {
		return
	}
	if i, there := search(log.All, w.Offset); !there && i < len(log.All) && log.All[i].Offset/Jump > w.Offset/Jump {
		c.Add(Lost, "%s was acknowledged at %s, which is in a gap", id, w.Place)
	}
}

// finalOffset returns where an acknowledged record is in the end. Of several copies that have moved, it picks the first after previous.
func (c *checker) finalOffset(id ID, w *Write, previous int64) (offset int64, known bool) {
	moved := c.movedFrom(w.Place, id)
	if moved == nil {
		return w.Offset, slices.Contains(c.offsets[id], w.Offset)
	}
	i, _ := slices.BinarySearch(moved, previous+1)
	return moved[min(i, len(moved)-1)], true
}

// checkTopics checks the topics that were new at a loss, and the records that came back without their topic.
func (c *checker) checkTopics() {
	for name, t := range c.Topics {
		if t.Found != t.Created && (t.Found != "" || !c.mayBelie(request{t.Began, t.Confirmed, true})) {
			c.Add(Lost, "topic %s was created as %q, and is now %q", name, t.Created, t.Found)
		}
	}
	last := map[stream]int{}
	for _, id := range c.Strays {
		w := c.Writes[id]
		if w == nil {
			c.Add(Invented, "%s is in a recovered topic, and nobody wrote it", id)
			continue
		}
		switch s := (stream{w.Partition, id.Producer}); {
		case c.visible[id]:
			c.Add(Duplicated, "%s is also in a recovered topic", id)
		case id.Number < last[s] && !c.mayStraggle(w):
			c.Add(Reordered, "%s is in a recovered topic after number %d", id, last[s])
		default:
			c.visible[id], last[s] = true, id.Number
		}
	}
}
