package access

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRulesThatWereStoredUndecodedStillApply(t *testing.T) {
	const group, read = kmsg.ACLResourceTypeGroup, kmsg.ACLOperationRead
	p := Policy{
		Enforced: true,
		ACLs: []ACL{
			{Pattern{group, literal, wildcard}, "User:zo\xeb", wildcard, read, kmsg.ACLPermissionTypeAllow},
			{Pattern{group, prefixed, "caf\xe9"}, anyUser, wildcard, read, kmsg.ACLPermissionTypeDeny},
		},
		Quotas: map[Quota]float64{{Entity{Client: Part{Named, "caf\xe9"}}, Produced}: 100},
	}
	p.Index()
	for _, who := range []Caller{{Principal: "User:zo\xeb"}, {Principal: "User:zo\uFFFD"}} {
		for _, name := range []string{"caf\xe9", "caf\uFFFD"} {
			if !p.Allows(who, read, group, "tea") || !p.AllowsAny(who, read, group) || p.Allows(who, read, group, name+"-new") {
				t.Errorf("the ACLs do not apply to %q and %q", who.Principal, name)
			}
			if limit, _ := p.QuotaOf("ann", name, Produced); limit != 100 {
				t.Errorf("%q has a quota of %v", name, limit)
			}
		}
	}
}
