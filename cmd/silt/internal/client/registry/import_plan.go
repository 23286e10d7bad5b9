package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/internal/schema/formats"
)

type versionKey struct {
	subject string
	version int
}

func (v Version) key() versionKey { return versionKey{v.Subject, v.Version} }

// A snapshot is what a registry holds, or the part of that which an import is about.
type snapshot struct {
	versions map[versionKey]Version
	schemas  map[int]Version   // Only their contents count.
	levels   map[string]string // By subject, with Global among them. A subject that has no level of its own has "".
	erased   map[int]bool      // The source's ids that the target once gave to other schemas.
}

func (c *Client) snapshot(ctx context.Context, subjects []string) (snapshot, error) {
	s := snapshot{versions: map[versionKey]Version{}, schemas: map[int]Version{}}
	lists, err := Each(ctx, subjects, c.Versions)
	if err != nil {
		return s, err
	}
	for _, v := range slices.Concat(lists...) {
		s.versions[v.key()], s.schemas[v.ID] = v, v
	}
	s.levels, err = byItem(ctx, append([]string{Global}, subjects...), func(ctx context.Context, subject string) (string, error) {
		return c.Own(ctx, Level, subject)
	})
	return s, err
}

// byItem is Each with the answers in a map.
func byItem[Item comparable, Answer any](ctx context.Context, items []Item, ask func(context.Context, Item) (Answer, error)) (map[Item]Answer, error) {
	answers, err := Each(ctx, items, ask)
	found := make(map[Item]Answer, len(items))
	for i, item := range items {
		found[item] = answers[i]
	}
	return found, err
}

// addIDs adds the schemas that the registry has under these ids, in whichever subjects.
func (c *Client) addIDs(ctx context.Context, s snapshot, ids []int) error {
	ids = slices.DeleteFunc(ids, func(id int) bool { return s.schemas[id].ID == id })
	found, err := Each(ctx, ids, func(ctx context.Context, id int) (held Version, _ error) {
		err := c.Do(ctx, http.MethodGet, fmt.Sprintf("/schemas/ids/%d", id), nil, &held)
		if Missing(err) {
			err = nil
		}
		return held, err
	})
	for i, held := range found {
		if held.Schema.Schema != "" {
			s.schemas[ids[i]] = held
		}
	}
	return err
}

// erasedIDs says of each of the source's ids that the target does not serve whether it once named another schema there.
func (c *Client) erasedIDs(ctx context.Context, from, to snapshot) (map[int]bool, error) {
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(from.schemas)), func(id int) bool {
		_, served := to.schemas[id]
		return served
	})
	return byItem(ctx, ids, func(ctx context.Context, id int) (bool, error) {
		stored, valid := from.asStored(from.schemas[id])
		if !valid {
			return false, nil // The plan has a conflict for it anyway.
		}
		var answer struct{ Taken bool }
		err := c.Do(ctx, http.MethodPost, fmt.Sprintf("/schemas/ids/%d/check", id), stored, &answer)
		if refused, answered := errors.AsType[*sr.ResponseError](err); answered && refused.StatusCode == http.StatusNotFound {
			return false, nil // Only Silt has this route.
		}
		return answer.Taken, err
	})
}

// asStored returns a version's schema as Silt would store it, which is with the ids that its references lead to.
func (s snapshot) asStored(v Version) (_ map[string]any, valid bool) {
	var references []map[string]any
	for _, ref := range v.References {
		id := s.versions[versionKey{ref.Subject, ref.Version}].ID
		references = append(references, map[string]any{"name": ref.Name, "subject": ref.Subject, "version": ref.Version, "id": id})
	}
	text, err := s.storedText(v.Schema)
	return map[string]any{"schemaType": v.Type, "schema": text, "references": references, "metadata": v.Metadata, "ruleSet": v.RuleSet}, err == nil
}

// A LevelChange gives a subject the level of compatibility that it has in the source.
type LevelChange struct {
	Subject string `json:"subject"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// A Plan is what an import has to do.
type Plan struct {
	Copy      []Version // Each comes after those that it refers to, and after its subject's earlier ones.
	Delete    []Version // These are soft-deleted in the source. Each comes before those that it refers to.
	Levels    []LevelChange
	Present   int      // How many versions the target has already.
	LeftOut   []string // The subjects of other contexts, whose ids are counted apart.
	Conflicts []string // If there are any, the plan must not be carried out.

	subjects []string // All of the source's, but those that are left out.
}

// PlanImport reads both registries, and changes neither.
func PlanImport(ctx context.Context, source, target *Client) (Plan, error) {
	all, err := source.Subjects(WithDeleted(ctx))
	if err != nil {
		return Plan{}, fmt.Errorf("list the source's subjects: %w", source.Explain(err))
	}
	inContext := func(subject string) bool { return strings.HasPrefix(subject, ":.") }
	subjects := slices.DeleteFunc(slices.Clone(all), inContext)
	from, err := source.snapshot(ctx, subjects)
	if err != nil {
		return Plan{}, fmt.Errorf("read the source: %w", source.Explain(err))
	}
	to, err := target.snapshot(ctx, subjects)
	if err == nil {
		err = target.addIDs(ctx, to, slices.Collect(maps.Keys(from.schemas)))
	}
	if err == nil {
		to.erased, err = target.erasedIDs(ctx, from, to)
	}
	if err != nil {
		return Plan{}, target.Explain(err)
	}
	p := plan(from, to)
	p.subjects = subjects
	p.LeftOut = slices.DeleteFunc(all, func(subject string) bool { return !inContext(subject) })
	return p, nil
}

// plan decides what to copy. It does no I/O.
func plan(from, to snapshot) (p Plan) {
	for _, v := range from.ordered() {
		has, present := to.versions[v.key()]
		if conflict := findConflict(v, from, to); conflict != "" {
			p.Conflicts = append(p.Conflicts, fmt.Sprintf("%s %s", v, conflict))
		}
		if present {
			p.Present++
		} else {
			p.Copy = append(p.Copy, v)
		}
		if v.Deleted && !has.Deleted {
			p.Delete = append(p.Delete, v)
		}
	}
	slices.Reverse(p.Delete)
	for _, subject := range slices.Sorted(maps.Keys(from.levels)) {
		if level := from.levels[subject]; level != "" && level != to.levels[subject] {
			p.Levels = append(p.Levels, LevelChange{subject, to.levels[subject], level})
		}
	}
	return p
}

// findConflict says why the target cannot have a version as the source has it, or returns "".
func findConflict(v Version, from, to snapshot) string {
	if has, present := to.versions[v.key()]; present && has.ID != v.ID {
		return fmt.Sprintf("has id %d in the source, and id %d here", v.ID, has.ID)
	}
	text, err := from.storedText(v.Schema)
	if err != nil {
		return fmt.Sprintf("is not a schema that Silt takes: %v", err)
	}
	if to.erased[v.ID] {
		return fmt.Sprintf("has id %d, which was another schema's here before that was deleted permanently", v.ID)
	}
	taken, isTaken := to.schemas[v.ID]
	if !isTaken {
		return ""
	}
	// The references are compared by name. What they lead to is a version too, and has its own turn.
	other, err := from.storedText(taken.Schema)
	same := err == nil && other == text && taken.Type == v.Type && slices.Equal(taken.References, v.References)
	if !same || !sameJSON(taken.Metadata, v.Metadata) || !sameJSON(taken.RuleSet, v.RuleSet) {
		return fmt.Sprintf("has id %d, which is another schema's here", v.ID)
	}
	return ""
}

// sameJSON takes nothing, null and an empty object for the same.
func sameJSON(a, b json.RawMessage) bool {
	var x, y map[string]any
	_, _ = json.Unmarshal(a, &x), json.Unmarshal(b, &y)
	return len(x)+len(y) == 0 || reflect.DeepEqual(x, y)
}

// storedText parses a schema as the target will, with the snapshot's versions as its references, and returns the text that it would store.
func (s snapshot) storedText(of sr.Schema) (string, error) {
	source, err := sourceOf(of).Resolve(func(subject string, version int) (schema.Source, error) {
		v, exists := s.versions[versionKey{subject, version}]
		if !exists {
			return schema.Source{}, fmt.Errorf("the source has no version %d of %q", version, subject)
		}
		return sourceOf(v.Schema), nil
	})
	if err != nil {
		return "", err
	}
	parsed, err := formats.Parse(source)
	if err != nil {
		return "", err
	}
	return parsed.Text(), nil
}

// ordered returns the versions in an order in which they can be registered.
func (s snapshot) ordered() (ordered []Version) {
	sorted := slices.SortedFunc(maps.Values(s.versions), func(a, b Version) int {
		return cmp.Or(strings.Compare(a.Subject, b.Subject), cmp.Compare(a.Version, b.Version))
	})
	previous := map[versionKey]versionKey{}
	for i, v := range sorted {
		if i > 0 && sorted[i-1].Subject == v.Subject {
			previous[v.key()] = sorted[i-1].key()
		}
	}
	seen := map[versionKey]bool{}
	var add func(versionKey)
	add = func(key versionKey) {
		v, exists := s.versions[key]
		if !exists || seen[key] {
			return
		}
		seen[key] = true
		add(previous[key])
		for _, ref := range v.References {
			add(versionKey{ref.Subject, ref.Version})
		}
		ordered = append(ordered, v)
	}
	for _, v := range sorted {
		add(v.key())
	}
	return ordered
}
