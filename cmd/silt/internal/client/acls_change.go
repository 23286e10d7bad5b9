package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/cmd/silt/internal/client/acl"
	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/show"
)

// rightsFlags name a user, and what it is to be allowed or denied.
type rightsFlags struct {
	Principal string `arg:"" name:"user" help:"The user, a token's user, a certificate's subject, or * for all."`

	Consume []string `placeholder:"TOPIC" help:"Reading this topic. A consumer in a group needs --group too."`
	Produce []string `placeholder:"TOPIC" help:"Writing to this topic."`
	// SILT_GROUP is for silt consume, and must not widen what a user is given.
	Group           []string    `env:"SILT_ACL_GROUP" sep:"none" placeholder:"NAME" help:"Joining this consumer, share or streams group, and committing its offsets."`
	TransactionalID []string    `name:"transactional-id" sep:"none" placeholder:"ID" help:"Running transactions under this id."`
	Manage          []string    `placeholder:"TOPIC" help:"Creating, configuring, growing, trimming and deleting this topic."`
	Operation       []acl.Right `sep:"none" placeholder:"OP:TYPE:NAME" help:"Any other operation, such as delete:group:billing or describe:cluster."`
	Host            []string    `env:"SILT_ACL_HOST" placeholder:"ADDRESS" help:"Only from this IP address, or from a network such as 10.0.0.0/8 (any)."`
}

var errNoRights = errors.New("say what, with --consume, --produce, --group, --transactional-id, --manage or --operation")

// rights needs no Describe, which each of the others implies. So taking one flag back never breaks what another flag gave.
func (f rightsFlags) rights() ([]acl.Right, error) {
	var rights []acl.Right
	var failure error
	add := func(names []string, kind kmsg.ACLResourceType, ops ...kmsg.ACLOperation) {
		for _, name := range names {
			for _, op := range ops {
				right, err := acl.Parse(op, kind, name)
				rights, failure = append(rights, right), cmp.Or(failure, err)
			}
		}
	}
	add(f.Consume, acl.Topic, kmsg.ACLOperationRead)
	add(f.Produce, acl.Topic, kmsg.ACLOperationWrite)
	add(f.Manage, acl.Topic, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs)
	add(f.Group, acl.Group, kmsg.ACLOperationRead)
	add(f.TransactionalID, acl.Transaction, kmsg.ACLOperationWrite)
	if rights = append(rights, f.Operation...); len(rights) == 0 {
		return nil, errNoRights
	}
	return rights, failure
}

// hosts refuses a host's name, since an ACL that had one would match no client.
func (f rightsFlags) hosts() (hosts []string, _ error) {
	for _, host := range f.Host {
		host = strings.TrimSpace(host)
		if _, err := netip.ParseAddr(host); err != nil && host != acl.Anyone && !strings.Contains(host, "/") {
			return nil, fmt.Errorf("--host takes an IP address or a network such as 10.0.0.0/8, not %q", host)
		}
		hosts = append(hosts, host)
	}
	if len(hosts) == 0 {
		return []string{acl.Anyone}, nil
	}
	return hosts, nil
}

// acls returns the ACLs that the flags stand for, each once.
func (f rightsFlags) acls(permission kmsg.ACLPermissionType) (acls []access.ACL, _ error) {
	principal, badPrincipal := acl.Principal(f.Principal)
	rights, badRight := f.rights()
	hosts, badHost := f.hosts()
	if err := cmp.Or(badPrincipal, badRight, badHost); err != nil {
		return nil, err
	}
	for _, right := range rights {
		for _, host := range hosts {
			a := access.ACL{Pattern: right.Pattern, Principal: principal, Host: host, Operation: right.Operation, Permission: permission}
			if err := a.Validate(); err != nil {
				return nil, err
			}
			if !slices.Contains(acls, a) {
				acls = append(acls, a)
			}
		}
	}
	return acls, nil
}

// noteOverlaps prints the existing ACLs with a permission that are about the same things as any of the changed ones.
func noteOverlaps(heading string, permission kmsg.ACLPermissionType, existing, changed []access.ACL) {
	noteACLs(heading, matching(existing, func(a access.ACL) bool {
		return a.Permission == permission && slices.ContainsFunc(changed, func(b access.ACL) bool { return acl.Overlap(a, b) })
	}))
}

func noteACLs(heading string, acls []access.ACL) {
	if len(acls) > 0 {
		fmt.Fprintln(os.Stderr, heading)
		_ = aclTable(acls).Print(os.Stderr) // There is nowhere else to report it.
	}
}

// noteLikelyMistakes tells of ACLs that are valid, but will probably match nothing.
func (f rightsFlags) noteLikelyMistakes(ctx context.Context, k *kafka, principal string) {
	for _, name := range slices.Concat(f.Group, f.TransactionalID) {
		if strings.Contains(name, ",") {
			fmt.Fprintf(os.Stderr, "%q is taken as one name. For several, give the flag once for each.\n", name)
		}
	}
	if principal == access.Principal(acl.Anyone) || principal == access.Anonymous {
		return
	}
	if _, err := (userArgument{principal}).existing(ctx, k); errors.Is(err, errNoUser) {
		fmt.Fprintf(os.Stderr, "%s has no password. Check the spelling, unless it logs in with a token or a certificate.\n", show.Name(principal))
	}
}

type allowCommand struct {
	rightsFlags
	cli.DryRunFlag
}

func (c *allowCommand) Run(ctx context.Context, k *kafka) error {
	wanted, err := c.acls(kmsg.ACLPermissionTypeAllow)
	if err != nil {
		return err
	}
	existing, err := k.acls(ctx)
	if err != nil {
		return err
	}
	if err := aclTable(wanted).Print(os.Stdout); err != nil {
		return err
	}
	noteOverlaps("These ACLs deny some of that, and a denial wins. silt acls revoke --deny removes one.", kmsg.ACLPermissionTypeDeny, existing, wanted)
	principal := wanted[0].Principal
	c.noteLikelyMistakes(ctx, k, principal)
	hasGroup := func(a access.ACL) bool { return a.Type == acl.Group && acl.AppliesTo(a, principal) }
	if len(c.Consume) > 0 && !slices.ContainsFunc(slices.Concat(existing, wanted), hasGroup) {
		fmt.Fprintln(os.Stderr, "This user may join no group, as most consumers do. --group allows one.")
	}
	if err := c.StopIfDryRun(); err != nil {
		return err
	}
	if err := k.createACLs(ctx, wanted); err != nil {
		return err
	}
	added := matching(wanted, func(a access.ACL) bool { return !slices.Contains(existing, a) })
	fmt.Printf("%s is allowed this, with %s.\n", show.Name(principal), cli.Count(int64(len(added)), "new ACL"))
	return nil
}

type denyCommand struct {
	rightsFlags
	cli.ConsentFlag
}

func (c *denyCommand) Run(ctx context.Context, k *kafka) error {
	wanted, err := c.acls(kmsg.ACLPermissionTypeDeny)
	if err != nil {
		return err
	}
	if err := aclTable(wanted).Print(os.Stdout); err != nil {
		return err
	}
	c.noteLikelyMistakes(ctx, k, wanted[0].Principal)
	if err := c.Confirm(ctx, "deny this"); err != nil {
		return fmt.Errorf("the ACLs are unchanged: %w", err)
	}
	if err := k.createACLs(ctx, wanted); err != nil {
		return err
	}
	fmt.Printf("%s is denied this, unless it is a superuser.\n", show.Name(wanted[0].Principal))
	return nil
}

type revokeCommand struct {
	rightsFlags
	All  bool `env:"SILT_ACL_ALL" help:"Take back all that the user was allowed, or with --deny all that it was denied."`
	Deny bool `help:"Remove ACLs that deny, and not those that allow."`
	cli.ConsentFlag
}

func (c *revokeCommand) permission() kmsg.ACLPermissionType {
	if c.Deny {
		return kmsg.ACLPermissionTypeDeny
	}
	return kmsg.ACLPermissionTypeAllow
}

// choose returns the ACLs that the flags name, whether they exist or not, and the existing ones that are to go. Without --host,
// those of every host go.
func (c *revokeCommand) choose(existing []access.ACL) (named, chosen []access.ACL, err error) {
	if !c.All {
		named, err = c.acls(c.permission())
		return named, matching(existing, func(a access.ACL) bool {
			if len(c.Host) == 0 {
				a.Host = acl.Anyone
			}
			return slices.Contains(named, a)
		}), err
	}
	if _, err := c.rights(); !errors.Is(err, errNoRights) || len(c.Host) > 0 {
		return nil, nil, errors.New("--all takes back everything, so leave out the flags that name something")
	}
	principal, err := acl.Principal(c.Principal)
	chosen = matching(existing, func(a access.ACL) bool { return a.Principal == principal && a.Permission == c.permission() })
	return chosen, chosen, err
}

func (c *revokeCommand) Run(ctx context.Context, k *kafka) error {
	existing, err := k.acls(ctx)
	if err != nil {
		return err
	}
	named, chosen, err := c.choose(existing)
	if err != nil {
		return err
	}
	if len(chosen) > 0 {
		if err := aclTable(chosen).Print(os.Stdout); err != nil {
			return err
		}
	}
	staying := matching(existing, func(a access.ACL) bool { return !slices.Contains(chosen, a) })
	noteOverlaps(fmt.Sprintf("These ACLs stay, and still %s some of that:", acl.Word(c.permission())), c.permission(), staying, named)
	if len(chosen) == 0 {
		return fmt.Errorf("user %q has no such ACL; silt acls --for lists those that it has", c.Principal)
	}
	count := cli.Count(int64(len(chosen)), "ACL")
	if err := c.Confirm(ctx, "remove "+count); err != nil {
		return fmt.Errorf("the ACLs are unchanged: %w", err)
	}
	if err := k.deleteACLs(ctx, chosen); err != nil {
		return err
	}
	fmt.Printf("Removed %s.\n", count)
	return nil
}
