package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
)

// These pages show this gateway's copy of the security settings, so they work without Postgres. On a secured cluster only superusers
// get any page, and on another every Kafka client may list the same.

// A userRow is a principal that has a password or an ACL, or is a superuser. It holds nothing of the password.
type userRow struct {
	Principal  string
	Mechanisms []string
	ACLs       int
	Superuser  bool
}

// Role says what limits the user.
func (u *userRow) Role() string {
	switch {
	case u.Superuser:
		return "superuser"
	case u.ACLs == 0:
		return "no ACLs of its own"
	}
	return "by its ACLs"
}

func (c *console) users(_ context.Context, r request) (page, error) {
	policy, byPrincipal := c.Store.Policy.Current(), map[string]*userRow{}
	user := func(principal string) *userRow {
		if byPrincipal[principal] == nil {
			byPrincipal[principal] = &userRow{Principal: principal, Superuser: auth.IsSuperuser(principal, c.Superusers)}
		}
		return byPrincipal[principal]
	}
	for credential := range policy.Verifiers {
		u := user(access.Principal(credential.User))
		u.Mechanisms = append(u.Mechanisms, mechanismNames[credential.Mechanism])
		slices.Sort(u.Mechanisms)
	}
	for _, acl := range policy.ACLs {
		user(acl.Principal).ACLs++
	}
	for _, principal := range c.Superusers {
		user(principal)
	}
	rows := slices.SortedFunc(maps.Values(byPrincipal), func(a, b *userRow) int { return strings.Compare(a.Principal, b.Principal) })
	return page{template: "users", Title: "Users", Refresh: true, Body: newTable(r, listing{noun: "users", order: "principal"}, rows,
		textColumn("Principal", func(u *userRow) string { return u.Principal }),
		listColumn("Password", func(u *userRow) []string { return u.Mechanisms }),
		textColumn("Access", (*userRow).Role),
		numberColumn("ACLs", func(u *userRow) int { return u.ACLs }),
	)}, nil
}

var mechanismNames = map[access.Mechanism]string{access.SHA256: "SCRAM-SHA-256", access.SHA512: "SCRAM-SHA-512"}

type aclsPage struct {
	Table    table[access.ACL]
	Enforced bool
}

var aclColumns = []column[access.ACL]{
	textColumn("Principal", func(a access.ACL) string { return a.Principal }),
	textColumn("Permission", func(a access.ACL) string { return a.Permission.String() }),
	textColumn("Operation", access.ACL.OperationName),
	textColumn("Resource", func(a access.ACL) string { return a.Type.String() }),
	textColumn("Name", func(a access.ACL) string { return a.Name }),
	textColumn("Pattern", func(a access.ACL) string { return a.Kind.String() }),
	textColumn("Host", func(a access.ACL) string { return a.Host }),
}

func (c *console) acls(_ context.Context, r request) (page, error) {
	policy := c.Store.Policy.Current()
	body := aclsPage{newTable(r, listing{noun: "ACLs", order: "principal"}, policy.ACLs, aclColumns...), policy.Enforced}
	return page{template: "acls", Title: "ACLs", Refresh: true, Body: body}, nil
}

// A quotaRow has an entity's limits in bytes a second, or 0 where it has none.
type quotaRow struct {
	access.Entity
	Produced, Fetched float64
}

// Key tells the row from the others.
func (q quotaRow) Key() string { return fmt.Sprintf("%#v", q.Entity) }

func (c *console) quotas(_ context.Context, r request) (page, error) {
	limits, byEntity := c.Store.Policy.Current().Quotas, map[access.Entity]quotaRow{}
	for q := range limits {
		limit := func(rate access.Rate) float64 { return limits[access.Quota{Entity: q.Entity, Rate: rate}] }
		byEntity[q.Entity] = quotaRow{q.Entity, limit(access.Produced), limit(access.Fetched)}
	}
	rows := slices.SortedFunc(maps.Values(byEntity), func(a, b quotaRow) int {
		return cmp.Or(compareParts(a.User, b.User), compareParts(a.Client, b.Client))
	})
	return page{template: "quotas", Title: "Quotas", Refresh: true, Body: newTable(r, listing{noun: "quotas", order: "user"}, rows,
		partColumn("User", func(q quotaRow) access.Part { return q.User }),
		partColumn("Client id", func(q quotaRow) access.Part { return q.Client }),
		numberColumn("Produce", func(q quotaRow) float64 { return q.Produced }),
		numberColumn("Fetch", func(q quotaRow) float64 { return q.Fetched }),
	)}, nil
}

func partColumn(title string, part func(quotaRow) access.Part) column[quotaRow] {
	c := textColumn(title, func(q quotaRow) string { return cmp.Or(scopeName(part(q)), part(q).Name) })
	c.compare = func(a, b quotaRow) int { return compareParts(part(a), part(b)) }
	return c
}

// compareParts puts the more specific first, which is the order in which quotas apply.
func compareParts(a, b access.Part) int {
	return cmp.Or(cmp.Compare(b.Scope, a.Scope), strings.Compare(a.Name, b.Name))
}

// scopeName is empty for a part that has a name.
func scopeName(p access.Part) string {
	switch p.Scope {
	case access.Shared:
		return "all together"
	case access.Default:
		return "each by default"
	}
	return ""
}
