package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/silt/silt/internal/show"
)

// A Pattern matches whole names. The zero Pattern matches none.
type Pattern struct{ whole *regexp.Regexp }

// listComma finds the commas that separate alternatives, and steps over those that are escaped or in brackets or braces.
var listComma = regexp.MustCompile(`\\.|\[[^\]]*\]|\{[^}]*\}|\s*,\s*`)

// ParsePattern reads a flag's regular expression. As in MirrorMaker's settings, a comma separates alternatives.
func ParsePattern(flag, text string) (Pattern, error) {
	if text = show.Trim(text); text == "" {
		return Pattern{}, nil
	}
	expression := listComma.ReplaceAllStringFunc(text, func(found string) string {
		if strings.TrimSpace(found) == "," {
			return "|"
		}
		return found
	})
	_, err := regexp.Compile(expression) // Alone first, so that the error quotes what was typed.
	if err != nil {
		return Pattern{}, fmt.Errorf("%s takes a regular expression, in which .* stands for any text: %w", flag, err)
	}
	whole, err := regexp.Compile(`^(?s:` + expression + `)$`)
	return Pattern{whole}, err
}

// Matches reports whether the pattern matches all of name.
func (p Pattern) Matches(name string) bool { return p.whole != nil && p.whole.MatchString(name) }

// A Selection chooses topics.
type Selection struct{ include, exclude Pattern }

// ParseSelection reads --topics and --exclude-topics.
func ParseSelection(topics, exclude string) (s Selection, err error) {
	if s.include, err = ParsePattern("--topics", topics); err != nil {
		return s, err
	}
	if s.include.whole == nil {
		return s, errors.New("--topics is empty; '.*' stands for every topic")
	}
	s.exclude, err = ParsePattern("--exclude-topics", exclude)
	return s, err
}

// Has reports whether a name is selected. Names that begin with two underscores belong to the brokers, and never are.
func (s Selection) Has(name string) bool {
	return s.include.Matches(name) && !s.exclude.Matches(name) && !strings.HasPrefix(name, "__")
}

// Of returns the names of the cluster's selected topics, sorted.
func (s Selection) Of(c Cluster) (names []string) {
	for name, t := range c.Topics {
		if s.Has(name) && !t.Internal {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (p Pattern) String() string {
	if p.whole == nil {
		return "none"
	}
	return p.whole.String()
}

func (s Selection) String() string { return fmt.Sprint(s.include, " without ", s.exclude) }
