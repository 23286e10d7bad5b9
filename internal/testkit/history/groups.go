package history

import (
	"cmp"
	"slices"
)

func (c *checker) checkTenures() {
	read := map[Cursor]map[int64]bool{}
	for _, t := range c.Tenures {
		cursor, who := Cursor{t.Group, t.Partition}, t.Member
		if read[cursor] == nil {
			read[cursor] = map[int64]bool{}
		}
		for i, e := range t.Reads {
			at := Place{t.Partition, e.Offset}
			read[cursor][e.Offset] = true
			c.sawCommitted(who, at, e.ID)
			if w := c.Writes[e.ID]; w != nil && !c.kept(at, e.ID, c.mayForget(w.request())) && !c.forfeited(e.ID) {
				if w.Transaction != 0 && c.Transactions[w.Transaction] != Committed {
					c.Add(AbortedRead, "%s got %s at %s, and its transaction did not commit", who, e.ID, at)
				} else {
					c.Add(Lost, "%s got %s at %s, which is gone", who, e.ID, at)
				}
			}
			if i > 0 {
				c.checkStep(t, t.Reads[i-1].Offset, e.Offset)
			}
		}
	}
	for group, topics := range c.Subscriptions {
		for p, log := range c.Logs {
			if !slices.Contains(topics, p.Topic) {
				continue
			}
			for _, e := range log.Committed {
				if !read[Cursor{group, p}][e.Offset] {
					c.Add(Gap, "group %s never got %s at %s", group, e.ID, Place{p, e.Offset})
				}
			}
		}
	}
}

// checkStep checks two offsets that a member read in a row: the second must be higher, and no committed record may lie between
// them. That is true of compacted logs too, because a record that is in the final log was there all along, unless a loss brought it back.
func (c *checker) checkStep(t *Tenure, from, to int64) {
	committed := cmp.Or(c.Logs[t.Partition], &Log{}).Committed
	i, _ := search(committed, from+1)
	for i < len(committed) && committed[i].Offset < to && c.mayHaveReturned(t.Partition, committed[i]) {
		i++
	}
	if to <= from {
		c.Add(Reordered, "%s went from %s back to %d", t.Member, Place{t.Partition, from}, to)
	} else if i < len(committed) && committed[i].Offset < to {
		c.Add(Gap, "%s went from %s to %d, past %d", t.Member, Place{t.Partition, from}, to, committed[i].Offset)
	}
}

func (c *checker) checkCursors() {
	tenures := map[Cursor][]*Tenure{}
	for _, t := range c.Tenures {
		if cursor := (Cursor{t.Group, t.Partition}); len(t.Commits) > 0 {
			tenures[cursor] = append(tenures[cursor], t)
		}
	}
	for cursor, its := range tenures {
		c.checkOwners(its)
		if c.Fetched[cursor] == nil {
			c.checkProgress(cursor, its)
		}
	}
	for cursor := range c.Fetched {
		c.checkProgress(cursor, tenures[cursor])
	}
}

// checkOwners reports two members that owned a partition at once, which shows as a commit of one that
// succeeded wholly between two commits of the other. It judges by commits and not by reads, because a
// member that is cut off cannot know that it has lost its partitions.
func (c *checker) checkOwners(tenures []*Tenure) {
	for _, a := range tenures {
		first, last := a.Commits[0], a.Commits[len(a.Commits)-1]
		for _, b := range tenures {
			i, _ := slices.BinarySearchFunc(b.Commits, first, func(e, first Exchange) int { return cmp.Compare(e.Began, first.Ended) })
			if a != b && i < len(b.Commits) && b.Commits[i].Ended < last.Began {
				c.Add(TwoOwners, "%s committed %s at %v, while %s had it from %v to %v",
					b.Member, Place{b.Partition, b.Commits[i].Offset}, b.Commits[i].Began, a.Member, first.Ended, last.Began)
			}
		}
	}
}

// checkProgress checks that a group's offset never goes back: no request may set or get
// a lower offset than a request that ended before it began. The exception is an offset that a loss between the two may have undone.
func (c *checker) checkProgress(cursor Cursor, tenures []*Tenure) {
	all := slices.Clone(c.Fetched[cursor])
	for _, t := range tenures {
		all = append(all, t.Commits...)
	}
	ended := slices.SortedFunc(slices.Values(all), func(a, b Exchange) int { return cmp.Compare(a.Ended, b.Ended) })
	slices.SortFunc(all, func(a, b Exchange) int { return cmp.Compare(a.Began, b.Began) })
	const noLoss = -1
	highest := map[int]Exchange{} // By the index of the loss that may undo it.
	for _, e := range all {
		for ; len(ended) > 0 && ended[0].Ended < e.Began; ended = ended[1:] {
			loss := slices.IndexFunc(c.Losses, func(l Loss) bool { return l.mayBelie(request{ended[0].Began, ended[0].Ended, true}) })
			if before, ok := highest[loss]; !ok || ended[0].Offset > before.Offset {
				highest[loss] = ended[0]
			}
		}
		for loss, before := range highest {
			switch {
			case loss != noLoss && e.Began > c.Losses[loss].At:
				delete(highest, loss)
			case e.Offset < before.Offset && (loss == noLoss || e.Ended < c.Losses[loss].At):
				c.Add(WentBack, "group %s had %s at %v, and %d at %v",
					cursor.Group, Place{cursor.Partition, before.Offset}, before.Ended, e.Offset, e.Began)
			}
		}
	}
}
