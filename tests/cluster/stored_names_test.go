package cluster

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/metadata/groups"
)

// The first release stored a name as the client sent it, even if it was not UTF-8.
func TestNamesThatWereStoredUndecodedStayReachable(t *testing.T) {
	const latin1, sibling, decoded = "caf\xe9", "caf\xe8", "caf\uFFFD"
	c := newCluster(t)
	old := c.start()
	client, db := old.connect(), c.connectPostgres()
	p := client.createTopic("orders", 1)
	offsets := map[string]int64{"a": 7, "b": 8}
	for id, offset := range offsets {
		eventually(t, "a commit", func() bool { return client.commit(id, p, offset) == 0 })
	}
	producer := client.initTransactional("a")
	must(t, old.Stop())
	rename := func(table, column, from, to string) {
		_, err := db.Exec(t.Context(), `UPDATE `+table+` SET slot = $1, `+column+` = $2 WHERE `+column+` = $3`,
			groups.SlotOf(to), []byte(to), []byte(from))
		must(t, err)
	}
	for _, table := range []string{"groups", "group_offsets"} {
		rename(table, "group_id", "a", latin1)
		rename(table, "group_id", "b", sibling)
	}
	rename("transactions", "id", "a", "tx-"+latin1)

	g := c.start()
	client = g.connect()
	want(t, "the offset of the first group", client.awaitCommitted(latin1, p), 7)
	want(t, "the offset of the second", client.awaitCommitted(sibling, p), 8)
	want(t, "the offset under the decoded name", client.awaitCommitted(decoded, p), 8)
	// A metric's label must be UTF-8. The names are escaped in it, because decoding would give both groups the same label.
	for _, label := range []string{`\"caf\\xe9\"`, `\"caf\\xe8\"`} {
		eventually(t, "the lag of "+label, func() bool { return g.hasSeries(`silt_group_lag{group="` + label + `",topic="orders"} 0`) })
	}
	want(t, "the groups", listAll(listGroups, g), []string{decoded})
	want(t, "the transactions", listAll(listTransactions, g), []string{"tx-" + decoded})
	for i, id := range []string{latin1, decoded} {
		next := client.initTransactional("tx-" + id)
		want(t, "the producer", next.ProducerID, producer.ProducerID)
		want(t, "its epoch", next.ProducerEpoch, producer.ProducerEpoch+int16(i)+1)
	}

	deleted := ask(client, &kmsg.DeleteGroupsRequest{Groups: []string{decoded}}).Groups[0]
	wantCode(t, deleted.ErrorCode, noError)
	want(t, "the deleted group", deleted.Group, decoded)
	want(t, "the offset of the other", client.awaitCommitted(latin1, p), 7)
}

func TestAUserWhoseNameIsNotUTF8CanLogIn(t *testing.T) {
	const latin1 = "zo\xeb"
	c := newCluster(t)
	g, db := c.startWithLogins(), c.connectPostgres()
	g.setPassword(latin1, "secret", kadm.ScramSha256)
	want(t, "the name is stored decoded", holds(t, db, `SELECT count(*) = 1 FROM verifiers WHERE name = $1`, []byte("zo\uFFFD")), true)
	g.loggedIn(asPlain(latin1, "secret"))

	_, err := db.Exec(t.Context(), `UPDATE verifiers SET name = '\x7a6feb' WHERE name <> 'admin'; UPDATE security SET version = version + 1`)
	must(t, err)
	g.loggedIn(asPlain(latin1, "secret"))
}
