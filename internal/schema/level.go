package schema

import (
	"fmt"
	"slices"
	"strings"
)

// A Level says which of a subject's versions a new one must be compatible with, and in which direction.
type Level string

// The levels. Backward means that the new schema reads old data, and forward that old schemas read new data.
const (
	None               Level = "NONE"
	Backward           Level = "BACKWARD"
	BackwardTransitive Level = "BACKWARD_TRANSITIVE"
	Forward            Level = "FORWARD"
	ForwardTransitive  Level = "FORWARD_TRANSITIVE"
	Full               Level = "FULL"
	FullTransitive     Level = "FULL_TRANSITIVE"
)

var levels = map[Level]struct{ backward, forward, transitive bool }{
	None:               {},
	Backward:           {backward: true},
	BackwardTransitive: {backward: true, transitive: true},
	Forward:            {forward: true},
	ForwardTransitive:  {forward: true, transitive: true},
	Full:               {backward: true, forward: true},
	FullTransitive:     {backward: true, forward: true, transitive: true},
}

// ParseLevel reads a level's name in any letter case.
func ParseLevel(name string) (Level, error) {
	level := Level(strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(name)), "-", "_"))
	if _, known := levels[level]; !known {
		return "", fmt.Errorf("%.40q is not a compatibility level: use NONE, BACKWARD, FORWARD, FULL, "+
			"BACKWARD_TRANSITIVE, FORWARD_TRANSITIVE or FULL_TRANSITIVE", name)
	}
	return level, nil
}

// A Version is one of a subject's schemas.
type Version struct {
	Number int
	Schema Schema
}

// A Conflict is a finding between a new schema and an earlier version.
type Conflict struct {
	Finding
	Version int
	Forward bool // The earlier version is the reader. Otherwise the new schema is.
}

func (c Conflict) String() string {
	if c.Forward {
		return fmt.Sprintf("version %d cannot read data written with the new schema: %s", c.Version, c.Finding)
	}
	return fmt.Sprintf("the new schema cannot read data written with version %d: %s", c.Version, c.Finding)
}

// Needs returns how many of a subject's newest versions Check looks at, so that a caller need not parse the others.
func (l Level) Needs(versions int) int {
	switch {
	case l == None:
		return 0
	case levels[l].transitive:
		return versions
	}
	return min(versions, 1)
}

// Check returns why candidate may not follow a subject's versions, which are given oldest first.
// It reports only the newest version that has conflicts.
func (l Level) Check(candidate Schema, versions []Version) (conflicts []Conflict) {
	for _, v := range slices.Backward(versions[len(versions)-l.Needs(len(versions)):]) {
		if levels[l].backward {
			for _, f := range candidate.Reads(v.Schema) {
				conflicts = append(conflicts, Conflict{Finding: f, Version: v.Number})
			}
		}
		if levels[l].forward {
			for _, f := range v.Schema.Reads(candidate) {
				conflicts = append(conflicts, Conflict{Finding: f, Version: v.Number, Forward: true})
			}
		}
		if len(conflicts) > 0 {
			break
		}
	}
	return conflicts[:min(len(conflicts), MaxFindings)]
}
