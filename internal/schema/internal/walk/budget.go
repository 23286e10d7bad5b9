package walk

import "errors"

// ErrBudget says that a Budget has run out.
var ErrBudget = errors.New("it takes too many steps under this schema")

// A Budget is the number of steps that some work may still take. Types that refer to each other
// can make a few bytes stand for billions of values, so limits on size do not bound the work.
type Budget int

// ForValue returns the budget for encoding or decoding a value of some bytes.
func ForValue(bytes int) Budget { return Budget(min(100_000+32*bytes, 8_000_000)) }

// Spend takes steps, and reports whether there were enough.
func (b *Budget) Spend(steps int) bool {
	*b -= Budget(steps)
	return *b >= 0
}

// SpendText takes the steps for copying or comparing some bytes.
func (b *Budget) SpendText(bytes int) bool { return b.Spend(1 + bytes/16) }
