package jsonschema

import (
	"cmp"
	"errors"
	"slices"

	lib "github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/silt/silt/internal/schema/internal/walk"
)

// stopped is the panic that ends a validation early, for which the library has no other way.
type stopped struct{ reason error }

// metered runs validations or matches against a budget, and returns the reason if they were stopped.
func (s *Schema) metered(budget *walk.Budget, run func()) (err error) {
	s.validating.Lock()
	defer s.validating.Unlock()
	defer func() {
		switch r := recover().(type) {
		case nil:
		case stopped:
			err = r.reason
		default:
			panic(r)
		}
	}()
	s.budget = budget
	run()
	return nil
}

func (s *Schema) spend(steps int) {
	if !s.budget.Spend(steps) {
		panic(stopped{walk.ErrBudget})
	}
}

// meter makes every visit to a node spend from the budget. It uses the check of the format, which the library
// makes before it follows any subschema. The type and the enum are checked earlier still, so a node's parent pays for those.
func (s *Schema) meter(n *node) {
	perVisit, perMember := 1+len(n.Required)/8+len(n.Dependencies)+len(n.DependentRequired)+len(n.DependentSchemas), 1
	for _, e := range s.nodes[n].edges {
		if e.inPlace {
			perVisit += entryCost(e.to)
		} else {
			perMember = max(perMember, entryCost(e.to))
		}
	}
	asserted := cmp.Or(n.Format, &lib.Format{Validate: func(any) error { return nil }})
	n.Format = &lib.Format{Name: asserted.Name, Validate: func(v any) error {
		switch v := v.(type) {
		case string:
			s.spend(len(v) / 64)
		case []any:
			s.spend(len(v) * perMember)
		case map[string]any:
			s.spend(len(v) * perMember)
		}
		s.spend(perVisit)
		return asserted.Validate(v)
	}}
}

func entryCost(n *node) int {
	if n.Enum == nil {
		return 1
	}
	return 1 + len(n.Enum.Values)/64
}

// check says why the schema refuses a value. The library collects every reason, which can take much memory,
// so it first asks the negated schema, under which the library collects none, and then explains on a small budget.
func (s *Schema) check(v any, budget walk.Budget) error {
	var valid bool
	if err := s.metered(&budget, func() { valid = s.negated.Validate(v) != nil }); err != nil || valid {
		return err
	}
	budget = walk.ForValue(0)
	var refusal error
	if err := s.metered(&budget, func() { refusal = s.root.Validate(v) }); err != nil {
		return errors.New("the value does not fit the schema")
	}
	return explainValidation(refusal)
}

// explainValidation picks the reason that lies deepest in the value.
func explainValidation(err error) error {
	refusal, ok := errors.AsType[*lib.ValidationError](err)
	if !ok {
		return err
	}
	refusal = deepest(refusal)
	var at *walk.Path
	for _, step := range refusal.InstanceLocation {
		at = at.Field(step)
	}
	reason := refusal.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	return at.Errorf("%.300s", withoutBase(reason))
}

func deepest(refusal *lib.ValidationError) *lib.ValidationError {
	best := refusal
	for i, cause := range refusal.Causes {
		cause = deepest(cause)
		order := cmp.Or(cmp.Compare(len(cause.InstanceLocation), len(best.InstanceLocation)),
			slices.Compare(best.InstanceLocation, cause.InstanceLocation))
		if i == 0 || order > 0 {
			best = cause
		}
	}
	return best
}
