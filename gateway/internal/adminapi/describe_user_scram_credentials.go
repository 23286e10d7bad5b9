package adminapi

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

// DescribeUserSCRAMCredentials serves v0.
func (h *Handlers) DescribeUserSCRAMCredentials(
	ctx context.Context, r *api.Request, req *kmsg.DescribeUserSCRAMCredentialsRequest,
) kmsg.Response {
	resp := api.ResponseTo[*kmsg.DescribeUserSCRAMCredentialsResponse](req)
	p, err := h.readPolicy(ctx, r)
	resp.ErrorCode, resp.ErrorMessage = api.AdminCodes.Explain(err)
	if err == nil && len(req.Users) == 0 {
		users := map[string]bool{}
		for id := range p.Verifiers {
			users[id.User] = true
		}
		for _, user := range slices.Sorted(maps.Keys(users)) {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
		}
	}
	users, repeated := api.Distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name })
	for _, user := range users {
		result, failed := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}, err
		switch {
		case err != nil:
		case repeated[user.Name]:
			failed = api.Refuse(kerr.DuplicateResource, "the user is named twice")
		case !p.HasUser(user.Name):
			failed = api.Refuse(kerr.ResourceNotFound, "the user has no credentials")
		default:
			for _, m := range access.Mechanisms {
				if v, has := p.Verifiers[access.Credential{User: user.Name, Mechanism: m}]; has {
					result.CredentialInfos = append(result.CredentialInfos,
						kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(m), Iterations: v.Iterations})
				}
			}
		}
		result.ErrorCode, result.ErrorMessage = api.AdminCodes.Explain(failed)
		resp.Results = append(resp.Results, result)
	}
	return resp
}
