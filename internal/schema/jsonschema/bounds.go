package jsonschema

import (
	"math"
	"math/big"

	"github.com/silt/silt/internal/schema/internal/walk"
)

// A bound is a lower bound. An upper bound is kept as the lower bound of the negated numbers.
type bound struct {
	at        *big.Rat // Nil if there is none.
	exclusive bool
}

func (b bound) stricterThan(other bound) bool {
	if b.at == nil || other.at == nil {
		return b.at != nil
	}
	order := b.at.Cmp(other.at)
	return order > 0 || order == 0 && b.exclusive && !other.exclusive
}

// tighten takes in another bound. Among integers, it becomes the least integer allowed.
func (b *bound) tighten(other bound, kind kinds) {
	if other.at != nil && kind == kindInteger && (other.exclusive || !other.at.IsInt()) {
		floor := new(big.Int).Div(other.at.Num(), other.at.Denom())
		other = bound{at: new(big.Rat).SetInt(floor.Add(floor, big.NewInt(1)))}
	}
	if other.stricterThan(*b) {
		*b = other
	}
}

func negated(n *big.Rat) *big.Rat {
	if n == nil {
		return nil
	}
	return new(big.Rat).Neg(n)
}

type numberRange struct{ lower, upper bound }

func rangeOf(w writerCase) (r numberRange) {
	for _, n := range w.all {
		r.lower.tighten(bound{n.Minimum, false}, w.kind)
		r.lower.tighten(bound{n.ExclusiveMinimum, true}, w.kind)
		r.upper.tighten(bound{negated(n.Maximum), false}, w.kind)
		r.upper.tighten(bound{negated(n.ExclusiveMaximum), true}, w.kind)
	}
	return r
}

func (r numberRange) isEmpty() bool {
	if r.lower.at == nil || r.upper.at == nil {
		return false
	}
	order := r.lower.at.Cmp(negated(r.upper.at))
	return order > 0 || order == 0 && (r.lower.exclusive || r.upper.exclusive)
}

func readsNumbers(r *node, w writerCase, at *walk.Path) (found findings) {
	read, written := rangeOf(writerCase{[]*node{r}, w.kind}), rangeOf(w)
	if read.lower.stricterThan(written.lower) {
		found = at.Finding(RuleRangeNarrowed, "the writer allows numbers below the reader's minimum")
	}
	if read.upper.stricterThan(written.upper) {
		found = walk.Join(found, at.Finding(RuleRangeNarrowed, "the writer allows numbers above the reader's maximum"))
	}
	if r.MultipleOf == nil {
		return found
	}
	divides := func(step *big.Rat) bool { return step != nil && new(big.Rat).Quo(step, r.MultipleOf).IsInt() }
	if w.kind == kindInteger && divides(big.NewRat(1, 1)) || w.any(func(n *node) bool { return divides(n.MultipleOf) }) {
		return found
	}
	return walk.Join(found, added("multipleOf", at))
}

// sizeKeywords returns a node's limits on the size of a string, an array or an object, and the end of their names.
func sizeKeywords(n *node, kind kinds) (least, most *int, suffix string) {
	switch kind {
	case kindString:
		return n.MinLength, n.MaxLength, "Length"
	case kindArray:
		return n.MinItems, n.MaxItems, "Items"
	}
	return n.MinProperties, n.MaxProperties, "Properties"
}

func sizesOf(w writerCase) (least, most int) {
	most = math.MaxInt
	for _, n := range w.all {
		lower, upper, _ := sizeKeywords(n, w.kind)
		if lower != nil {
			least = max(least, *lower)
		}
		if upper != nil {
			most = min(most, *upper)
		}
		if w.kind == kindObject {
			least = max(least, len(n.Required))
		}
		if prefix, rest := itemsOf(n); w.kind == kindArray && rest != nil && kindsOf(rest) == 0 {
			most = min(most, len(prefix))
		}
	}
	return least, most
}

func readsSizes(r *node, w writerCase, at *walk.Path) (found findings) {
	least, most := sizesOf(w)
	lower, upper, suffix := sizeKeywords(r, w.kind)
	if lower != nil && *lower > least {
		found = at.Finding(RuleSizeNarrowed, "the reader's min%s is %d, and the writer allows less", suffix, *lower)
	}
	if upper != nil && *upper < most {
		found = walk.Join(found, at.Finding(RuleSizeNarrowed, "the reader's max%s is %d, and the writer allows more", suffix, *upper))
	}
	return found
}

func readsStrings(r *node, w writerCase, at *walk.Path) findings {
	found := readsSizes(r, w, at)
	if patternOf(r) != "" && !w.any(func(n *node) bool { return patternOf(n) == patternOf(r) }) {
		found = walk.Join(found, added("pattern", at))
	}
	if formatOf(r) != "" && !w.any(func(n *node) bool { return formatOf(n) == formatOf(r) }) {
		found = walk.Join(found, added("format", at))
	}
	return found
}
