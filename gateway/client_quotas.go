package gateway

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
)

// DescribeClientQuotas and AlterClientQuotas, v0-1. A quota that would not be enforced is refused:
// there are only the two byte rates, for users and client ids.

const (
	userEntity   = "user"
	clientEntity = "client-id"
	ipEntity     = "ip"
)

// partOf returns nil for any other type.
func partOf(e *access.Entity, entityType string) *access.Part {
	return map[string]*access.Part{userEntity: &e.User, clientEntity: &e.Client}[entityType]
}

func (c *conn) describeClientQuotas(ctx context.Context, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeClientQuotasResponse](req)
	p, err := c.readPolicy(ctx)
	if resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(cmp.Or(err, checkQuotaFilter(req.Components))); resp.ErrorCode != 0 {
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // Null is for errors.
	var last access.Entity
	for _, q := range slices.SortedFunc(maps.Keys(p.Quotas), compareQuotas) {
		if !selectsEntity(req, q.Entity) {
			continue
		}
		if q.Entity != last {
			last, resp.Entries = q.Entity, append(resp.Entries, describedEntity(q.Entity))
		}
		entry := &resp.Entries[len(resp.Entries)-1]
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: string(q.Rate), Value: p.Quotas[q]})
	}
	return resp
}

func compareQuotas(a, b access.Quota) int {
	return cmp.Or(cmp.Compare(a.User.Scope, b.User.Scope), strings.Compare(a.User.Name, b.User.Name),
		cmp.Compare(a.Client.Scope, b.Client.Scope), strings.Compare(a.Client.Name, b.Client.Name), cmp.Compare(a.Rate, b.Rate))
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, f := range components {
		switch {
		case f.EntityType == "" || seen[f.EntityType]:
			return refuse(kerr.InvalidRequest, "an entity type is empty, or named twice")
		case !slices.Contains([]string{userEntity, clientEntity, ipEntity}, f.EntityType):
			return refuse(kerr.UnsupportedVersion, "there is no entity type %.100q", f.EntityType)
		case f.MatchType < 0 || f.MatchType > kmsg.QuotasMatchTypeAny || (f.MatchType == kmsg.QuotasMatchTypeExact) != (f.Match != nil):
			return refuse(kerr.InvalidRequest, "an exact match needs a name, and no other kind takes one")
		}
		seen[f.EntityType] = true
	}
	if seen[ipEntity] && len(seen) > 1 {
		return refuse(kerr.InvalidRequest, "an address cannot be combined with a user or a client id")
	}
	return nil
}

func selectsEntity(req *kmsg.DescribeClientQuotasRequest, e access.Entity) bool {
	for _, f := range req.Components {
		part := partOf(&e, f.EntityType)
		switch {
		case part == nil || part.Scope == access.Shared,
			f.MatchType == kmsg.QuotasMatchTypeDefault && part.Scope != access.Default,
			f.MatchType == kmsg.QuotasMatchTypeExact && *part != (access.Part{Scope: access.Named, Name: *f.Match}):
			return false
		}
		*part = access.Part{}
	}
	return !req.Strict || e == access.Entity{}
}

func describedEntity(e access.Entity) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range []string{userEntity, clientEntity} {
		switch part := partOf(&e, entityType); part.Scope {
		case access.Default:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		case access.Named:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &part.Name})
		}
	}
	return entry
}

func (c *conn) alterClientQuotas(ctx context.Context, req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	change := access.Change{Quotas: map[access.Quota]float64{}}
	invalid, seen := make([]error, len(req.Entries)), map[access.Entity]bool{}
	for i, ask := range req.Entries {
		entity, err := quotaEntity(ask.Entity)
		limits, badLimit := quotaLimits(entity, ask.Ops)
		if invalid[i] = cmp.Or(err, badLimit); invalid[i] == nil && seen[entity] {
			invalid[i] = refuse(kerr.InvalidRequest, "the entity is named twice")
		}
		if seen[entity] = seen[entity] || err == nil; invalid[i] == nil && !req.ValidateOnly {
			maps.Copy(change.Quotas, limits)
		}
	}
	err := c.changePolicy(ctx, func(*access.Policy) access.Change { return change })

	resp := responseTo[*kmsg.AlterClientQuotasResponse](req)
	for i, ask := range req.Entries {
		var entry kmsg.AlterClientQuotasResponseEntry
		entry.ErrorCode, entry.ErrorMessage = adminCodes.explain(cmp.Or(err, invalid[i]))
		for _, part := range ask.Entity {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		resp.Entries = append(resp.Entries, entry)
	}
	return resp
}

func quotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e access.Entity, _ error) {
	for _, ask := range parts {
		switch part := partOf(&e, ask.Type); {
		case part == nil || part.Scope != access.Shared:
			return e, refuse(kerr.InvalidRequest, "a quota is for a %s, a %s, or one of each", userEntity, clientEntity)
		case ask.Name == nil:
			part.Scope = access.Default
		case *ask.Name == "" || len(*ask.Name) > maxName:
			return e, refuse(kerr.InvalidRequest, "a name has 1 to %d bytes", maxName)
		default:
			*part = access.Part{Scope: access.Named, Name: *ask.Name}
		}
	}
	if len(parts) == 0 {
		return e, refuse(kerr.InvalidRequest, "the entity is empty")
	}
	return e, nil
}

func quotaLimits(e access.Entity, ops []kmsg.AlterClientQuotasRequestEntryOp) (map[access.Quota]float64, error) {
	limits := map[access.Quota]float64{}
	for _, op := range ops {
		q := access.Quota{Entity: e, Rate: access.Rate(op.Key)}
		switch _, repeated := limits[q]; {
		case repeated:
			return nil, refuse(kerr.InvalidRequest, "%.100q is named twice", op.Key)
		case op.Remove:
			limits[q] = 0
		case q.Rate != access.Produced && q.Rate != access.Fetched:
			return nil, refuse(kerr.InvalidRequest, "the quotas are %s and %s, not %.100q", access.Produced, access.Fetched, op.Key)
		case op.Value < 1 || op.Value > math.MaxInt64 || op.Value != math.Trunc(op.Value):
			return nil, refuse(kerr.InvalidRequest, "%s must be a whole number above 0", op.Key)
		default:
			limits[q] = op.Value
		}
	}
	maps.DeleteFunc(limits, func(q access.Quota, _ float64) bool { return q.Rate != access.Produced && q.Rate != access.Fetched })
	return limits, nil
}
