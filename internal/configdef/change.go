package configdef

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Change is one step of an IncrementalAlterConfigs request.
type Change struct {
	Name  string
	Op    kmsg.IncrementalAlterConfigOp
	Value *string
}

// Apply returns a copy of the overrides with all the changes made, or an *Error.
func (s Schema) Apply(overrides map[string]string, changes []Change) (map[string]string, error) {
	if err := s.checkWellFormed(changes); err != nil {
		return nil, err
	}
	changed := map[string]string{}
	maps.Copy(changed, overrides)
	for _, change := range changes {
		if err := s.apply(changed, change); err != nil {
			return nil, err
		}
	}
	if err := s.CheckTogether(s, changed); err != nil {
		return nil, err
	}
	return changed, nil
}

func (s Schema) checkWellFormed(changes []Change) error {
	seen := map[string]bool{}
	for _, change := range changes {
		if seen[change.Name] {
			return Refuse(kerr.InvalidRequest, "%s config %.100q is changed twice", s.Resource, change.Name)
		}
		seen[change.Name] = true
		if change.Value == nil && change.Op != kmsg.IncrementalAlterConfigOpDelete {
			return Refuse(kerr.InvalidRequest, "%s config %.100q cannot be null", s.Resource, change.Name)
		}
	}
	return nil
}

func (s Schema) apply(overrides map[string]string, change Change) error {
	switch change.Op {
	case kmsg.IncrementalAlterConfigOpSet:
		return s.set(overrides, change.Name, *change.Value)
	case kmsg.IncrementalAlterConfigOpDelete:
		delete(overrides, change.Name) // Even an unknown name succeeds: MirrorMaker deletes whatever its source describes.
		return nil
	case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
		return s.editList(overrides, change)
	}
	return Refuse(kerr.InvalidRequest, "there is no config operation %d", change.Op)
}

// editList appends items to a list config, or subtracts them. If the config was never set, it starts from the default.
func (s Schema) editList(overrides map[string]string, change Change) error {
	if s.Definitions[change.Name].Kind.Type != kmsg.ConfigTypeList {
		return Refuse(kerr.InvalidConfig, "cannot append to or subtract from %.100q, which is not a list", change.Name)
	}
	if len(*change.Value) > maxValueBytes {
		return Refuse(kerr.InvalidConfig, "invalid value for %s: %v", change.Name, errTooLong)
	}
	items := SplitList(s.Value(overrides, change.Name))
	for _, item := range SplitList(strings.TrimRight(*change.Value, ",")) {
		at := slices.Index(items, item)
		switch {
		case change.Op == kmsg.IncrementalAlterConfigOpAppend && at < 0:
			items = append(items, item)
		case change.Op == kmsg.IncrementalAlterConfigOpSubtract && at >= 0:
			items = slices.Delete(items, at, at+1)
		}
	}
	return s.set(overrides, change.Name, strings.Join(items, ","))
}
