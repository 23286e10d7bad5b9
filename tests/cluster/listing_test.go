package cluster

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A lister asks one gateway for its part of a list.
type lister func(*client) (ids []string, code int16)

func listGroups(c *client) (ids []string, code int16) {
	resp := ask(c, &kmsg.ListGroupsRequest{})
	for _, g := range resp.Groups {
		ids = append(ids, g.Group)
	}
	return ids, resp.ErrorCode
}

func listTransactions(c *client) (ids []string, code int16) {
	resp := ask(c, kmsg.NewPtrListTransactionsRequest())
	for _, tx := range resp.TransactionStates {
		ids = append(ids, tx.TransactionalID)
	}
	return ids, resp.ErrorCode
}

func (c *client) initTransactional(id string) *kmsg.InitProducerIDResponse {
	c.t.Helper()
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &id, millis(waitTimeout)
	resp := ask(c, req)
	wantCode(c.t, resp.ErrorCode, noError)
	return resp
}

// fillLists makes a group and a transactional id of each name, on a cluster of one gateway.
func (c *client) fillLists() (ids []string) {
	c.t.Helper()
	p := c.createTopic("orders", 1)
	ids = slices.Sorted(slices.Values(numberedNames("listed", 30)))
	for _, id := range ids {
		eventually(c.t, "a commit", func() bool { return c.commit(id, p, 1) == 0 })
		c.initTransactional(id)
	}
	return ids
}

// listAll does as Java's admin client: it asks each gateway until that one answers, and merges the answers.
func listAll(list lister, gateways ...gateway) []string {
	all := map[string]bool{}
	for _, g := range gateways {
		client := g.connect()
		eventually(g.t, "a list", func() bool {
			ids, code := list(client)
			wantCode(g.t, code, noError, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable)
			for _, id := range ids {
				all[id] = true
			}
			return code == 0
		})
	}
	return slices.Sorted(maps.Keys(all))
}

func TestAListIsCompleteForAClientThatHasNotHeardOfANewGateway(t *testing.T) {
	c := newCluster(t)
	first := c.start()
	client := first.connect()
	ids := client.fillLists()
	c.start()
	eventually(t, "the first gateway to hear of the second", func() bool { return len(client.brokers()) == 2 })
	want(t, "the groups", listAll(listGroups, first), ids)
	want(t, "the transactions", listAll(listTransactions, first), ids)
}

func TestAListIsCompleteAtOnceWhenAGatewayHasGone(t *testing.T) {
	c := newCluster(t)
	first := c.start()
	ids := first.connect().fillLists()
	second := c.start()
	awaitMembers(first, second)
	eventually(t, "the groups to be shared", func() bool {
		own, code := listGroups(first.connect())
		return code == 0 && len(own) < len(ids)
	})

	// A client could hear from a third gateway that the second is gone, before the first has read the leases again.
	second.Kill()
	_, err := c.connectPostgres().Exec(t.Context(), `DELETE FROM gateways WHERE node_id = $1`, second.NodeID())
	must(t, err)
	want(t, "the transactions", listAll(listTransactions, first), ids)
	want(t, "the groups", listAll(listGroups, first), ids)
}
