package adminapi

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

// DescribeClientQuotas serves v0-1.
func (h *Handlers) DescribeClientQuotas(ctx context.Context, r *api.Request, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeClientQuotasResponse](req)
	p, err := h.readPolicy(ctx, r)
	resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(cmp.Or(err, checkQuotaFilter(req.Components)))
	if resp.ErrorCode != 0 {
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // The list is null only with an error.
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
			return api.Refuse(kerr.InvalidRequest, "an entity type is empty, or named twice")
		case !slices.Contains([]string{userEntity, clientEntity, ipEntity}, f.EntityType):
			return api.Refuse(kerr.UnsupportedVersion, "there is no entity type %.100q", f.EntityType)
		case f.MatchType < 0 || f.MatchType > kmsg.QuotasMatchTypeAny || (f.MatchType == kmsg.QuotasMatchTypeExact) != (f.Match != nil):
			return api.Refuse(kerr.InvalidRequest, "an exact match needs a name, and no other kind takes one")
		}
		seen[f.EntityType] = true
	}
	if seen[ipEntity] && len(seen) > 1 {
		return api.Refuse(kerr.InvalidRequest, "an address cannot be combined with a user or a client id")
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
