package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/metadata/journal"
)

// copyACLs makes Silt follow the source's ACLs, until a topic of that source is promoted. Applications then run on Silt, and taking
// their rights away on the source must not take them away here.
func (l *lead) copyACLs(ctx context.Context) error {
	cluster := l.cluster.Load().ID
	listed, err := l.source.ACLs(ctx)
	if err != nil {
		return err
	}
	theirs := map[access.ACL]bool{}
	for _, a := range listed {
		theirs[a] = true
	}
	if l.acls != nil && maps.Equal(theirs, l.acls) {
		return nil
	}
	topics, err := l.store.Mirrors.Topics(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(topics, func(t *journal.Topic) bool { return t.Mirror.Cluster == cluster && !t.Mirror.Copying() }) {
		l.log.Warn("the source's ACLs are no longer copied, since a topic has been promoted; make each change on Silt too, with silt acls")
		l.acls = theirs
		return nil
	}
	valid, err := l.validACLs(listed)
	if err == nil {
		err = l.store.Mirrors.CopyACLs(ctx, l.store.Policy, cluster, valid)
	}
	if err == nil {
		l.acls = theirs
	}
	return err
}

// validACLs returns the ACLs that Silt can keep.
func (l *lead) validACLs(listed []access.ACL) (map[access.ACL]bool, error) {
	valid := map[access.ACL]bool{}
	for _, a := range listed {
		switch err := a.Validate(); {
		case err == nil:
			valid[a] = true
		case a.Permission == kmsg.ACLPermissionTypeDeny: // Without it, the others would allow more than they do on the source.
			return nil, fmt.Errorf("an ACL that denies %q cannot be kept: %w", a.Principal, err)
		case !l.acls[a]:
			l.log.Warn("left out an ACL of the source", "principal", a.Principal, "resource", a.Name, "err", err)
		}
	}
	return valid, nil
}
