package history

import (
	"maps"
	"time"
)

// An Expiry is one observation of a log's start, which retention moves forward.
type Expiry struct {
	Partition Partition
	Start     int64
	// OldEnough is a time since the run began. At this observation, retention may have removed only records that were sent by then.
	OldEnough time.Duration
}

// checkExpiries expects retention to have taken no record that was too young.
// It looks at the last record before each start, since those before it were sent earlier.
func (c *checker) checkExpiries() {
	acknowledged := map[Place]ID{}
	for id, w := range c.Writes {
		if w.Acknowledged {
			acknowledged[w.Place] = id
		}
	}
	for _, e := range c.Expiries {
		at := Place{e.Partition, e.Start - 1}
		if id, ok := acknowledged[at]; ok && c.Writes[id].Sent > e.OldEnough {
			c.Add(Lost, "%s at %s expired %v too early", id, at, c.Writes[id].Sent-e.OldEnough)
		}
	}
}

// checkTombstones lets a tombstone explain why it and the earlier records of its key are gone.
// Once a tombstone has gone, none of those records may be its key's last.
func (c *checker) checkTombstones() {
	kept := maps.Clone(c.latest)
	removed := map[key]int64{} // The offset of each key's last tombstone that is no longer in its log.
	for _, w := range c.Writes {
		log := c.Logs[w.Partition]
		if !w.Tombstone || !w.Acknowledged || log == nil {
			continue
		}
		k := key{w.Partition, w.Key}
		c.latest[k] = max(c.latest[k], w.Offset+1)
		if _, there := search(log.Committed, w.Offset); !there {
			removed[k] = max(removed[k], w.Offset)
		}
	}
	for k, tombstone := range removed {
		if last, ok := kept[k]; ok && last < tombstone {
			c.Add(Undeleted, "key %q is back at %s, since its tombstone at %d has gone", k.key, Place{k.Partition, last}, tombstone)
		}
	}
}
