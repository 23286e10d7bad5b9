package redo

// stampsPerDraw is the step of the sequence that stamps are drawn from. Whoever draws a number owns those up to the next.
const stampsPerDraw = 64

// spareStamps is the unused part, [next, end), of the highest draw that one of the process's transactions has committed.
type spareStamps struct{ next, end int64 }

func (s *spareStamps) add(drawn int64) {
	if drawn > 0 && drawn >= s.end {
		s.next, s.end = drawn+1, drawn+stampsPerDraw
	}
}

// SpareStamp returns a stamp for a transaction that cannot wait to draw one, or 0 if there is none.
//
// No other transaction gets that stamp. It is below all that are yet to be drawn, and above those of the transactions that this
// process has confirmed. So it suits a transaction that builds only on what those transactions left or found.
func (k *Keeper) SpareStamp() int64 {
	if k == nil {
		return 0
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.spare.next == k.spare.end {
		return 0
	}
	k.spare.next++
	return k.spare.next - 1
}
