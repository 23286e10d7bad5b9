package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
)

// groupsPerRequest bounds the offsets that are in memory at once.
const groupsPerRequest = 200

// A Commit is a group's offset in one partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// A Group is a group's committed offsets.
type Group struct {
	ID      string
	Active  bool // It has members.
	Commits map[Partition]Commit
}

// A GroupQuery says which offsets to read.
type GroupQuery struct {
	Groups Pattern
	Topic  func(name string) bool
	Stable bool // An offset that an open transaction is about to change is an error.
}

// EachGroup visits the groups that have such offsets, some at a time. It goes on after a group that cannot be read, and returns the
// first error.
func (c *Client) EachGroup(ctx context.Context, q GroupQuery, visit func([]Group) error) error {
	listing, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	listed, failed := c.admin.ListGroups(listing)
	if failed != nil {
		failed = fmt.Errorf("list the groups: %w", failed)
	}
	if q.Stable {
		ctx = kadm.RequireStable(ctx)
	}
	// A share group has no committed offsets.
	ids := slices.DeleteFunc(listed.Groups(), func(id string) bool { return !q.Groups.Matches(id) || listed[id].ProtocolType == "share" })
	for some := range slices.Chunk(ids, groupsPerRequest) {
		groups, err := c.groups(ctx, q, some, listed)
		failed = cmp.Or(failed, err)
		if err := visit(groups); err != nil {
			return err
		}
	}
	return failed
}

func (c *Client) groups(ctx context.Context, q GroupQuery, ids []string, listed kadm.ListedGroups) (groups []Group, failed error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	fetched := c.admin.FetchManyOffsets(ctx, ids...)
	for _, id := range ids {
		state := listed[id].State
		g, err := Group{ID: id, Active: state != "" && state != "Empty" && state != "Dead", Commits: map[Partition]Commit{}}, fetched[id].Err
		fetched[id].Fetched.Each(func(o kadm.OffsetResponse) {
			switch {
			case !q.Topic(o.Topic):
			case o.Err != nil:
				err = cmp.Or(err, o.Err)
			case o.At >= 0:
				g.Commits[Partition{o.Topic, o.Partition}] = Commit{o.At, o.Metadata}
			}
		})
		if err != nil && failed == nil && !errors.Is(err, kerr.GroupIDNotFound) {
			failed = fmt.Errorf("read the offsets of group %q: %w", id, err)
		}
		if len(g.Commits) > 0 {
			groups = append(groups, g)
		}
	}
	return groups, failed
}

// ACLs returns all of the cluster's ACLs.
func (c *Client) ACLs(ctx context.Context) (acls []access.ACL, _ error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeACLsRequest()
	req.ResourceType, req.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	req.Operation, req.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	resp, err := req.RequestWith(ctx, c.kafka)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("list the ACLs: %w", err)
	}
	for _, r := range resp.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, access.ACL{
				Pattern:   access.Pattern{Type: r.ResourceType, Name: r.ResourceName, Kind: r.ResourcePatternType},
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, Permission: a.PermissionType,
			})
		}
	}
	return acls, nil
}
