package adminapi

import (
	"cmp"
	"context"
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

// AlterClientQuotas serves v0-1. Silt enforces only the two byte rates, for users and client ids, and refuses any other quota.
func (h *Handlers) AlterClientQuotas(ctx context.Context, r *api.Request, req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	change := access.Change{Quotas: map[access.Quota]float64{}}
	invalid, seen := make([]error, len(req.Entries)), map[access.Entity]bool{}
	for i, ask := range req.Entries {
		entity, err := quotaEntity(ask.Entity)
		limits, badLimit := quotaLimits(entity, ask.Ops)
		invalid[i] = cmp.Or(err, badLimit)
		if invalid[i] == nil && seen[entity] {
			invalid[i] = api.Refuse(kerr.InvalidRequest, "the entity is named twice")
		}
		seen[entity] = seen[entity] || err == nil
		if invalid[i] == nil && !req.ValidateOnly {
			maps.Copy(change.Quotas, limits)
		}
	}
	err := h.changePolicy(ctx, r, func(*access.Policy) access.Change { return change })

	resp := api.ResponseTo[*kmsg.AlterClientQuotasResponse](req)
	for i, ask := range req.Entries {
		var entry kmsg.AlterClientQuotasResponseEntry
		entry.ErrorCode, entry.ErrorMessage = api.AdminCodes.Explain(cmp.Or(err, invalid[i]))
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
			return e, api.Refuse(kerr.InvalidRequest, "a quota is for a %s, a %s, or one of each", userEntity, clientEntity)
		case ask.Name == nil:
			part.Scope = access.Default
		case *ask.Name == "" || len(*ask.Name) > maxName:
			return e, api.Refuse(kerr.InvalidRequest, "a name has 1 to %d bytes", maxName)
		default:
			*part = access.Part{Scope: access.Named, Name: *ask.Name}
		}
	}
	if len(parts) == 0 {
		return e, api.Refuse(kerr.InvalidRequest, "the entity is empty")
	}
	return e, nil
}

func quotaLimits(e access.Entity, ops []kmsg.AlterClientQuotasRequestEntryOp) (map[access.Quota]float64, error) {
	limits := map[access.Quota]float64{}
	for _, op := range ops {
		q := access.Quota{Entity: e, Rate: access.Rate(op.Key)}
		switch _, repeated := limits[q]; {
		case repeated:
			return nil, api.Refuse(kerr.InvalidRequest, "%.100q is named twice", op.Key)
		case op.Remove:
			limits[q] = 0
		case q.Rate != access.Produced && q.Rate != access.Fetched:
			return nil, api.Refuse(kerr.InvalidRequest, "the quotas are %s and %s, not %.100q", access.Produced, access.Fetched, op.Key)
		case op.Value < 1 || op.Value > math.MaxInt64 || op.Value != math.Trunc(op.Value):
			return nil, api.Refuse(kerr.InvalidRequest, "%s must be a whole number above 0", op.Key)
		default:
			limits[q] = op.Value
		}
	}
	maps.DeleteFunc(limits, func(q access.Quota, _ float64) bool { return q.Rate != access.Produced && q.Rate != access.Fetched })
	return limits, nil
}
