package registry

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/schema"
	"github.com/silt/silt/metadata/schemas"
)

// A need lists operations on a subject's topic. The caller must be allowed any one of them.
type need []kmsg.ACLOperation

var (
	// A producer must be able to look up the schema that it writes with.
	toRead       = need{kmsg.ACLOperationRead, kmsg.ACLOperationWrite}
	toRegister   = need{kmsg.ACLOperationWrite}
	toDelete     = need{kmsg.ACLOperationDelete}
	toSeeConfigs = need{kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationRead, kmsg.ACLOperationWrite}
	toConfigure  = need{kmsg.ACLOperationAlterConfigs}
)

// A permit decides what one request may do. Its zero value allows everything.
type permit struct {
	registry *Registry
	policy   *access.Policy // Nil if ACLs do not bind the caller.
	caller   access.Caller
}

// logIn refuses every anonymous caller of a secured cluster. ACLs cannot decide on those, because a cluster whose listeners all need
// a login may have ACLs that allow User:* anything, or may leave anonymous clients unbound.
func (g *Registry) logIn(r *http.Request) (permit, error) {
	if !g.cfg.Policy().Secured() {
		return permit{}, nil
	}
	principal, err := g.cfg.Identify(r)
	switch {
	case errors.Is(err, auth.ErrRefused):
		return permit{}, refuse(codeNoLogin, "log in as one of the cluster's users, with its password, a token or a client certificate")
	case err != nil:
		return permit{}, err
	case auth.IsSuperuser(principal, g.cfg.Superusers):
		return permit{}, nil
	}
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // A listener for TCP gives no other form.
	return permit{g, g.cfg.Policy(), access.Caller{Principal: principal, Host: from.Addr().Unmap().WithZone("")}}, nil
}

// may counts and logs no denial, so it suits filtering a list.
func (p permit) may(n need, subject string) bool {
	return p.policy == nil || slices.ContainsFunc(n, func(op kmsg.ACLOperation) bool {
		return p.policy.Allows(p.caller, op, kmsg.ACLResourceTypeTopic, schema.TopicOf(subject))
	})
}

func (p permit) require(n need, subject string) error {
	if p.may(n, subject) {
		return nil
	}
	return p.deny("%s the topic %q, whose ACLs govern the subject %q", n[0], schema.TopicOf(subject), subject)
}

// requireAdmin guards what affects other people's subjects: the global settings, and modes and imports, which decide on ids.
func (p permit) requireAdmin() error {
	if p.policy == nil || p.policy.Allows(p.caller, kmsg.ACLOperationAlterConfigs, kmsg.ACLResourceTypeCluster, access.ClusterName) {
		return nil
	}
	return p.deny("%s the cluster", kmsg.ACLOperationAlterConfigs)
}

func (p permit) deny(format string, args ...any) error {
	denial := refuse(codeDenied, "no ACL allows %s to "+format, append([]any{p.caller.Principal}, args...)...)
	p.registry.cfg.Denials.Inc()
	p.registry.logDenial.Do(func() { p.registry.cfg.Logger.Info("denied", "client", p.caller.Host, "err", denial) })
	return denial
}

// mayReadID reports whether the caller may read some subject that has a schema. The subject that allowed it last time is tried first,
// so a repeated request needs no query, however many subjects share the schema.
func (p permit) mayReadID(ctx context.Context, id schemas.ID) (bool, error) {
	if p.policy == nil {
		return true, nil
	}
	store := p.registry.cfg.Store
	notes, key := store.Notes(), schemas.NoteKey{ID: id, About: p.caller.Principal}
	if subject, noted := notes.Get(key); noted && p.may(toRead, subject) {
		return true, nil
	}
	for v, err := range store.Uses(ctx, id) {
		if err != nil {
			return false, err
		}
		if p.may(toRead, v.Subject) {
			notes.Set(key, v.Subject, len(key.About)+len(v.Subject))
			return true, nil
		}
	}
	return false, nil
}
