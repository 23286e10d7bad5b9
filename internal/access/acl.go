package access

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ClusterName is the name of the one resource of the cluster's type.
const ClusterName = "kafka-cluster"

const (
	wildcard = "*"
	anyUser  = "User:*"
	// maxACLText keeps an ACL within what Postgres can index.
	maxACLText = 2000

	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
)

// A Pattern names some resources.
type Pattern struct {
	Type kmsg.ACLResourceType
	Kind kmsg.ACLResourcePatternType
	Name string
}

// An ACL allows or denies an operation.
type ACL struct {
	Pattern
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// Validate returns an error if the ACL cannot be created.
func (a ACL) Validate() error {
	kind, _, typed := strings.Cut(a.Principal, ":")
	switch {
	case a.Type < kmsg.ACLResourceTypeTopic || a.Type > kmsg.ACLResourceTypeUser:
		return fmt.Errorf("%d is not a type of resource", a.Type)
	case a.Kind != literal && a.Kind != prefixed:
		return fmt.Errorf("the pattern type must be literal or prefixed, not %d", a.Kind)
	case a.Operation < kmsg.ACLOperationAll || a.Operation > lastOperation:
		return fmt.Errorf("%d is not an operation", a.Operation)
	case a.Permission != kmsg.ACLPermissionTypeAllow && a.Permission != kmsg.ACLPermissionTypeDeny:
		return fmt.Errorf("the permission must be allow or deny, not %d", a.Permission)
	case a.Name == "", a.Type == kmsg.ACLResourceTypeCluster && a.Name != ClusterName:
		return fmt.Errorf("a resource needs a name, and the cluster's is %s", ClusterName)
	case !typed || kind == "":
		return fmt.Errorf("a principal looks like User:NAME, and %.100q does not", a.Principal)
	case strings.Contains(a.Host, "/") && !isNetwork(a.Host):
		return fmt.Errorf("a network looks like 10.0.0.0/8 or 2001:db8::/32, and %.100q does not", a.Host)
	case len(a.Name)+len(a.Principal)+len(a.Host) > maxACLText:
		return fmt.Errorf("an ACL's name, principal and host can have %d bytes together", maxACLText)
	}
	return nil
}

// isNetwork reports whether host is a network in CIDR notation. It refuses an IPv4 network that is written as IPv6,
// because callers' addresses never have that form, so an ACL that denied it would deny nothing.
func isNetwork(host string) bool {
	network, err := netip.ParsePrefix(host)
	return err == nil && !network.Addr().Is4In6()
}

// lastOperation is TWO_PHASE_COMMIT, which kmsg does not name.
const lastOperation kmsg.ACLOperation = 15

// OperationName returns Kafka's name for the ACL's operation.
func (a ACL) OperationName() string {
	if a.Operation == lastOperation {
		return "TWO_PHASE_COMMIT"
	}
	return a.Operation.String()
}

func (p Pattern) covers(name string) bool {
	if p.Kind == prefixed {
		return strings.HasPrefix(name, p.Name)
	}
	return p.Name == name || p.Name == wildcard
}

// A Caller is who sent a request, and from where.
type Caller struct {
	Principal string // Such as User:alice.
	Host      netip.Addr
}

// Anonymous is the principal of a client that neither logs in nor has a certificate.
const Anonymous = "User:ANONYMOUS"

// Principal returns the principal of a user.
func Principal(user string) string { return "User:" + user }

// A rule is an ACL with its host parsed.
type rule struct {
	ACL
	hosts netip.Prefix // Invalid unless the host is an address or a network.
}

func newRule(a ACL) rule {
	r := rule{ACL: a}
	if address, err := netip.ParseAddr(a.Host); err == nil {
		r.hosts = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
	} else {
		r.hosts, _ = netip.ParsePrefix(a.Host)
	}
	return r
}

// impliedBy maps an operation to the others that imply it. An ACL that allows one of those also allows the operation,
// but an ACL that denies one of them does not deny it.
var impliedBy = map[kmsg.ACLOperation][]kmsg.ACLOperation{
	kmsg.ACLOperationDescribe:        {kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter},
	kmsg.ACLOperationDescribeConfigs: {kmsg.ACLOperationAlterConfigs},
}

func (r rule) applies(host netip.Addr, op kmsg.ACLOperation) bool {
	return (r.Host == wildcard || r.hosts.Contains(host)) && (r.Operation == op || r.Operation == kmsg.ACLOperationAll ||
		r.Permission == kmsg.ACLPermissionTypeAllow && slices.Contains(impliedBy[op], r.Operation))
}

// A Filter selects ACLs. A field that is nil, or has its enumeration's "any" value, matches every ACL.
type Filter struct {
	Type            kmsg.ACLResourceType
	Kind            kmsg.ACLResourcePatternType
	Name            *string
	Principal, Host *string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// Validate returns an error if one of the filter's enumerations has the value "unknown".
func (f Filter) Validate() error {
	if f.Type == 0 || f.Kind == 0 || f.Operation == 0 || f.Permission == 0 {
		return errors.New("the filter has an unknown type, pattern type, operation or permission")
	}
	return nil
}

// Selects reports whether the filter matches an ACL. With the pattern type "match", the filter's name matches every
// literal, wildcard or prefixed pattern that covers that name.
func (f Filter) Selects(a ACL) bool {
	is := func(wanted *string, text string) bool { return wanted == nil || *wanted == text }
	named := is(f.Name, a.Name) && (f.Kind == kmsg.ACLResourcePatternTypeAny || f.Kind == a.Kind)
	if f.Kind == kmsg.ACLResourcePatternTypeMatch {
		named = f.Name == nil || a.covers(*f.Name)
	}
	return named && is(f.Principal, a.Principal) && is(f.Host, a.Host) &&
		(f.Type == kmsg.ACLResourceTypeAny || f.Type == a.Type) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == a.Permission)
}
