// Package acl is how the command line writes ACLs. It does no I/O.
package acl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/topicconfig"
)

// Short names for the types of resource.
const (
	Topic       = kmsg.ACLResourceTypeTopic
	Group       = kmsg.ACLResourceTypeGroup
	Cluster     = kmsg.ACLResourceTypeCluster
	Transaction = kmsg.ACLResourceTypeTransactionalId
)

// Anyone is the host of an ACL that applies to every address, and the name of one that applies to every resource or user.
const Anyone = "*"

// operations lists what can be allowed on each type of resource, besides all.
var operations = map[kmsg.ACLResourceType][]string{
	Topic:       {"read", "write", "create", "delete", "alter", "describe", "describe-configs", "alter-configs"},
	Group:       {"read", "delete", "describe", "describe-configs", "alter-configs"},
	Cluster:     {"create", "delete", "alter", "describe", "describe-configs", "alter-configs", "cluster-action", "idempotent-write"},
	Transaction: {"write", "describe"},
}

// Word writes one of the protocol's constants as the command line does, such as describe-configs.
func Word(constant fmt.Stringer) string {
	return strings.ReplaceAll(strings.ToLower(constant.String()), "_", "-")
}

// A Right is an operation on some resources.
type Right struct {
	Operation kmsg.ACLOperation
	access.Pattern
}

// On returns the right to an operation on the one resource with this name.
func On(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) Right {
	return Right{op, access.Pattern{Type: kind, Kind: kmsg.ACLResourcePatternTypeLiteral, Name: name}}
}

// OnCluster returns the right to an operation on the cluster.
func OnCluster(op kmsg.ACLOperation) Right { return On(op, Cluster, access.ClusterName) }

// Parse returns the right to an operation on the resources that text names. A star at its end makes it a prefix.
func Parse(op kmsg.ACLOperation, kind kmsg.ACLResourceType, text string) (Right, error) {
	r := On(op, kind, strings.TrimSpace(text))
	if prefix, starred := strings.CutSuffix(r.Name, Anyone); starred && prefix != "" {
		r.Kind, r.Name = kmsg.ACLResourcePatternTypePrefixed, prefix
	}
	switch {
	case r.Name == "":
		return r, fmt.Errorf("a %s needs a name, or * for all", Word(kind))
	case r.Name == Anyone && r.Kind == kmsg.ACLResourcePatternTypeLiteral:
		return r, nil
	case strings.Contains(r.Name, Anyone):
		return r, fmt.Errorf("%q has a star that is not at its end; ACLs match a whole name, or a prefix such as 'orders-*'", text)
	case kind == Topic:
		return r, topicconfig.CheckName(r.Name)
	}
	return r, nil
}

// UnmarshalText reads OPERATION:TYPE:NAME, or OPERATION:cluster.
func (r *Right) UnmarshalText(text []byte) (err error) {
	opWord, rest, _ := strings.Cut(string(text), ":")
	kindWord, name, _ := strings.Cut(rest, ":")
	op, _ := kmsg.ParseACLOperation(strings.TrimSpace(opWord))
	kind, _ := kmsg.ParseACLResourceType(strings.TrimSpace(kindWord))
	switch {
	case operations[kind] == nil:
		return fmt.Errorf("%q is not OPERATION:TYPE:NAME, such as delete:group:billing; the types are topic, group, transactional-id and cluster", text)
	case op != kmsg.ACLOperationAll && !slices.Contains(operations[kind], Word(op)):
		return fmt.Errorf("the operations on a %s are %s and all, not %q", Word(kind), strings.Join(operations[kind], ", "), opWord)
	case kind == Cluster && name != "" && name != access.ClusterName:
		return fmt.Errorf("the cluster takes no name; write %s", OnCluster(op))
	case kind == Cluster:
		*r = OnCluster(op)
		return nil
	}
	*r, err = Parse(op, kind, name)
	return err
}

// String is the opposite of UnmarshalText.
func (r Right) String() string {
	if r.Type == Cluster {
		return Word(r.Operation) + ":cluster"
	}
	return Word(r.Operation) + ":" + Word(r.Type) + ":" + Name(r.Pattern)
}

// Name writes a pattern's name, with a star after a prefix.
func Name(p access.Pattern) string {
	if p.Kind == kmsg.ACLResourcePatternTypePrefixed {
		return p.Name + Anyone
	}
	return p.Name
}

// Principal returns the principal that text names, with or without "User:" before it.
func Principal(text string) (string, error) {
	name := strings.TrimSpace(text)
	if kind, rest, typed := strings.Cut(name, ":"); typed && strings.EqualFold(kind, "user") {
		name = strings.TrimSpace(rest)
	}
	if name == "" {
		return "", errors.New("a user needs a name")
	}
	return access.Principal(name), nil
}

// Covers reports whether a pattern includes the resource with this name.
func Covers(p access.Pattern, name string) bool {
	match := All()
	match.Kind, match.Name = kmsg.ACLResourcePatternTypeMatch, &name
	return match.Selects(access.ACL{Pattern: p})
}

// All returns the filter that selects every ACL.
func All() access.Filter {
	return access.Filter{
		Type: kmsg.ACLResourceTypeAny, Kind: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
	}
}

// AppliesTo reports whether an ACL is for a principal, by name or because it is for every user.
func AppliesTo(a access.ACL, principal string) bool {
	return a.Principal == principal || a.Principal == access.Principal(Anyone)
}

// Overlap reports whether two ACLs are about the same operation by some user on some resource. It ignores their hosts.
func Overlap(a, b access.ACL) bool {
	return a.Type == b.Type && (Covers(a.Pattern, b.Name) || Covers(b.Pattern, a.Name)) &&
		(AppliesTo(a, b.Principal) || AppliesTo(b, a.Principal)) &&
		(a.Operation == b.Operation || a.Operation == kmsg.ACLOperationAll || b.Operation == kmsg.ACLOperationAll)
}
