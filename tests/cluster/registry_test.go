package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/silt/silt/internal/testkit/registrytest"
)

func (g gateway) schemaRegistry() registrytest.Client {
	return registrytest.Client{TB: g.t, URL: "http://" + g.HTTP() + "/registry"}
}

func orderWith(fields ...string) string { return registrytest.Body(registrytest.Record(fields...)) }

func awaitRegistryStatus(t *testing.T, r registrytest.Client, request string, status int) {
	t.Helper()
	eventually(t, request, func() bool {
		got, _, _ := r.Do(request, "")
		return got == status
	})
}

func TestRegistrationsThroughDifferentGatewaysAgreeOnIDsAndVersions(t *testing.T) {
	c := newCluster(t)
	gateways := []gateway{c.start(), c.start()}
	a, b := gateways[0].schemaRegistry(), gateways[1].schemaRegistry()
	a.Register("rivals", orderWith())
	const n = 8
	var answers [n][2]string
	var rivals [n][2]int
	var wg sync.WaitGroup
	for i := range n {
		for side, r := range []registrytest.Client{a, b} {
			wg.Go(func() {
				_, answers[i][side], _ = r.Do("POST /subjects/orders/versions", orderWith(fmt.Sprint("f", i, "?")))
			})
			// Each of these can follow the first version, and none can follow another.
			rival := fmt.Sprintf(`{"type":"record","name":"Order","fields":[{"name":"f","default":"","type":`+
				`[ "string", {"type":"fixed","name":"F%d%d","size":1}]}]}`, i, side)
			wg.Go(func() { rivals[i][side], _, _ = r.Do("POST /subjects/rivals/versions", registrytest.Body(rival)) })
		}
	}
	wg.Wait()
	for i, pair := range answers {
		want(t, "the other gateway's answer", pair[1], pair[0])
		id, version, _ := strings.Cut(strings.Trim(pair[0], "{}"), `,"version":`)
		b.Want("GET /subjects/orders/versions/"+version, "", http.StatusOK, id, fmt.Sprintf(`\"f%d\"`, i))
	}
	a.Want("GET /subjects/orders/versions", "", http.StatusOK, "[1,2,3,4,5,6,7,8]")
	b.Want("GET /subjects/rivals/versions", "", http.StatusOK, "[1,2]")
	want(t, "the rivals that were refused", strings.Count(fmt.Sprint(rivals), "409"), 2*n-1)

	b.Want("GET /schemas/ids/1", "", http.StatusOK)
	a.Want("DELETE /subjects/rivals", "", http.StatusOK)
	a.Want("DELETE /subjects/rivals?permanent=true", "", http.StatusOK)
	awaitRegistryStatus(t, b, "GET /schemas/ids/1", http.StatusNotFound)
	want(t, "deletions", gateways[0].metric(`silt_registry_requests_total{route="DELETE /subjects/{subject}",status="200"}`), 2)
}

func TestASchemaIsServedFromMemoryWhilePostgresIsAway(t *testing.T) {
	c := newCluster(t)
	postgres := c.proxyPostgres()
	r := c.start().schemaRegistry()
	r.Register("orders", orderWith("x"))
	postgres.Stall()
	r.Want("GET /schemas/ids/1", "", http.StatusOK, "Order")
	postgres.Heal()
}

func TestARestoreBringsSchemasBackAndSkipsTheIDsThatWereLost(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	r := g.schemaRegistry()
	r.Register("order", orderWith("x"))
	r.Register("list", registrytest.Referring("order", 1))
	r.Want("PUT /mode/imported", `{"mode":"IMPORT"}`, http.StatusOK)
	r.Register("imported", registrytest.Body(`"int"`, `"id":500000`)) // This lies so far ahead that it waits for the archive.
	before := r.Want("GET /schemas", "", http.StatusOK)
	c.awaitArchive()
	g.signal(syscall.SIGSTOP)
	restored := c.onCopiedBucket().onEmptyDatabase()
	g.signal(syscall.SIGCONT)
	lost := r.Register("late", orderWith("late"))
	g.Kill()

	restored.runRestore()
	r = restored.start().schemaRegistry()
	want(t, "the schemas", r.Want("GET /schemas", "", http.StatusOK), before)
	r.Want("GET /mode/imported", "", http.StatusOK, "IMPORT")
	r.Refused("DELETE /subjects/order", "", 42206)
	if id := r.Register("late", orderWith("other")); id <= lost {
		t.Fatalf("a new schema got id %d, and one that was lost had %d", id, lost)
	}

	_, err := restored.connectPostgres().Exec(t.Context(), `UPDATE schemas SET packed = packed || 'x' WHERE id = 1`)
	must(t, err)
	wantText(t, restored.operate(1, "check"), "DAMAGE schema 1: ")
}

func TestGatewaysBringBackTheSchemasThatAFailoverHasLost(t *testing.T) {
	c, db := newLosableCluster(t)
	a, b := c.startPair()
	backup := db.Backup()
	a.schemaRegistry().Register("orders", orderWith("x"))
	last := b.schemaRegistry().Register("orders", orderWith("x", "y?"))
	before := a.schemaRegistry().Want("GET /schemas", "", http.StatusOK)
	db.RewindDisk(backup)
	a.awaitOneHealing()
	awaitRegistryStatus(t, a.schemaRegistry(), "GET /subjects", http.StatusOK)
	want(t, "the schemas", a.schemaRegistry().Want("GET /schemas", "", http.StatusOK), before)
	if id := a.schemaRegistry().Register("other", orderWith("z")); id <= last {
		t.Fatalf("id %d was given out again", id)
	}
}
