package gateway

import (
	"errors"

	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/metadata/groups"
)

// CheckGroup says why a coordinator could not read a stored group, or returns nil. It is for silt check, which names the group itself.
func CheckGroup(id string, stored groups.StoredGroup) error {
	_, err := group.Restore(id, stored.Header, stored.Members)
	if cause := errors.Unwrap(err); cause != nil {
		return cause
	}
	return err
}
