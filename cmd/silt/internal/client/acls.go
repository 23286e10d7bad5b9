package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/acl"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/show"
)

// ACLsCommand is silt acls.
type ACLsCommand struct {
	List   listACLsCommand `cmd:"" default:"withargs" help:"List the ACLs, or those that apply to a user, a topic or a group."`
	Allow  allowCommand    `cmd:"" help:"Give a user what it needs to consume, produce or use transactions. A name that ends in * is a prefix."`
	Deny   denyCommand     `cmd:"" help:"Forbid a user something, whatever other ACLs allow."`
	Revoke revokeCommand   `cmd:"" help:"Take back what allow gave, or what deny forbade. It takes the same flags."`

	clientFlags
}

type listACLsCommand struct {
	For   *string `placeholder:"USER" help:"Only the ACLs that apply to this user."`
	Topic *string `env:"SILT_ACL_TOPIC" placeholder:"NAME" help:"Only the ACLs that apply to this topic, by name or by prefix."`
	Group *string `env:"SILT_ACL_GROUP" placeholder:"NAME" help:"Only the ACLs that apply to this group. With --topic, those that apply to either."`
	cli.JSONFlag
}

type listedACL struct {
	Principal  string `json:"principal"`
	Permission string `json:"permission"`
	Operation  string `json:"operation"`
	Type       string `json:"type"`
	Name       string `json:"name"`
	Pattern    string `json:"pattern"`
	Host       string `json:"host"`
}

func (c *listACLsCommand) Run(ctx context.Context, k *kafka) error {
	acls, err := k.acls(ctx)
	if err != nil {
		return err
	}
	if c.For != nil {
		principal, err := acl.Principal(*c.For)
		if err != nil {
			return err
		}
		acls = matching(acls, func(a access.ACL) bool { return acl.AppliesTo(a, principal) })
	}
	if c.Topic != nil || c.Group != nil {
		acls = matching(acls, func(a access.ACL) bool {
			name := map[kmsg.ACLResourceType]*string{acl.Topic: c.Topic, acl.Group: c.Group}[a.Type]
			return name != nil && acl.Covers(a.Pattern, strings.TrimSpace(*name))
		})
	}
	var list []listedACL
	for _, a := range acls {
		list = append(list, listedACL{a.Principal, acl.Word(a.Permission), acl.Word(a.Operation), acl.Word(a.Type), a.Name, acl.Word(a.Kind), a.Host})
	}
	return cli.PrintList(c.JSONFlag, list, aclTable(acls), "There are no such ACLs. silt acls allow makes some.")
}

// matching returns the items for which keep is true, in a new slice.
func matching[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func aclTable(acls []access.ACL) *show.Table {
	table := show.NewTable("PRINCIPAL", "PERMISSION", "OPERATION", "TYPE", "NAME", "HOST")
	for _, a := range acls {
		table.Row(a.Principal, acl.Word(a.Permission), acl.Word(a.Operation), acl.Word(a.Type), acl.Name(a.Pattern), a.Host)
	}
	return table
}

// acls returns every ACL, sorted.
func (k *kafka) acls(ctx context.Context) (acls []access.ACL, _ error) {
	all := acl.All()
	req := kmsg.DescribeACLsRequest{ResourceType: all.Type, ResourcePatternType: all.Kind, Operation: all.Operation, PermissionType: all.Permission}
	resp, err := req.RequestWith(ctx, k.client)
	if err == nil {
		err = refused(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("list the ACLs: %w", err)
	}
	for _, r := range resp.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, access.ACL{
				Pattern:   access.Pattern{Type: r.ResourceType, Kind: r.ResourcePatternType, Name: r.ResourceName},
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, Permission: a.PermissionType,
			})
		}
	}
	slices.SortFunc(acls, func(a, b access.ACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Host, b.Host))
	})
	return acls, nil
}

func (k *kafka) createACLs(ctx context.Context, acls []access.ACL) error {
	var req kmsg.CreateACLsRequest
	for _, a := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Kind,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, k.client)
	if err == nil {
		for _, result := range resp.Results {
			err = cmp.Or(err, refused(result.ErrorCode, result.ErrorMessage))
		}
	}
	return failedTo("create the ACLs", err)
}

// deleteACLs deletes exactly these ACLs, so one that was created since they were listed stays.
func (k *kafka) deleteACLs(ctx context.Context, acls []access.ACL) error {
	var req kmsg.DeleteACLsRequest
	for _, a := range acls {
		req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: a.Type, ResourceName: &a.Name, ResourcePatternType: a.Kind,
			Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, k.client)
	if err == nil {
		for _, result := range resp.Results {
			err = cmp.Or(err, refused(result.ErrorCode, result.ErrorMessage))
			for _, match := range result.MatchingACLs {
				err = cmp.Or(err, refused(match.ErrorCode, match.ErrorMessage))
			}
		}
	}
	return failedTo("delete the ACLs", err)
}
