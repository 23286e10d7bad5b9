package history

import (
	"maps"
	"slices"
	"testing"
)

// soundQueue returns a history in which x has accepted every record of a topic. It held each from 12 to 20, and was answered at 22.
func soundQueue() *History {
	h := sound()
	h.Queue = &Queue{Topic: in.Topic, Deliveries: map[Place][]*Delivery{}, DeadLetters: map[Place]ID{}}
	for _, e := range h.Logs[in].Committed {
		h.Queue.Deliveries[Place{in, e.Offset}] = []*Delivery{{Member: "x", ID: e.ID, Asked: 10, Got: 12, Verdict: Accepted, Sent: 20, Confirmed: 22}}
	}
	return h
}

func TestEachAnomalyOfAQueueIsFoundAndNoOther(t *testing.T) {
	at := Place{in, 0}
	first := func(q *Queue) *Delivery { return q.Deliveries[at][0] }
	also := func(q *Queue, d Delivery) {
		d.ID = a1
		q.Deliveries[at] = append(q.Deliveries[at], &d)
	}
	meanwhile, afterwards := Delivery{Member: "y", Asked: 14, Got: 16}, Delivery{Member: "y", Asked: 30, Got: 32, Verdict: Accepted, Sent: 34}
	for name, c := range map[string]struct {
		spoil func(*Queue)
		want  []Kind
	}{
		"nothing":                         {func(*Queue) {}, nil},
		"again after an acceptance":       {func(q *Queue) { also(q, afterwards) }, []Kind{Redelivered}},
		"again after a rejection":         {func(q *Queue) { first(q).Verdict = Rejected; also(q, afterwards) }, []Kind{Redelivered}},
		"again after a release":           {func(q *Queue) { first(q).Verdict = Released; also(q, afterwards) }, nil},
		"again after a lost answer":       {func(q *Queue) { first(q).Confirmed = 0; also(q, afterwards) }, nil},
		"an earlier fetch answered late":  {func(q *Queue) { also(q, Delivery{Member: "y", Asked: 1, Got: 32}) }, nil},
		"skipped":                         {func(q *Queue) { delete(q.Deliveries, at) }, []Kind{Undelivered}},
		"given up after lost fetches":     {func(q *Queue) { delete(q.Deliveries, at); q.DeadLetters[at] = a1 }, nil},
		"rejected, with its letter":       {func(q *Queue) { first(q).Verdict, q.DeadLetters[at] = Rejected, a1 }, nil},
		"rejected, without a letter":      {func(q *Queue) { first(q).Verdict = Rejected }, []Kind{NoDeadLetter}},
		"released, and never seen again":  {func(q *Queue) { first(q).Verdict = Released }, []Kind{NoDeadLetter}},
		"a letter with another's value":   {func(q *Queue) { q.DeadLetters[at] = a2 }, []Kind{TwoValues}},
		"an aborted record":               {func(q *Queue) { q.Deliveries[Place{in, 7}] = []*Delivery{{ID: t3}} }, []Kind{AbortedRead}},
		"acquired while another holds it": {func(q *Queue) { also(q, meanwhile) }, []Kind{TwoHolders}},
		"acquired after a lost lock":      {func(q *Queue) { first(q).Confirmed = 0; also(q, meanwhile) }, nil},
		"lost, and given up meanwhile":    {func(q *Queue) { also(q, meanwhile); q.DeadLetters[at] = a1 }, nil},
		"lost, and acquired anew":         {func(q *Queue) { also(q, meanwhile); also(q, Delivery{Member: "x", Asked: 17, Got: 18}) }, nil},
		"lost, and accepted meanwhile": {func(q *Queue) {
			also(q, Delivery{Member: "y", Asked: 14, Got: 16, Verdict: Accepted, Sent: 17, Confirmed: 18})
		}, nil},
	} {
		h, found := soundQueue(), Anomalies{}
		c.spoil(h.Queue)
		h.Check(found)
		if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, c.want) {
			t.Errorf("%s: found %q, want %q", name, got, c.want)
		}
	}
}
