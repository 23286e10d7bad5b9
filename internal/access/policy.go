// Package access is who may do what: users, ACLs and quotas, with Kafka's meaning. It does no I/O.
package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/text"
)

// A Policy is one version of a cluster's security settings. It never changes once Index has been called.
type Policy struct {
	Version int64
	// Enforced says that ACLs apply to anonymous clients too.
	// Guarded says that some process of the cluster has been set up to authenticate callers, on a listener or on the console.
	Enforced, Guarded bool

	ACLs      []ACL
	Verifiers map[Credential]Verifier
	Quotas    map[Quota]float64 // Bytes a second.
	// AdminPasswords has the stored key of every verifier that --admin-password has ever made.
	AdminPasswords map[string]bool

	rules         map[ruleKey][]rule
	prefixLengths []int
	byPrincipal   map[string][]rule
	decodedQuotas map[Quota]float64 // The quotas whose stored names are not UTF-8, keyed by their decoded names.
}

type ruleKey struct {
	Pattern
	principal string
}

// A Change is an edit of a policy. Its removals are applied before its additions.
type Change struct {
	Enforce, Guard bool // They set Enforced and Guarded. No change clears those again.

	RemoveACLs, AddACLs []ACL
	Verifiers           map[Credential]*Verifier // Nil removes one.
	Quotas              map[Quota]float64        // 0 removes one.
	AddAdminPasswords   [][]byte                 // Stored keys.
}

// Empty reports whether the change asks for nothing.
func (c Change) Empty() bool {
	return !c.Enforce && !c.Guard && len(c.RemoveACLs)+len(c.AddACLs)+len(c.Verifiers)+len(c.Quotas)+len(c.AddAdminPasswords) == 0
}

// Index builds the lookup tables for ACLs and quotas, so that a decision costs the same however many there are.
// It decodes their names, because the first release stored names as clients sent them.
func (p *Policy) Index() {
	p.rules, p.byPrincipal = map[ruleKey][]rule{}, map[string][]rule{}
	for _, a := range p.ACLs {
		a.Name, a.Principal = text.Decode(a.Name), text.Decode(a.Principal)
		key, r := ruleKey{a.Pattern, a.Principal}, newRule(a)
		p.rules[key], p.byPrincipal[a.Principal] = append(p.rules[key], r), append(p.byPrincipal[a.Principal], r)
		if a.Kind == prefixed && !slices.Contains(p.prefixLengths, len(a.Name)) {
			p.prefixLengths = append(p.prefixLengths, len(a.Name))
		}
	}
	p.indexQuotas()
}

// Secured reports whether the cluster has logins or ACLs, and so has something to hide from strangers.
func (p *Policy) Secured() bool { return p.Enforced || p.Guarded }

// Binds reports whether ACLs decide what a caller may do. They always do for a caller that is not anonymous.
func (p *Policy) Binds(who Caller) bool { return p.Enforced || who.Principal != Anonymous }

// Allows reports whether a caller may perform an operation on a resource. It may if ACLs do not bind it,
// or if some ACL allows the operation and none denies it.
func (p *Policy) Allows(who Caller, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if !p.Binds(who) {
		return true
	}
	name, who.Principal = text.Decode(name), text.Decode(who.Principal)
	var allowed, denied bool
	consult := func(pattern Pattern) {
		for _, principal := range []string{who.Principal, anyUser} {
			for _, r := range p.rules[ruleKey{pattern, principal}] {
				if r.applies(who.Host, op) {
					allowed, denied = true, denied || r.Permission == kmsg.ACLPermissionTypeDeny
				}
			}
		}
	}
	consult(Pattern{kind, literal, name})
	consult(Pattern{kind, literal, wildcard})
	for _, n := range p.prefixLengths {
		if n <= len(name) {
			consult(Pattern{kind, prefixed, name[:n]})
		}
	}
	return allowed && !denied
}

// AllowsAny reports whether there is any resource of a type on which an operation is allowed.
func (p *Policy) AllowsAny(who Caller, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	return !p.Binds(who) || slices.ContainsFunc(slices.Concat(p.byPrincipal[text.Decode(who.Principal)], p.byPrincipal[anyUser]), func(r rule) bool {
		example := r.Name
		if r.Kind == prefixed {
			example += "\x00" // Try a name under the prefix that only a denial of the whole prefix would cover.
		}
		return r.Type == kind && p.Allows(who, op, kind, example)
	})
}
