package cluster

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// startKeeper turns ACLs on for the cluster, by starting a gateway on which anonymous clients
// are superusers. On other gateways they have only what ACLs allow.
func (c *cluster) startKeeper() gateway {
	c.t.Helper()
	return c.start("--acls", "--superusers", "User:ANONYMOUS")
}

func (c *client) letAnonymousRead(topic string) {
	c.t.Helper()
	resp := ask(c, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, Principal: "User:ANONYMOUS", Host: "*",
		Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}})
	wantCode(c.t, resp.Results[0].ErrorCode, noError)
}

func (c *client) deleteAllACLs() {
	c.t.Helper()
	resp := ask(c, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}})
	wantCode(c.t, resp.Results[0].ErrorCode, noError)
}

func (c *client) awaitFetchCode(p partition, wanted *kerr.Error) {
	c.t.Helper()
	eventually(c.t, "a fetch to get "+wanted.Message, func() bool {
		_, code := c.fetch(p, 0)
		return code == wanted.Code
	})
}

func TestACLsGuardAGatewayStartedWithoutTheFlag(t *testing.T) {
	c := newCluster(t)
	keeper := c.startKeeper()
	p := keeper.connect().createTopic("orders", 1)
	keeper.connect().wantStored(p, batchOf("a"), 0)
	must(t, keeper.Stop())

	client := c.start().connect()
	_, code := client.fetch(p, 0)
	wantCode(t, code, kerr.TopicAuthorizationFailed)
	wantCode(t, client.produce(p, batchOf("b")).ErrorCode, kerr.TopicAuthorizationFailed)
}

func TestChangesOfACLsReachTheConnectionsOfAnotherGateway(t *testing.T) {
	c := newCluster(t)
	client := c.start().connect()
	p := client.createTopic("orders", 1)
	client.wantStored(p, batchOf("a"), 0)

	admin := c.startKeeper().connect()
	client.awaitFetchCode(p, kerr.TopicAuthorizationFailed)
	admin.letAnonymousRead(p.topic)
	client.awaitFetchCode(p, noError)
	client.wantLog(p, "a")
	wantCode(t, client.produce(p, batchOf("b")).ErrorCode, kerr.TopicAuthorizationFailed)
	admin.deleteAllACLs()
	client.awaitFetchCode(p, kerr.TopicAuthorizationFailed)
}

func TestAWaitingFetchLosesARevokedTopic(t *testing.T) {
	c := newCluster(t)
	admin := c.startKeeper().connect()
	p := admin.createTopic("orders", 1)
	admin.letAnonymousRead(p.topic)
	g := c.start()
	waiting, probe := g.connect(), g.connect()
	waiting.awaitFetchCode(p, noError)

	waiting.send(fetchRequest(p, 0, waitTimeout))
	// Let a second fetch wait in full, which gives the first ample time to begin its own wait.
	probe.send(fetchRequest(p, 0, leaseTerm/10))
	probe.fetched(0)
	admin.deleteAllACLs()
	probe.awaitFetchCode(p, kerr.TopicAuthorizationFailed)
	admin.wantStored(p, batchOf("written after the revocation"), 0)

	values, code := waiting.fetched(0)
	wantCode(t, code, kerr.TopicAuthorizationFailed)
	want(t, "records", values, nil)
}
