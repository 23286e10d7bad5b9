package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// newGroup returns a group id that is not in use, once its coordinator serves.
func newGroup(t *testing.T) string {
	t.Helper()
	group := "group-" + newName()
	if broker.isKafka { // Kafka first has to create and load its offsets topic.
		c := connect(t)
		eventually(t, "a coordinator", func() bool {
			return only(t, c.findCoordinators(group)).ErrorCode == 0 &&
				c.describeGroup(group).ErrorCode == kerr.GroupIDNotFound.Code &&
				c.describeGroup("").ErrorCode != kerr.NotCoordinator.Code &&
				ask(c, kmsg.NewPtrListGroupsRequest()).ErrorCode == 0
		})
	}
	return group
}

type coordinator = kmsg.FindCoordinatorResponseCoordinator

func (c *client) findCoordinators(groups ...string) []coordinator {
	c.t.Helper()
	if c.version(kmsg.FindCoordinator) >= 4 {
		return ask(c, &kmsg.FindCoordinatorRequest{CoordinatorKeys: groups}).Coordinators
	}
	return each(groups, func(group string) coordinator {
		resp := ask(c, &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
		return coordinator{Key: group, NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode}
	})
}

func TestFindCoordinatorNamesTheBrokerForAnyGroup(t *testing.T) {
	t.Parallel()
	first, second := newGroup(t), newGroup(t)
	groups := []string{second, "", first, second}
	forEachVersion(t, kmsg.FindCoordinator, func(t *testing.T, c *client, _ int16) {
		found := c.findCoordinators(groups...)
		want(t, "keys", each(found, func(f coordinator) string { return f.Key }), groups)
		for _, f := range found {
			wantCode(t, f.ErrorCode, noError)
			want(t, "node", f.NodeID, nodeID)
			want(t, "address", fmt.Sprint(f.Host, ":", f.Port), broker.addr)
		}
		want(t, "coordinators of no groups", len(c.findCoordinators()), 0)
	})
	connect(t).wantNoGroup(first)
}
