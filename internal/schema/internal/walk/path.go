// Package walk helps the formats to go through schemas and values in bounded time, and to say where they are.
package walk

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/silt/silt/internal/schema"
)

// A Path leads to a field. The nil Path is the value as a whole.
type Path struct {
	parent *Path
	step   string
	isItem bool
}

// Field returns the path of a field, property or key.
func (p *Path) Field(name string) *Path { return &Path{parent: p, step: name} }

// Item returns the path of one item of an array.
func (p *Path) Item(index int) *Path { return &Path{p, strconv.Itoa(index), true} }

// Items returns the path of every item of an array.
func (p *Path) Items() *Path { return &Path{parent: p, isItem: true} }

// String gives a path such as "lines[].price". It leaves out the start of a very long one.
func (p *Path) String() string {
	const maxSteps = 16
	var steps []string
	for ; p != nil && len(steps) < maxSteps; p = p.parent {
		if p.isItem {
			steps = append(steps, "["+p.step+"]")
		} else {
			steps = append(steps, fmt.Sprintf(".%.100s", p.step))
		}
	}
	if p != nil {
		steps = append(steps, "…")
	}
	slices.Reverse(steps)
	return strings.TrimPrefix(strings.Join(steps, ""), ".")
}

// Errorf returns an error that names the path.
func (p *Path) Errorf(format string, args ...any) error {
	if p == nil {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("at %q, %w", p, fmt.Errorf(format, args...))
}

// Finding returns a list of one finding at the path.
func (p *Path) Finding(rule, format string, args ...any) []schema.Finding {
	return []schema.Finding{{Path: p.String(), Rule: rule, Message: fmt.Sprintf(format, args...)}}
}
