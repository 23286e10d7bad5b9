package history

import (
	"slices"
	"time"
)

// A Queue is what the members of a share group did with a topic, at read_committed, until the group had finished all of it.
type Queue struct {
	Topic       string
	Deliveries  map[Place][]*Delivery
	DeadLetters map[Place]ID // By the place of the record that each one copies.
}

// A Verdict is a member's acknowledgement of a record.
type Verdict int8

// The verdicts.
const (
	Silent Verdict = iota // The member sent none, or left that to its client as it closed.
	Accepted
	Released
	Rejected
)

// A Delivery is one record in one answer to a fetch. Its times are since the run began.
type Delivery struct {
	Member     string
	ID         ID
	Asked, Got time.Duration // The record was acquired between these two.
	Verdict    Verdict
	Sent       time.Duration // The verdict was not sent before this.
	Confirmed  time.Duration // The verdict had been answered with success by then. It is 0 if it never was.
}

func (d *Delivery) finished() bool {
	return d.Confirmed != 0 && (d.Verdict == Accepted || d.Verdict == Rejected)
}

func (c *checker) checkQueue() {
	if c.Queue == nil {
		return
	}
	for at, id := range c.Queue.DeadLetters {
		c.sawCommitted("the dead-letter topic", at, id)
	}
	for at, deliveries := range c.Queue.Deliveries {
		for _, d := range deliveries {
			c.sawCommitted(d.Member, at, d.ID)
			c.checkStaysFinished(at, d)
			c.checkHeldAlone(at, d)
		}
	}
	for p, log := range c.Logs {
		if p.Topic != c.Queue.Topic {
			continue
		}
		for _, e := range log.Committed {
			c.checkFate(Place{p, e.Offset}, e.ID)
		}
	}
}

// checkFate expects a record to have been accepted, or else to have a dead letter. An acceptance counts even if it was not
// confirmed, since only its answer may have been lost.
func (c *checker) checkFate(at Place, id ID) {
	deliveries := c.Queue.Deliveries[at]
	switch _, lettered := c.Queue.DeadLetters[at]; {
	case lettered:
	case len(deliveries) == 0:
		c.Add(Undelivered, "no member got %s at %s", id, at)
	case !slices.ContainsFunc(deliveries, func(d *Delivery) bool { return d.Verdict == Accepted }):
		c.Add(NoDeadLetter, "%s at %s was delivered %d times and never accepted", id, at, len(deliveries))
	}
}

// checkStaysFinished reports a fetch that got a record, although it began after the record's end had been confirmed.
func (c *checker) checkStaysFinished(at Place, d *Delivery) {
	for _, later := range c.Queue.Deliveries[at] {
		if d.finished() && later.Asked > d.Confirmed {
			c.Add(Redelivered, "%s had finished %s by %v, and %s got it at %v", d.Member, at, d.Confirmed, later.Member, later.Got)
		}
	}
}

// checkHeldAlone reports a record that another member acquired while d's member held it. A member cannot know that it has lost a
// lock, so only a confirmed verdict shows that it held the record from when it got it until it sent that verdict.
func (c *checker) checkHeldAlone(at Place, d *Delivery) {
	deliveries := c.Queue.Deliveries[at]
	// The confirmation shows nothing if the record may already have been finished, since any verdict on such a record can succeed.
	// Nor does it if the member may have acquired the record anew.
	_, lettered := c.Queue.DeadLetters[at]
	if d.Confirmed == 0 || lettered || slices.ContainsFunc(deliveries, func(other *Delivery) bool {
		accepted := other.Verdict == Accepted && other.Sent < d.Confirmed
		anew := other.Member == d.Member && other.Got > d.Got && other.Asked < d.Confirmed
		return other != d && (accepted || anew)
	}) {
		return
	}
	for _, other := range deliveries {
		if other.Asked > d.Got && other.Got < d.Sent {
			c.Add(TwoHolders, "%s got %s at %v, while %s held it from %v to %v", other.Member, at, other.Got, d.Member, d.Got, d.Sent)
		}
	}
}
