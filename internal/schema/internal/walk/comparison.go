package walk

import (
	"slices"

	"github.com/silt/silt/internal/schema"
)

const (
	maxComparisonSteps = 2_000_000
	maxComparisonDepth = 2_000
	stepsPerPair       = 8
)

// A Comparison remembers the findings for pairs of a reader's and a writer's types, which may be recursive.
type Comparison[Pair comparable] struct {
	Budget
	known  map[Pair][]schema.Finding
	passed []Pair // The pairs that have no findings so far, in the order in which they were begun.
	depth  int
}

// NewComparison returns a comparison with a full budget.
func NewComparison[Pair comparable]() *Comparison[Pair] {
	return &Comparison[Pair]{Budget: maxComparisonSteps, known: map[Pair][]schema.Finding{}}
}

// Once returns what compare finds for a pair. A pair that is met again inside itself is assumed to pass,
// so compare must have gone into a field or an item by then.
func (c *Comparison[Pair]) Once(pair Pair, compare func() []schema.Finding) []schema.Finding {
	if c.depth == maxComparisonDepth {
		c.Budget = -1
	}
	if !c.Spend(stepsPerPair) {
		return tooComplex()
	}
	if findings, known := c.known[pair]; known {
		return findings
	}
	start := len(c.passed)
	c.known[pair], c.passed = nil, append(c.passed, pair)
	c.depth++
	findings := slices.Clip(compare())
	c.depth--
	if len(findings) > 0 {
		// The pairs that passed meanwhile may have relied on this one.
		for _, doubtful := range c.passed[start:] {
			delete(c.known, doubtful)
		}
		c.known[pair], c.passed = findings, c.passed[:start]
	}
	return findings
}

// Result returns the findings of the outermost pair, or a refusal if the budget ran out on the way.
func (c *Comparison[Pair]) Result(findings []schema.Finding) []schema.Finding {
	if c.Budget < 0 {
		return tooComplex()
	}
	return findings
}

func tooComplex() []schema.Finding {
	return []schema.Finding{{Rule: schema.RuleTooComplex, Message: "the two schemas take too many steps to compare"}}
}

// Join adds more to findings, without repeats and up to the limit.
func Join(findings, more []schema.Finding) []schema.Finding {
	for _, f := range more {
		if len(findings) < schema.MaxFindings && !slices.Contains(findings, f) {
			findings = append(findings, f)
		}
	}
	return findings
}
