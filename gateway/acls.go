package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
)

// DescribeAcls, CreateAcls and DeleteAcls, v0-3. v0 knows only literal patterns.

// maxACLFilters bounds a request's work, since each filter is tried on every ACL.
const maxACLFilters = 10_000

var errACLsOff = refuse(kerr.SecurityDisabled, "ACLs would bind nobody; give a gateway logins, client certificates or --acls")

func invalidRequest(err error) error {
	if err == nil {
		return nil
	}
	return refuse(kerr.InvalidRequest, "%v", err)
}

func (c *conn) describeACLs(ctx context.Context, req *kmsg.DescribeACLsRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeACLsResponse](req)
	filter := access.Filter{
		Type: req.ResourceType, Kind: req.ResourcePatternType, Name: req.ResourceName,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	p, err := c.readPolicy(ctx)
	if err == nil && !p.Secured() {
		err = errACLsOff
	}
	if resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(cmp.Or(err, invalidRequest(filter.Validate()))); resp.ErrorCode != 0 {
		return resp
	}
	var last access.Pattern
	for _, a := range p.ACLs { // Sorted by pattern.
		if !filter.Selects(a) {
			continue
		}
		if a.Pattern != last {
			last = a.Pattern
			resp.Resources = append(resp.Resources,
				kmsg.DescribeACLsResponseResource{ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind})
		}
		resource := &resp.Resources[len(resp.Resources)-1]
		resource.ACLs = append(resource.ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
	}
	return resp
}

// changeACLs is changePolicy for a cluster that has ACLs.
func (c *conn) changeACLs(ctx context.Context, decide func(*access.Policy) access.Change) error {
	var off error
	err := c.changePolicy(ctx, func(p *access.Policy) access.Change {
		if !p.Secured() {
			off = errACLsOff
			return access.Change{}
		}
		return decide(p)
	})
	return cmp.Or(err, off)
}

func (c *conn) createACLs(ctx context.Context, req *kmsg.CreateACLsRequest) kmsg.Response {
	var change access.Change
	invalid := make([]error, len(req.Creations))
	for i, ask := range req.Creations {
		a := access.ACL{
			Pattern:   access.Pattern{Type: ask.ResourceType, Kind: ask.ResourcePatternType, Name: ask.ResourceName},
			Principal: ask.Principal, Host: ask.Host, Operation: ask.Operation, Permission: ask.PermissionType,
		}
		if invalid[i] = invalidRequest(a.Validate()); invalid[i] == nil {
			change.AddACLs = append(change.AddACLs, a)
		}
	}
	err := c.changeACLs(ctx, func(*access.Policy) access.Change { return change })

	resp := responseTo[*kmsg.CreateACLsResponse](req)
	resp.Results = make([]kmsg.CreateACLsResponseResult, len(invalid))
	for i := range resp.Results {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = adminCodes.explain(cmp.Or(err, invalid[i]))
	}
	return resp
}

func (c *conn) deleteACLs(ctx context.Context, req *kmsg.DeleteACLsRequest) kmsg.Response {
	filters, invalid := make([]access.Filter, len(req.Filters)), make([]error, len(req.Filters))
	for i, ask := range req.Filters {
		filters[i] = access.Filter{
			Type: ask.ResourceType, Kind: ask.ResourcePatternType, Name: ask.ResourceName,
			Principal: ask.Principal, Host: ask.Host, Operation: ask.Operation, Permission: ask.PermissionType,
		}
		if invalid[i] = invalidRequest(filters[i].Validate()); i >= maxACLFilters {
			invalid[i] = refuse(kerr.InvalidRequest, "a request can have %d filters", maxACLFilters)
		}
	}
	resp := responseTo[*kmsg.DeleteACLsResponse](req)
	resp.Results = make([]kmsg.DeleteACLsResponseResult, len(filters))
	err := c.changeACLs(ctx, func(p *access.Policy) (change access.Change) {
		// An ACL is listed under the first filter that selects it, so the answer is no larger than all ACLs.
		left := slices.Clone(p.ACLs)
		for i, filter := range filters {
			if invalid[i] != nil {
				continue
			}
			left = slices.DeleteFunc(left, func(a access.ACL) bool {
				if !filter.Selects(a) {
					return false
				}
				change.RemoveACLs = append(change.RemoveACLs, a)
				resp.Results[i].MatchingACLs = append(resp.Results[i].MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind,
					Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
				})
				return true
			})
		}
		return change
	})
	for i := range resp.Results {
		result := &resp.Results[i]
		if result.ErrorCode, result.ErrorMessage = adminCodes.explain(cmp.Or(err, invalid[i])); result.ErrorCode != 0 {
			result.MatchingACLs = nil
		}
	}
	return resp
}
