package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
)

// copyACLs adds the ACLs that the source has gained. It removes none: taking a producer's rights away on the source is a step of a
// move, and must not take them away here.
func (l *lead) copyACLs(ctx context.Context) error {
	listed, err := l.source.ACLs(ctx)
	if err != nil {
		return err
	}
	theirs, gained := map[access.ACL]bool{}, map[access.ACL]bool{}
	for _, a := range listed {
		theirs[a] = true
		switch err := a.Validate(); {
		case l.acls[a]:
		case err == nil:
			gained[a] = true
		case a.Permission == kmsg.ACLPermissionTypeDeny: // Without it, the others would allow more than they do on the source.
			return fmt.Errorf("an ACL that denies %q cannot be kept: %w", a.Principal, err)
		default:
			l.log.Warn("left out an ACL of the source", "principal", a.Principal, "resource", a.Name, "err", err)
		}
	}
	if err := l.addACLs(ctx, gained); err != nil {
		return err
	}
	for a := range l.acls {
		if !theirs[a] {
			l.log.Warn("the source has dropped an ACL, which Silt keeps; silt acls revoke removes it", "principal", a.Principal, "resource", a.Name)
		}
	}
	l.acls = theirs
	return nil
}

func (l *lead) addACLs(ctx context.Context, acls map[access.ACL]bool) error {
	if len(acls) == 0 {
		return nil
	}
	return l.store.Policy.Change(ctx, func(p *access.Policy) access.Change {
		lacking := maps.Clone(acls)
		for _, a := range p.ACLs {
			delete(lacking, a)
		}
		return access.Change{AddACLs: slices.Collect(maps.Keys(lacking))}
	})
}
