package jsonschema

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"

	lib "github.com/santhosh-tekuri/jsonschema/v6"
)

// maxPatternSize bounds a pattern with its repetitions written out.
const maxPatternSize = 20_000

var (
	unicodeEscape = regexp.MustCompile(`\\\\|\\u[0-9a-fA-F]{4}`)

	// JavaScript accepts some of what Go refuses for these reasons, such as lookaheads and backreferences.
	otherDialect = []syntax.ErrorCode{
		syntax.ErrInvalidPerlOp, syntax.ErrInvalidEscape, syntax.ErrInvalidNamedCapture,
		syntax.ErrInvalidRepeatSize, syntax.ErrInvalidCharRange,
	}
)

// A pattern is a regular expression that is matched in linear time, against its schema's budget.
// One that needs backtracking can be registered and compared by its text, but it stops a validation that reaches it.
type pattern struct {
	owner         *Schema
	source, forGo string
	size          int // Zero if it cannot be matched.
	compiled      *regexp.Regexp
}

func (s *Schema) parsePattern(source string) (lib.Regexp, error) {
	p := &pattern{owner: s, source: source}
	p.forGo = unicodeEscape.ReplaceAllStringFunc(source, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		return `\x{` + escape[2:] + `}`
	})
	tree, err := syntax.Parse(p.forGo, syntax.Perl)
	if refusal, ok := errors.AsType[*syntax.Error](err); ok && slices.Contains(otherDialect, refusal.Code) {
		return p, nil
	}
	if err != nil {
		return nil, err
	}
	if size := expandedSize(tree); size <= maxPatternSize {
		p.size = size
	}
	return p, nil
}

func expandedSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		size += expandedSize(part)
	}
	return min(size*max(tree.Min, tree.Max, 1), maxPatternSize+1)
}

func (p *pattern) String() string { return p.source }

// MatchString may be called only inside [Schema.metered].
func (p *pattern) MatchString(text string) bool {
	if p.size == 0 {
		panic(stopped{fmt.Errorf("the pattern %.100q cannot be checked: it is too large, or is not in RE2's syntax", p.source)})
	}
	p.owner.spend(1 + p.size*len(text)/256)
	if p.compiled == nil {
		p.owner.spend(p.size)
		p.compiled = regexp.MustCompile(p.forGo)
	}
	return p.compiled.MatchString(text)
}
