package topicconfig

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

// Apply returns a copy of o with all the changes made, or an *Error.
func (o Overrides) Apply(changes []Change) (Overrides, error) {
	if err := checkWellFormed(changes); err != nil {
		return nil, err
	}
	changed := Overrides{}
	maps.Copy(changed, o)
	for _, change := range changes {
		if err := changed.apply(change); err != nil {
			return nil, err
		}
	}
	if err := changed.checkTogether(); err != nil {
		return nil, err
	}
	return changed, nil
}

func checkWellFormed(changes []Change) error {
	seen := map[string]bool{}
	for _, change := range changes {
		if seen[change.Name] {
			return refuse(kerr.InvalidRequest, "topic config %.100q is changed twice", change.Name)
		}
		seen[change.Name] = true
		if change.Value == nil && change.Op != kmsg.IncrementalAlterConfigOpDelete {
			return refuse(kerr.InvalidRequest, "topic config %.100q cannot be null", change.Name)
		}
	}
	return nil
}

func (o Overrides) apply(change Change) error {
	switch change.Op {
	case kmsg.IncrementalAlterConfigOpSet:
		return o.set(change.Name, *change.Value)
	case kmsg.IncrementalAlterConfigOpDelete:
		delete(o, change.Name) // Even an unknown name succeeds: MirrorMaker deletes whatever its source describes.
		return nil
	case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
		return o.editList(change)
	}
	return refuse(kerr.InvalidRequest, "there is no config operation %d", change.Op)
}

// editList starts from the default if the list was never set.
func (o Overrides) editList(change Change) error {
	if definitions[change.Name].kind.configType != kmsg.ConfigTypeList {
		return refuse(kerr.InvalidConfig, "cannot append to or subtract from %.100q, which is not a list", change.Name)
	}
	if len(*change.Value) > maxValueBytes {
		return refuse(kerr.InvalidConfig, "invalid value for %s: %v", change.Name, errTooLong)
	}
	items := splitList(o.value(change.Name))
	for _, item := range splitList(strings.TrimRight(*change.Value, ",")) {
		at := slices.Index(items, item)
		switch {
		case change.Op == kmsg.IncrementalAlterConfigOpAppend && at < 0:
			items = append(items, item)
		case change.Op == kmsg.IncrementalAlterConfigOpSubtract && at >= 0:
			items = slices.Delete(items, at, at+1)
		}
	}
	return o.set(change.Name, strings.Join(items, ","))
}
